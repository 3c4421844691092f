package store

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestLeaveToStartAfreshEndsWithItsOutage(t *testing.T) {
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	n.Close() // so that only this test's calls look at the pool
	require.Empty(t, n.Pools()[0].Outage)
	var accepted []string
	for range 3 {
		require.NoError(t, os.Rename(n.path("a"), n.path("unmounted")))
		for range 2 {
			n.Obey(PoolOrders{AcceptedOutages: accepted})
			require.ErrorIs(t, n.Delete(t.Context(), info.Ref, Order{}), volume.ErrOffline)
			require.NoDirExists(t, n.path("a"))
		}
		require.NotEmpty(t, n.Pools()[0].Outage)
		accepted = append(accepted, n.Pools()[0].Outage)
		n.Obey(PoolOrders{AcceptedOutages: accepted})

		require.NoError(t, os.Rename(n.path("unmounted"), n.path("a")))
		n.requireIntact(info)
		require.Empty(t, n.Pools()[0].Outage)
	}
}
