package release

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
)

func TestDecide(t *testing.T) {
	const running, done, failed = api.WorkRunning, api.WorkDone, api.WorkFailed
	type phases = []api.WorkPhase
	waits, refusal := fmt.Errorf("%w for a pod", heal.ErrWaiting), kube.Refuse("the node is back")
	steps := func(a, b error) facts {
		return facts{
			claims:   []api.ReleasedClaim{{PV: "a", Phase: running}, {PV: "b", Phase: running}},
			stepErrs: map[string]error{"a": a, "b": b},
		}
	}
	overdue := steps(nil, waits)
	overdue.age = 2 * patience
	partlyRefused := steps(nil, nil)
	partlyRefused.claims[0] = api.ReleasedClaim{PV: "a", Phase: api.WorkRefused, Message: "no backup"}

	for name, c := range map[string]struct {
		facts   facts
		phase   api.WorkPhase
		message string
		claims  phases
	}{
		"no claims":                {facts{}, done, "replaced: 0", nil},
		"refused":                  {facts{planErr: refusal}, failed, "^the node is back$", nil},
		"the plan waits":           {facts{planErr: waits}, running, "^waiting for a pod$", nil},
		"all replaced":             {steps(nil, nil), done, "replaced: 2", phases{done, done}},
		"one waits":                {steps(waits, nil), running, "^waiting for a pod$", phases{running, done}},
		"an error that may pass":   {steps(errors.New("timeout"), nil), running, "another try.*timeout", phases{running, done}},
		"a failure stops no other": {steps(refusal, waits), running, "waiting", phases{failed, running}},
		"its backup has gone":      {steps(heal.ErrNoBackup, nil), failed, "no ready backup", phases{failed, done}},
		"one was refused":          {partlyRefused, failed, "^no backup\nClaims replaced: 1\\. What is left of their data stays where it is\\.$", phases{api.WorkRefused, done}},
		"every wait ends":          {overdue, failed, "gave up.*a pod", phases{done, running}},
	} {
		v := decide(c.facts)
		var got phases
		for _, claim := range v.claims {
			got = append(got, claim.Phase)
		}
		assert.Equal(t, c.phase, v.phase, name)
		assert.Regexp(t, c.message, v.message, name)
		assert.Equal(t, c.claims, got, name)
	}
}
