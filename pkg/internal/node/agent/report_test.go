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

func TestEveryPoolHasACondition(t *testing.T) {
	offline := errors.New("offline")
	for want, info := range map[api.PoolCondition]store.PoolInfo{
		api.PoolOnline:            {Disk: "8:1"},
		api.PoolDiskMissing:       {Offline: offline, Outage: "spell"},
		api.PoolStalled:           {Offline: volume.ErrStalled, Outage: "spell"},
		api.PoolFilesystemChanged: {Offline: volume.ErrFilesystemChanged},
		api.PoolUnusable:          {Offline: offline},
	} {
		require.Equal(t, want, poolOf(info).Condition)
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
