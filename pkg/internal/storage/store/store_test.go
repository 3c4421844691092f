package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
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

// These tests need no root and no mount, so they also run on Windows.

// node is a store on real directories, which can be restarted.
type node struct {
	*Store

	t      *testing.T
	dir    string
	pools  []volume.PoolConfig
	limits stall.Limits
}

func newNode(t *testing.T, poolNames ...string) *node {
	t.Helper()
	dir, err := os.MkdirTemp("", "store") //nolint:usetesting // Wine lacks what t.TempDir cleans up with.
	require.NoError(t, err)
	// No test's outcome depends on how fast the disk is.
	n := &node{t: t, dir: dir, limits: stall.Limits{Brief: time.Hour, Start: time.Hour, Silent: time.Hour}}
	for _, name := range poolNames {
		pool := volume.DefaultPool(name, filepath.Join(dir, name))
		pool.Reserved = &volume.Amount{}
		n.pools = append(n.pools, pool)
	}
	n.restart()
	t.Cleanup(func() {
		n.Close()
		n.remove(dir)
	})
	return n
}

func (n *node) restart() {
	n.t.Helper()
	if n.Store != nil {
		n.Close()
	}
	memory, err := state.Load(filepath.Join(n.dir, "state"))
	require.NoError(n.t, err)
	if memory.ID() == "" {
		require.NoError(n.t, memory.Init("n1-test", nil, nil))
	}
	n.Store, err = Open(Options{
		State: memory, Pools: n.pools, Refusal: func(string) string { return "" }, Limits: n.limits, Log: slog.New(slog.DiscardHandler),
		TrackWrites: os.Getenv("LOCALPATH_HAS_TRACKER") != "",
	})
	require.NoError(n.t, err)
}

func (n *node) path(names ...string) string {
	return filepath.Join(append([]string{n.dir}, names...)...)
}

func (n *node) remove(path string) {
	n.t.Helper()
	require.NoError(n.t, tree.Remove(path, func() error { return nil }))
}

func spec(name string, pools ...string) volume.Spec {
	s := volume.Spec{Layout: volume.DefaultLayout(), Name: name, Size: volume.MiB}
	s.Pools, s.Owner = pools, testOwner()
	return s
}

// fill makes a volume with a file in it.
func (n *node) fill(s volume.Spec) Info {
	n.t.Helper()
	info, err := n.Create(n.t.Context(), s)
	require.NoError(n.t, err)
	require.NoError(n.t, os.WriteFile(filepath.Join(info.Path, "data"), []byte(s.Name), 0o600))
	return info
}

func (n *node) requireIntact(info Info) {
	n.t.Helper()
	now, err := n.Get(info.Ref, info.PoolUUID)
	require.NoError(n.t, err)
	data, err := os.ReadFile(filepath.Join(now.Path, "data"))
	require.NoError(n.t, err)
	require.Equal(n.t, string(info.ID), string(data))
}

func (n *node) awaitEmpty(names ...string) {
	n.t.Helper()
	require.Eventually(n.t, func() bool {
		entries, err := os.ReadDir(n.path(names...))
		return err == nil && len(entries) == 0
	}, time.Minute, 10*time.Millisecond)
}

func TestCreateIsRepeatableAndSurvivesARestart(t *testing.T) {
	n := newNode(t, "a", "b")
	s := spec("v", "b")
	s.Claim = volume.Claim{Namespace: "con", Name: "data"}
	info := n.fill(s)
	require.Equal(t, n.path("b", "v_con_data"), info.Path)
	n.restart()
	again, err := n.Create(t.Context(), s)
	require.NoError(t, err)
	require.Equal(t, info.Incarnation, again.Incarnation)
	n.requireIntact(info)
	require.Equal(t, volume.MiB, n.Pools()[1].Promised)

	s.Size *= 2
	_, err = n.Create(t.Context(), s)
	require.ErrorIs(t, err, volume.ErrExists)
	require.ErrorContains(t, err, "size 1Mi, but 2Mi is asked")
	_, err = n.Create(t.Context(), spec("v", "a"))
	require.ErrorContains(t, err, "pool b, but a is asked")
}

func TestAStrangersDirectoryIsNeitherTakenNorRemoved(t *testing.T) {
	n := newNode(t, "a")
	require.NoError(t, os.Mkdir(n.path("a", "v"), 0o700))
	_, err := n.Create(t.Context(), spec("v"))
	require.ErrorIs(t, err, volume.ErrExists)
	require.NoError(t, n.Delete(t.Context(), Ref{ID: "v"}, Order{}))
	require.DirExists(t, n.path("a", "v"))
}

func TestOnlyTheRightOrderDeletes(t *testing.T) {
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	require.ErrorIs(t, n.Delete(t.Context(), info.Ref, Order{Incarnation: "stale"}), volume.ErrExists)
	i, _ := n.index.LookUp(info.Ref)
	require.NoError(t, n.recordPublication(&i, PublishRequest{Target: n.path("target")}, nil))
	require.ErrorContains(t, n.Delete(t.Context(), info.Ref, Order{Abandon: true}), "has been used by a pod")
	n.requireIntact(info)

	require.NoError(t, n.Delete(t.Context(), info.Ref, Order{Incarnation: info.Incarnation}))
	require.NoDirExists(t, info.Path)
	n.awaitEmpty("a", record.TrashDir)
	require.Zero(t, n.Pools()[0].Promised)
	require.NoError(t, n.Delete(t.Context(), info.Ref, Order{}))
}

