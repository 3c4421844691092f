package store

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// failLookUps makes each look at a path below dir fail as on a bad disk, for the rest of the test or until mend is called.
// The store must be closed at both moments.
func (n *node) failLookUps(dir string) (mend func()) {
	pool.Exists = func(path string) (bool, error) {
		if strings.HasPrefix(path, dir) {
			return false, syscall.EIO
		}
		return durable.Exists(path)
	}
	mend = func() {
		n.Close()
		pool.Exists = durable.Exists
	}
	n.t.Cleanup(mend)
	return mend
}

func TestAnIOErrorIsNotTakenForADeletion(t *testing.T) {
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	n.Close()
	mend := n.failLookUps(n.path("a", record.TrashDir))
	n.restart()
	_, err := n.Get(info.Ref, info.PoolUUID)
	require.ErrorIs(t, err, syscall.EIO)
	require.ErrorIs(t, err, volume.ErrDamaged)

	mend()
	n.restart()
	n.requireIntact(info)
}

func TestAnIOErrorNeitherReusesADirectoryNorMakesAnother(t *testing.T) {
	n := newNode(t, "a", "b")
	n.Close()
	n.failLookUps(n.path("a", "seeded"))
	_, err := n.Create(t.Context(), at("v", "shop", "seeded"))
	require.ErrorIs(t, err, volume.ErrOffline)
	require.Empty(t, n.List(false))
}

func TestAnIOErrorDoesNotEndAPod(t *testing.T) {
	n := newNode(t, "a")
	n.fill(spec("v"))
	n.Close()
	n.requirePin("pod1", "blue", "blue")
	n.failLookUps(n.path("pods"))
	n.restart()

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		failures := n.Pools()[0].Failures
		require.Len(c, failures, 1)
		assert.ErrorIs(c, failures[0].Err, syscall.EIO)
	}, time.Minute, 10*time.Millisecond)
	n.requirePin("pod1", "green", "blue")
}

func TestAPoolThatDoesNotAnswerHoldsUpNoOther(t *testing.T) {
	n := newNode(t, "a", "b")
	held := n.fill(spec("v", "a"))

	// A call that has not ended stands for one that hangs. It is over the limit, and no new call will ever be.
	silent := n.index.AllPools()[0]
	call := silent.Monitor.BeginAt(time.Now().Add(-2 * n.limits.Silent))
	silent.Checking.Lock()
	silent.Records.Lock()

	require.Equal(t, "b", n.fill(spec("any")).Pool)
	require.NoError(t, n.Configure(append(n.pools, volume.DefaultPool("c", n.path("c")))))
	require.NoError(t, n.Delete(t.Context(), Ref{ID: "any"}, Order{}))
	_, err := n.Create(t.Context(), spec("w", "a"))
	require.ErrorIs(t, err, volume.ErrStalled)
	_, err = n.Get(held.Ref, held.PoolUUID)
	require.ErrorIs(t, err, volume.ErrStalled)
	_, err = n.Get(Ref{ID: "unknown"}, held.PoolUUID)
	require.ErrorIs(t, err, volume.ErrStalled)
	require.ErrorIs(t, n.Pools()[0].Offline, stall.ErrSilent)

	silent.Records.Unlock()
	silent.Checking.Unlock()
	call.End()
	n.requireIntact(held)
	require.NoError(t, n.Pools()[0].Offline)
}

func TestALateDiskBringsItsIDOnlyToANodeThatHasMadeNothing(t *testing.T) {
	for _, hasMade := range []bool{false, true} {
		n := newNode(t, "a", "b")
		n.fill(spec("v", "a"))
		n.Close()
		require.NoError(t, os.Rename(n.path("a"), n.path("unmounted")))
		n.remove(n.path("b"))
		n.remove(n.path("state"))
		memory, err := state.Load(n.path("state"))
		require.NoError(t, err)
		require.NoError(t, memory.Init("n1-new", nil, nil))
		n.restart()
		if hasMade {
			n.fill(spec("w", "b"))
		}

		n.move("bare", "a", "unmounted")
		n.Close()
		require.NoError(t, n.options.State.YieldToLateID(n.pools))
		if hasMade {
			require.Equal(t, "n1-new", n.options.State.ID())
			continue
		}
		require.Empty(t, n.options.State.ID())
		id, err := state.IDInPools(n.pools)
		require.NoError(t, err)
		require.Equal(t, "n1-test", id)
	}
}
