package realnode_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAStandbyOfTrackedRoundsTakesOverWithEveryCommitBeforeItsInstant(t *testing.T) {
	h.Long(t)
	s := newSpace(t)
	const claim = "data-pg-0"
	// The usual node has no quotas.
	s.Claim(claim, s.Class(map[string]string{"sizeLimit": "none"}), "256Mi", h.On(guest))
	pg := s.StartPostgres("pg", "localpath", h.OnRootMismatch)
	pg.Check()

	// A pause takes seconds in the guest, so rounds are minutes apart. The standby is asked for once there are commits to find.
	committed := pg.Acknowledged()
	s.Localpath("standby", "-n", s.Name, claim, "--timeout", h.Patience.String())
	s.Listed(claim + ` .* Standby,Lag`)
	require.Contains(t, s.Shell(t, "n2", "cat /proc/"+firstProcessOf(s, driverPod(t, s))+"/fdinfo/* || true"), "link_type:", "the tracker is not attached")

	s.Do(t, "link", "n2", "down")
	defer s.Do(t, "link", "n2", "up")
	pg.StopLoad()
	h.Eventually(t, func(c *assert.CollectT) {
		_, err := s.CLI("failover", "-n", s.Name, claim, "--force")
		assert.NoError(c, err)
	})
	h.Eventually(t, func(c *assert.CollectT) {
		var pod h.Pod
		s.Read(c, pg.Pod, &pod)
		assert.Equal(c, usual, pod.Spec.NodeName)
	})
	pg.Ready()
	pg.RequireRows(committed)
	s.In(pg.Pod, "pg_amcheck --install-missing --heapallindexed postgres")
}
