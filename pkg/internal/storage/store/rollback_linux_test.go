package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/rollback"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

var pairOfVolumes = []volume.ID{"data", "wal"}

// newPair makes two volumes in two pools.
func newPair(t *testing.T) *node {
	t.Helper()
	n := newNode(t, "a", "b")
	n.fill(spec("data", "a"))
	n.fill(spec("wal", "b"))
	return n
}

func (n *node) fileOf(id volume.ID) string {
	n.t.Helper()
	info, err := n.Get(Ref{ID: id}, "")
	require.NoError(n.t, err)
	return filepath.Join(info.Path, "data")
}

func (n *node) writePair(text string) {
	n.t.Helper()
	for _, id := range pairOfVolumes {
		require.NoError(n.t, os.WriteFile(n.fileOf(id), []byte(text), 0o600))
	}
}

func (n *node) readPair() (texts []string) {
	n.t.Helper()
	for _, id := range pairOfVolumes {
		text, err := os.ReadFile(n.fileOf(id))
		require.NoError(n.t, err)
		texts = append(texts, string(text))
	}
	return texts
}

func groupSpec(name string) SnapshotSpec {
	return SnapshotSpec{Group: volume.ID(name), Members: []SnapshotMember{
		{Name: name + "-data", Source: "data"}, {Name: name + "-wal", Source: "wal"},
	}}
}

func (n *node) snapshotPair(name string) []Info {
	n.t.Helper()
	group := groupSpec(name)
	_, err := n.Snapshot(n.t.Context(), group)
	require.ErrorIs(n.t, err, volume.ErrBusy)
	require.NoError(n.t, n.Wait(n.t.Context(), group.Members[0].Ref()))
	infos, err := n.Snapshot(n.t.Context(), group)
	require.NoError(n.t, err)
	return infos
}

func rollbackTo(snapshot, kept string) rollback.Spec {
	spec := rollback.Spec{ID: "r"}
	for _, id := range pairOfVolumes {
		member := rollback.Member{Volume: id, Snapshot: volume.ID(snapshot) + "-" + id}
		if kept != "" {
			member.Kept = volume.ID(kept) + "-" + id
		}
		spec.Members = append(spec.Members, member)
	}
	return spec
}

