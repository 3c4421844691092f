package store

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// untilOnline repeats a call as its callers do, for as long as it is told that the pool is offline.
func untilOnline(call func() error) (err error) {
	for range 10_000 {
		if err = call(); !errors.Is(err, volume.ErrOffline) {
			break
		}
	}
	return err
}

// churn makes, grows and deletes volumes, and returns the ids of those that it keeps.
func (n *node) churn(prefix string) (kept []volume.ID) {
	ctx := n.t.Context()
	for i := range 12 {
		s := spec(fmt.Sprint(prefix, "-", i))
		ref := Ref{ID: s.ID()}
		var info Info
		assert.NoError(n.t, untilOnline(func() error { _, err := n.Create(ctx, s); return err }))
		assert.NoError(n.t, untilOnline(func() error { _, err := n.Grow(ctx, ref.ID, 2*volume.MiB); return err }))
		assert.NoError(n.t, untilOnline(func() (err error) { info, err = n.Get(ref, ""); return err }))
		assert.Equal(n.t, 2*volume.MiB, info.Size)
		if i%2 == 0 {
			kept = append(kept, ref.ID)
		} else {
			assert.NoError(n.t, untilOnline(func() error { return n.Delete(ctx, ref, Order{}) }))
		}
	}
	return kept
}

func TestCallsThatOverlapAPoolsRenamesLoseNothing(t *testing.T) {
	n := newNode(t, "a")
	const callers = 6
	results := make(chan []volume.ID, callers)
	var group sync.WaitGroup
	defer group.Wait()
	for i := range callers {
		group.Go(func() { results <- n.churn(fmt.Sprint("v", i)) })
	}
	for round := 0; len(results) < callers && round < 200; round++ {
		n.pools[0].Name = fmt.Sprint("p", round)
		require.NoError(t, n.Configure(n.pools))
	}
	var kept []volume.ID
	for range callers {
		kept = append(kept, <-results...)
	}
	for range 2 {
		var listed []volume.ID
		for _, info := range n.List(false) {
			require.NoError(t, info.Problem)
			listed = append(listed, info.ID)
		}
		require.ElementsMatch(t, kept, listed)
		require.Len(t, n.Pools(), 1, "no former name is remembered as a pool")
		require.Equal(t, int64(len(kept))*2*volume.MiB, n.Pools()[0].Promised)
		n.restart()
	}
}

func TestPlannedWorkDoesNotFollowItsPoolsNameToAnotherPool(t *testing.T) {
	n := newNode(t, "a", "b")
	reuse := spec("reused", "a")
	reuse.Reuse, reuse.Path = true, "old"
	require.NoError(t, os.Mkdir(n.path("a", "old"), 0o700))
	planned, err := n.planVolume(reuse)
	require.NoError(t, err)
	source, err := n.keeper.FindData(n.fill(spec("v", "a")).Ref, keeper.ToRead)
	require.NoError(t, err)
	n.Close() // so that only this test's calls read a pool
	n.pools[0].Name = "c"
	require.NoError(t, n.keeper.NamePools(slices.Clone(n.pools)))
	n.pools[1].Name = "a"
	require.NoError(t, n.keeper.NamePools(slices.Clone(n.pools)))

	require.ErrorIs(t, n.builder.WhileReading(t.Context(), []pool.Item{source}, func() error { return nil }), volume.ErrOffline)
	n.keeper.CheckAll()
	_, err = n.keeper.Reserve(planned.Need, nil, "staged")
	require.ErrorIs(t, err, volume.ErrOffline, "the other pool has no such directory")
	err = n.takeSnapshots(t.Context(), &builder.Task{}, []pool.Item{source}, SnapshotSpec{Members: []SnapshotMember{{Name: "s", Source: "v"}}})
	require.ErrorIs(t, err, volume.ErrOffline)
}
