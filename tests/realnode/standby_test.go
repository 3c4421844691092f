package realnode_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAStandbyOfTrackedRoundsTakesOverWithEveryCommitBeforeItsInstant(t *testing.T) {
	h.Long(t)
	s := newSpace(t)
	const claim = "data-pg-0"
	// The usual node has no quotas.
	s.Claim(claim, s.Class(map[string]string{"sizeLimit": "none", "standby": "true"}), "256Mi", h.On(guest))
	pg := s.StartPostgres("pg", "localpath", h.OnRootMismatch)
	handle := s.Bound(claim).Name

	var instant time.Time
	awaitInstantAfter := func(since time.Time) {
		h.Eventually(t, func(c *assert.CollectT) {
			var all api.LocalPathReplicaList
			require.NoError(c, s.List(t.Context(), &all))
			at := slices.IndexFunc(all.Items, func(r api.LocalPathReplica) bool {
				return r.Spec.Handle == handle && r.Spec.IsStandby() && r.Status.Instant != nil
			})
			require.GreaterOrEqual(c, at, 0)
			instant = all.Items[at].Status.Instant.Time
			assert.True(c, instant.After(since))
		})
	}
	for range 3 {
		pg.Check()
		awaitInstantAfter(time.Now())
	}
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
	// The guest has a clock of its own.
	pg.RequireRows(pg.AcknowledgedBefore(instant.Add(-2 * time.Second)))
	s.In(pg.Pod, "pg_amcheck --install-missing --heapallindexed postgres")
}
