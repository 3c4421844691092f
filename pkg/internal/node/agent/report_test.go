package agent

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func onlinePool(used int64) []store.PoolInfo {
	free := 100*volume.GiB - used
	return []store.PoolInfo{{
		Disk: "8:1", Filesystem: "xfs-1", Total: 100 * volume.GiB, Used: used, Available: free, Room: volume.Room{Free: free, Reservable: free},
	}}
}

// pruned returns the pools as the first release's CRD stores them, and as that release's node reads them.
func pruned(pools []api.Pool) []api.Pool {
	pools = slices.Clone(pools)
	for i := range pools {
		pools[i].Condition, pools[i].Removed, pools[i].Used, pools[i].Available = "", false, 0, 0
		pools[i].Removal, pools[i].Contents, pools[i].Filesystem = "", api.PoolContents{}, ""
	}
	return pools
}

func TestEveryPoolHasAConditionAndADiskThatTheFirstReleaseWouldRewrite(t *testing.T) {
	offline := errors.New("offline")
	for want, info := range map[api.PoolCondition]store.PoolInfo{
		api.PoolOnline:            {Disk: "8:1"},
		api.PoolDiskMissing:       {Offline: offline, Outage: "spell"},
		api.PoolStalled:           {Offline: volume.ErrStalled, Outage: "spell"},
		api.PoolFilesystemChanged: {Offline: volume.ErrFilesystemChanged},
		api.PoolUnusable:          {Offline: offline},
	} {
		pool := poolOf(info)
		require.Equal(t, want, pool.Condition)
		require.NotEqual(t, info.Disk, pool.Disk)
	}
}

func TestRoomIsReportedOnlyPastAThreshold(t *testing.T) {
	var status api.NodeStatus
	require.True(t, reportPools(&status, onlinePool(volume.GiB)))
	first := slices.Clone(status.Pools)

	require.False(t, reportPools(&status, onlinePool(volume.GiB+100*volume.MiB)))
	require.Equal(t, first, status.Pools)

	require.True(t, reportPools(&status, onlinePool(3*volume.GiB)))
	require.Equal(t, 3*volume.GiB, status.Pools[0].Used)
}

func TestAnOldCRDSeesNoChangeUntilTheThreshold(t *testing.T) {
	var status api.NodeStatus
	reportPools(&status, onlinePool(volume.GiB))
	stored := pruned(status.Pools)
	status.Pools = slices.Clone(stored)

	require.False(t, reportPools(&status, onlinePool(volume.GiB+100*volume.MiB)))
	require.Equal(t, stored, pruned(status.Pools), "a change would wake the node, which would write again")
	require.Equal(t, api.PoolOnline, status.Pools[0].Condition, "an upgraded CRD must get the new fields")
}

func TestARequestForAnUnknownFeatureIsRefused(t *testing.T) {
	a := &Agent{Options: Options{NodeName: "n1"}}
	require.NoError(t, a.checkRequirements(nil))
	require.NoError(t, a.checkRequirements(&api.Requirements{Features: a.features()}))

	err := a.checkRequirements(&api.Requirements{Features: []api.Feature{api.FeatureKeepVolumes, "Later"}})
	require.Equal(t, api.ReasonNodeTooOld, reasonOf(err))
	require.ErrorContains(t, err, "node n1 is too old, as it lacks the features [Later]")
}