func (n *node) stageRollback(snapshot string) {
	n.t.Helper()
	for {
		state, err := n.Rollbacks.Rollback(n.t.Context(), rollbackTo(snapshot, ""))
		require.NoError(n.t, err)
		if state.Stage == record.Staged {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// readyToSwap has "old" in the snapshot and "new" in the volumes.
func readyToSwap(t *testing.T) *node {
	t.Helper()
	n := newPair(t)
	n.writePair("old")
	n.snapshotPair("s")
	n.writePair("new")
	n.stageRollback("s")
	n.snapshotPair("kept")
	return n
}

func TestPartOfAGroupIsTakenAgainWhole(t *testing.T) {
	n := newPair(t)
	first := n.snapshotPair("s")
	require.Equal(t, first[0].Created, first[1].Created)
	// This is how a crash between the two records leaves it.
	n.remove(first[1].PathIn(n.path("b")))
	n.restart()

	second := n.snapshotPair("s")
	require.Equal(t, second[0].Created, second[1].Created)
	require.True(t, second[0].Created.After(first[0].Created))

	other := groupSpec("s")
	other.Members = other.Members[:1]
	_, err := n.Snapshot(t.Context(), other)
	require.ErrorIs(t, err, volume.ErrExists)
}

func TestARollbackThatIsCutShortAnywhereLeavesWhollyOldOrWhollyNewData(t *testing.T) {
	// Each move is preceded by a look at its source. From the nth look on, the disk is dead.
	var looksLeft atomic.Int64
	pool.Exists = func(path string) (bool, error) {
		isOfSwap := strings.Contains(path, record.RollbackDir) || strings.HasSuffix(path, "/data") || strings.HasSuffix(path, "/wal")
		if isOfSwap && looksLeft.Add(-1) < 0 {
			return false, syscall.EIO
		}
		return durable.Exists(path)
	}
	t.Cleanup(func() { pool.Exists = durable.Exists })

	outcomes := map[string]int{}
	for cut, finished := int64(0), false; !finished; cut++ {
		looksLeft.Store(1 << 30)
		n := readyToSwap(t)
		looksLeft.Store(cut)
		_, err := n.Rollbacks.Rollback(t.Context(), rollbackTo("s", "kept"))
		finished = err == nil
		require.True(t, finished || errors.Is(err, syscall.EIO), "%v", err)

		looksLeft.Store(1 << 30)
		n.restart()
		// The request may be gone by the time that the driver is back.
		require.NoError(t, n.Rollbacks.EndRollback(t.Context(), "wal", "r"))
		texts := n.readPair()
		require.Equal(t, texts[0], texts[1], "cut at look %d", cut)
		outcomes[texts[0]]++

		require.Nil(t, n.Rollbacks.RollbackOf("data"))
		for _, pool := range []string{"a", "b"} {
			n.awaitEmpty(pool, record.StagingDir)
			n.awaitEmpty(pool, record.RollbackDir)
		}
		n.Close()
	}
	require.Len(t, outcomes, 2)
	require.Greater(t, outcomes["old"], 4)
}

func TestAHeldVolumeTakesNoChange(t *testing.T) {
	n := readyToSwap(t)
	n.restart()
	ref := Ref{ID: "wal"}

	require.ErrorIs(t, n.tryPublish(t.Context(), "wal", PublishRequest{Target: n.path("target")}), pool.ErrHeld)
	require.ErrorIs(t, n.Delete(t.Context(), ref, Order{}), pool.ErrHeld)
	_, err := n.Grow(t.Context(), "wal", 2*volume.MiB)
	require.ErrorIs(t, err, pool.ErrHeld)

	require.NoError(t, n.Rollbacks.EndRollback(t.Context(), "data", "r"))
	require.Equal(t, []string{"new", "new"}, n.readPair())
}

func TestNothingIsSwappedUnlessThePresentDataIsKept(t *testing.T) {
	n := readyToSwap(t)
	for kept, want := range map[string]error{"s": volume.ErrExists, "none": volume.ErrNotFound} {
		_, err := n.Rollbacks.Rollback(t.Context(), rollbackTo("s", kept))
		require.ErrorIs(t, err, want)
		require.Equal(t, []string{"new", "new"}, n.readPair())
	}
}

func TestAVolumeIsNotRolledBackToAnothersSnapshot(t *testing.T) {
	n := newPair(t)
	n.snapshotPair("s")
	_, err := n.Rollbacks.Rollback(t.Context(), rollback.Spec{ID: "r", Members: []rollback.Member{{Volume: "data", Snapshot: "s-wal"}}})
	require.ErrorContains(t, err, "was not taken of volume data")
}

// The guest suite runs this on a disk with project quotas.
func TestARolledBackVolumeKeepsItsLimitAndItsIncarnation(t *testing.T) {
	n := readyToSwap(t)
	before, err := n.Get(Ref{ID: "data"}, "")
	require.NoError(t, err)
	if os.Getenv("LOCALPATH_HAS_QUOTAS") != "" {
		require.True(t, before.Enforced)
	}

	_, err = n.Rollbacks.Rollback(t.Context(), rollbackTo("s", "kept"))
	require.NoError(t, err)
	require.NoError(t, n.Rollbacks.EndRollback(t.Context(), "data", "r"))
	n.awaitEmpty("a", record.StagingDir)
	n.restart()

	after, err := n.Get(Ref{ID: "data"}, "")
	require.NoError(t, err)
	require.Equal(t, []string{"old", "old"}, n.readPair())
	require.Equal(t, before.Enforced, after.Enforced)
	require.Equal(t, before.Incarnation, after.Incarnation)
}
