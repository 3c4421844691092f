package keeper

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestRequireMount(t *testing.T) {
	underMnt := disk.Place{MountPoint: "/mnt", InSystemDir: true}
	require.NoError(t, checkMounted(disk.Place{MountPoint: "/mnt/a"}, false, ""))
	require.ErrorContains(t, checkMounted(disk.Place{OnRoot: true}, true, ""), "root filesystem")
	require.ErrorContains(t, checkMounted(underMnt, false, ""), "filesystem of /mnt")
	require.ErrorContains(t, checkMounted(underMnt, true, "/mnt/a"), "filesystem of /mnt", "its own disk is missing")
	require.NoError(t, checkMounted(underMnt, true, "/mnt"), "a scratch disk at /mnt is wiped at each boot")
	require.NoError(t, checkMounted(underMnt, true, ""), "a pool of format 1 was served there")
}

func TestWhatIsLeftOfARenamedPoolWritesNothing(t *testing.T) {
	dir, err := os.MkdirTemp("", "keeper") //nolint:usetesting // Wine lacks what t.TempDir cleans up with.
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, tree.Remove(dir, func() error { return nil })) })
	memory, err := state.Load(filepath.Join(dir, "state"))
	require.NoError(t, err)
	require.NoError(t, memory.Init("n1-test", nil, nil))
	k := &Keeper{
		State: memory, Index: index.New("", 0), Limits: stall.Limits{Brief: time.Hour, Start: time.Hour, Silent: time.Hour},
		Refusal: func(string) string { return "" }, Tend: func(*pool.Pool) {}, Log: slog.New(slog.DiscardHandler),
	}
	configure := func(name string) {
		require.NoError(t, k.NamePools([]volume.PoolConfig{volume.DefaultPool(name, filepath.Join(dir, "a"))}))
		k.CheckAll()
	}

	configure("a")
	former := k.Index.AllPools()[0]
	require.NoError(t, k.MarkHeld(former))
	require.NoError(t, os.Remove(record.MarkerPath(former.Path)))
	configure("c")

	require.ErrorIs(t, k.MarkHeld(former), volume.ErrOffline)
	require.ErrorIs(t, k.bringOnline(former, former.Monitor.Begin()), volume.ErrOffline)
	require.NoFileExists(t, record.MarkerPath(former.Path))
	require.Len(t, memory.Pools(), 1)
}
