package stores

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func TestATaskGoesToANodeThatCanDoIt(t *testing.T) {
	heldBy := func(id string, held time.Duration, phase api.StoreTaskPhase) func(*facts) {
		return func(f *facts) {
			assign(f.task, id, id)
			f.task.Spec.Assigned = metav1.NewTime(f.now.Add(-held))
			if phase != "" {
				f.task.Status = api.StoreTaskStatus{NodeName: id, Phase: phase}
			}
		}
	}
	ended := func(ago time.Duration) func(*facts) {
		return func(f *facts) {
			f.task.Status = api.StoreTaskStatus{Phase: api.TaskDone, Ended: new(metav1.NewTime(f.now.Add(-ago)))}
		}
	}

	for name, c := range map[string]struct {
		action api.StoreAction
		change func(*facts)
		want   decision
	}{
		"its volume's node first":        {api.StoreForget, func(*facts) {}, decision{giveTo: "b"}},
		"any, if that one is gone":       {api.StoreForget, func(f *facts) { f.home = "gone" }, decision{giveTo: "a"}},
		"none, if none is able":          {api.StoreForget, func(f *facts) { f.able = nil }, decision{}},
		"none, while its backup uploads": {api.StoreForget, func(f *facts) { f.uploading = true }, decision{}},
		"another, if its node is gone":   {api.StoreForget, heldBy("gone", 0, api.TaskWorking), decision{giveTo: "b"}},
		"another, if its node is silent": {api.StoreList, heldBy("b", time.Minute, ""), decision{giveTo: "a"}},
		"another, after long failure":    {api.StoreForget, heldBy("b", time.Hour, api.TaskRetrying), decision{giveTo: "a"}},
		"the same, while it works":       {api.StoreCheck, heldBy("b", time.Hour, api.TaskWorking), decision{}},
		"an init is never handed on":     {api.StoreInit, heldBy("gone", time.Minute, ""), decision{}},
		"but it lapses":                  {api.StoreInit, heldBy("gone", time.Hour, ""), decision{remove: true}},
		"an answer is kept to be read":   {api.StoreList, ended(time.Second), decision{}},
		"and then removed":               {api.StoreList, ended(time.Minute), decision{remove: true}},
		"a deletion's at once":           {api.StoreForget, ended(0), decision{remove: true}},
	} {
		f := facts{now: time.Now(), task: newTask("t", api.StoreTaskSpec{Action: c.action}), able: []string{"a", "b"}, home: "b"}
		c.change(&f)
		got := decide(f)
		assert.Equal(t, c.want, decision{remove: got.remove, giveTo: got.giveTo}, name)
		if got.remove || got.giveTo != "" {
			assert.NotEmpty(t, got.why, name)
		}
	}
}
