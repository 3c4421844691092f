package drains_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// The name of this file has it run last.
func TestUninstallingLeavesNothingThatBlocksADrain(t *testing.T) {
	s := newSite(t)
	s.manage(eksLabel)
	s.Bound(s.Claim("idle", "localpath", "32Mi", h.On(machines[0].name)).Name)
	s.awaitGuard(machines[0])

	// Helm leaves the namespace, so the guards must go without it.
	s.Kubectl(t, "-n", h.System, "delete", "deployment/localpath-controller", "validatingwebhookconfiguration/localpath-drains")
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, s.Kubectl(c, "-n", h.System, "get", "pods,pdb", "-l", "localpath.io/guards", "-o", "name"))
	})
	s.mustDrain(machines[0])
	s.Kubectl(t, "apply", "-k", h.Project("deploy"))
}