func TestMissingDataIsReportedAndNeverMadeAgain(t *testing.T) {
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	n.remove(info.Path)
	n.restart()
	_, err := n.Create(t.Context(), spec("v"))
	require.ErrorIs(t, err, volume.ErrDataLost)
	require.ErrorIs(t, n.Publish(t.Context(), "v", PublishRequest{Target: n.path("target")}), volume.ErrDataLost)
	require.NoDirExists(t, info.Path)
	require.NoDirExists(t, n.path("target"))
}

func TestAPoolWithoutItsMarkerIsOffline(t *testing.T) {
	n := newNode(t, "a", "b")
	lost, other := n.fill(spec("v", "a")), n.fill(spec("w", "b"))
	n.Close()
	require.NoError(t, os.Rename(n.path("a"), n.path("unmounted")))
	require.NoError(t, os.Mkdir(n.path("a"), 0o700))
	n.restart()

	require.ErrorIs(t, n.Delete(t.Context(), lost.Ref, Order{}), volume.ErrOffline)
	require.ErrorIs(t, n.Publish(t.Context(), "v", PublishRequest{Target: n.path("target")}), volume.ErrOffline)
	_, err := n.Create(t.Context(), spec("x", "a"))
	require.ErrorContains(t, err, "not mounted")
	n.awaitEmpty("a")
	n.requireIntact(other)
	require.NoError(t, n.Delete(t.Context(), Ref{ID: "gone"}, Order{PoolUUID: other.PoolUUID}))

	require.NoError(t, os.Remove(n.path("a")))
	require.NoError(t, os.Rename(n.path("unmounted"), n.path("a")))
	n.requireIntact(lost)
}

func TestAWipedPoolStartsAfreshOnlyIfEphemeralOrAccepted(t *testing.T) {
	n := newNode(t, "a", "b")
	n.pools[0].Ephemeral = true
	cache, kept := n.fill(spec("v", "a")), n.fill(spec("w", "b"))
	n.Close()
	n.remove(n.path("a"))
	n.remove(n.path("b"))
	n.restart()
	_, err := n.Get(cache.Ref, cache.PoolUUID)
	require.ErrorIs(t, err, volume.ErrNotFound)
	n.Obey(PoolOrders{AcceptedOutages: []string{"", kept.PoolUUID}})
	_, err = n.Get(kept.Ref, kept.PoolUUID)
	require.ErrorIs(t, err, volume.ErrOffline)

	n.Obey(PoolOrders{AcceptedOutages: []string{n.Pools()[1].Outage}})
	_, err = n.Get(kept.Ref, kept.PoolUUID)
	require.ErrorIs(t, err, volume.ErrNotFound)
	require.NotEqual(t, kept.PoolUUID, n.fill(spec("x", "b")).PoolUUID)
}

func TestTheStateDirectoryIsRebuiltFromThePools(t *testing.T) {
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	n.Close()
	n.remove(n.path("state"))
	id, err := state.IDInPools(n.pools)
	require.NoError(t, err)
	require.Equal(t, "n1-test", id)
	n.restart()
	n.requireIntact(info)
	require.True(t, n.Pools()[0].Held)
}

func TestRemovingOrRenamingAPoolLosesNothing(t *testing.T) {
	n := newNode(t, "a", "b")
	removed, renamed := n.fill(spec("v", "a")), n.fill(spec("w", "b"))
	n.pools = n.pools[1:]
	n.pools[0].Name = "c"
	require.NoError(t, n.Configure(n.pools))
	for range 2 {
		n.requireIntact(removed)
		n.requireIntact(renamed)
		_, err := n.Create(t.Context(), spec("x", "a"))
		require.ErrorContains(t, err, "schedulable: false")
		n.restart()
	}
}

func TestAChangedPathIsNamedAndCanBeChangedBack(t *testing.T) {
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	require.NoError(t, n.Configure([]volume.PoolConfig{volume.DefaultPool("a", n.path("other"))}))
	_, err := n.Get(info.Ref, info.PoolUUID)
	require.ErrorContains(t, err, "its volumes were made at "+n.path("a"))
	require.NoError(t, n.Configure(n.pools))
	n.requireIntact(info)
}

func TestOneDamagedRecordAffectsOneVolume(t *testing.T) {
	for _, text := range []string{"", "{", `{"version":4,"name":"v"}`, `{"version":1,"name":"v","path":"../w"}`} {
		n := newNode(t, "a")
		damaged, other := n.fill(spec("v")), n.fill(spec("w"))
		path := n.path("a", record.VolumesDir, "v.json")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		n.restart()
		n.requireIntact(other)
		_, err := n.Create(t.Context(), spec("v"))
		require.ErrorIs(t, err, volume.ErrDamaged)
		require.ErrorIs(t, n.Delete(t.Context(), damaged.Ref, Order{}), volume.ErrDamaged)
		require.FileExists(t, filepath.Join(damaged.Path, "data"))
		left, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, text, string(left))
	}
}

