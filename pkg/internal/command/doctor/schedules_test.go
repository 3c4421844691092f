package doctor_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAPolicyThatMayBeAnOversightIsNoted(t *testing.T) {
	for nodeLoss, isNoted := range map[string]bool{"keep": false, "failover": false, "recreate": true} {
		w := newWorld()
		w.PVs[0].Annotations = map[string]string{"localpath.io/node-loss": nodeLoss}
		notes := strings.Join(w.examine(t, "pvc/data").Notes, "\n")
		assert.Equal(t, isNoted, strings.Contains(notes, "--from-class"), "%s: %s", nodeLoss, notes)
	}
}

func TestTheAdviceToGoByTheClassKeepsAFailover(t *testing.T) {
	w := newWorld()
	w.PVs[0].Annotations = map[string]string{"localpath.io/node-loss": "failover", "localpath.io/keep-deleted": "7d"}
	assert.Contains(t, strings.Join(w.examine(t, "pvc/data").Notes, "\n"), "--from-class --node-loss failover")
}