func TestEveryHalfDoneStepIsFinishedAfterACrash(t *testing.T) {
	n := newNode(t, "a")
	unplaced, halfDeleted := n.fill(spec("v")), n.fill(spec("w"))
	n.Close()
	require.NoError(t, os.Rename(unplaced.Path, n.path("a", record.StagingDir, unplaced.Incarnation)))
	require.NoError(t, os.Rename(halfDeleted.Path, n.path("a", record.TrashDir, halfDeleted.Incarnation)))
	require.NoError(t, os.MkdirAll(n.path("a", record.StagingDir, "unrecorded", "sub"), 0o700))
	n.restart()
	n.requireIntact(unplaced)
	require.Len(t, n.List(false), 1)
	n.awaitEmpty("a", record.StagingDir)
	n.awaitEmpty("a", record.TrashDir)
}

// roomFor returns a size of which the disk takes exactly so many, with half a volume to spare for what else writes to it.
func (n *node) roomFor(count int64) int64 {
	n.t.Helper()
	stat, err := disk.Statfs(n.dir)
	require.NoError(n.t, err)
	return stat.Available * 2 / (2*count + 1)
}

func TestRacingRequestsGetExactlyTheRoomOfOneDisk(t *testing.T) {
	n := newNode(t, "a", "b")
	size := n.roomFor(10)
	var made, refused atomic.Int32
	var group sync.WaitGroup
	for i := range 50 {
		group.Go(func() {
			s := spec(fmt.Sprint("v", i), n.pools[i%2].Name)
			s.Size = size
			if _, err := n.Create(t.Context(), s); err == nil {
				made.Add(1)
			} else if errors.Is(err, volume.ErrNoRoom) {
				refused.Add(1)
			}
		})
	}
	group.Wait()
	require.Equal(t, []int32{10, 40}, []int32{made.Load(), refused.Load()})

	unreserved := spec("free")
	unreserved.Size, unreserved.SizeLimit = 100*size, volume.LimitNone
	n.fill(unreserved)
	n.pools[0].Overcommit = 2
	n.restart()
	over := spec("over", "a")
	over.Size = 10 * size
	n.fill(over)
}

func TestCompanionsAreAdmittedTogether(t *testing.T) {
	n := newNode(t, "a")
	size := n.roomFor(2)
	sized := func(name string) volume.Spec {
		s := spec(name)
		s.Size = size
		return s
	}
	_, err := n.Create(t.Context(), sized("x"), sized("y"), sized("z"))
	require.ErrorContains(t, err, "3 new volumes must fit together")
	require.Empty(t, n.List(false))

	_, err = n.Create(t.Context(), sized("x"), sized("y"))
	require.NoError(t, err)
	_, err = n.Create(t.Context(), sized("intruder"))
	require.ErrorIs(t, err, volume.ErrNoRoom)
	n.fill(sized("y"))
}

func TestRoomIsReportedAsSoonAsItIsReserved(t *testing.T) {
	n := newNode(t, "a", "b")
	n.Close() // so that no background work tells the watcher
	told := pool.NewSignal()
	n.Watch(Watcher{Item: func(Ref) {}, Room: told.Send})
	_, err := n.keeper.Reserve(index.Need{Ref: Ref{ID: "v"}, Kind: volume.Image, Footprint: volume.MiB, Pools: []string{"b"}, Path: "v"}, nil, "staged")
	require.NoError(t, err)
	require.Len(t, told, 1)
	require.Equal(t, []int64{0, volume.MiB}, []int64{n.Pools()[0].Promised, n.Pools()[1].Promised})
}

func TestAGrowthThatDoesNotFitChangesNothing(t *testing.T) {
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	_, err := n.Grow(t.Context(), "v", 2*n.roomFor(1))
	require.ErrorIs(t, err, volume.ErrNoRoom)
	require.Equal(t, volume.MiB, n.Pools()[0].Promised)
	_, err = n.Grow(t.Context(), "v", 3*volume.MiB)
	require.NoError(t, err)
	n.restart()
	grown, err := n.Grow(t.Context(), "v", volume.MiB)
	require.NoError(t, err)
	require.Equal(t, []int64{3 * volume.MiB, 3 * volume.MiB}, []int64{grown.Size, n.Pools()[0].Promised})
	n.requireIntact(info)
}

func TestALockHonoursCancellationAndHoldsUpNoOtherVolume(t *testing.T) {
	n := newNode(t, "a")
	unlock, err := n.keeper.Lock(t.Context(), Ref{ID: "v"})
	require.NoError(t, err)
	defer unlock()
	n.fill(spec("w"))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = n.Create(ctx, spec("v"))
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func testOwner() volume.Owner {
	// On Windows the ids are -1, and the default owner is the only one.
	return volume.Owner{UID: uint32(max(os.Getuid(), 0)), GID: uint32(max(os.Getgid(), 0)), Mode: 0o777}
}
