package store

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// orderToForget gives the order for the last pool, and has the node act on it at once.
func (n *node) orderToForget(removal string) {
	pools := n.index.AllPools()
	n.Obey(PoolOrders{Forgotten: []string{removal}})
	n.keeper.Watch(n.t.Context(), pools[len(pools)-1])
}

func TestAPoolIsForgottenOnlyWhenItIsRemovedAndEmpty(t *testing.T) {
	n := newNode(t, "a", "b")
	info := n.fill(spec("v", "b"))
	n.orderToForget("")
	n.configure(placed{"a", "a"})
	removal := n.Pools()[1].Removal
	n.orderToForget(removal)
	require.Equal(t, index.Contents{Volumes: 1}, n.Pools()[1].Contents)

	require.NoError(t, n.Delete(t.Context(), info.Ref, Order{KeepFor: new(time.Hour)}))
	n.orderToForget(removal)
	n.awaitTrash(1)
	require.Equal(t, index.Contents{Trash: 1}, n.Pools()[1].Contents)

	_, err := n.Create(t.Context(), volume.Spec{Name: "v", Undelete: info.Incarnation})
	require.NoError(t, err)
	require.NoError(t, n.Delete(t.Context(), info.Ref, Order{}))
	require.Eventually(t, func() bool { return len(n.Pools()) == 1 }, time.Minute, 10*time.Millisecond)
	n.requireServed(1)
	require.FileExists(t, record.MarkerPath(n.path("b")))
}

func TestAnOrderToForgetDoesNotReachALaterRemoval(t *testing.T) {
	n := newNode(t, "a", "b")
	info := n.fill(spec("v", "b"))
	n.configure(placed{"a", "a"})
	removal := n.Pools()[1].Removal
	n.move("unmounted", "b")

	n.orderToForget(removal)
	require.ErrorIs(t, n.Delete(t.Context(), info.Ref, Order{}), volume.ErrOffline)
}

func TestARemovedPoolThatIsGivenUpIsNotMadeAgain(t *testing.T) {
	n := newNode(t, "a", "b")
	info := n.fill(spec("v", "b"))
	n.configure(placed{"a", "a"})
	n.move("unmounted", "b")
	n.Close() // so that only this test's calls look at the pool

	n.Obey(PoolOrders{AcceptedOutages: []string{n.Pools()[1].Outage}})
	require.NoError(t, untilOnline(func() error { return n.Delete(t.Context(), info.Ref, Order{}) }))
	require.NoDirExists(t, n.path("b"))
	n.requireServed(1)
}

func TestWhatCannotBePurgedCountsAgainstItsPool(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("Only Linux has a simple way to keep a file from being removed.")
	}
	n := newNode(t, "a")
	info := n.fill(spec("v"))
	for _, name := range []string{"a", "b", "c"} {
		require.NoError(t, os.Mkdir(filepath.Join(info.Path, name), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(info.Path, name, "file"), []byte(name), 0o600))
	}
	trashed := n.path("a", record.TrashDir, info.Incarnation)
	if os.Getuid() == 0 {
		t.Skip("Only a mount stops root, and the control suite tests that.")
	}
	protect, release := []string{"chmod", "u-w"}, []string{"chmod", "u+w"}
	run := func(command []string, dir string) error {
		return exec.CommandContext(context.Background(), command[0], command[1], filepath.Join(dir, "b")).Run()
	}
	require.NoError(t, run(protect, info.Path))
	t.Cleanup(func() { _ = errors.Join(run(release, info.Path), run(release, trashed)) })

	require.NoError(t, n.Delete(t.Context(), info.Ref, Order{}))
	require.Eventually(t, func() bool { return len(n.Pools()[0].Failures) == 1 }, time.Minute, 10*time.Millisecond)
	left, err := tree.Measure(trashed, t.Context().Err)
	require.NoError(t, err)
	require.EqualValues(t, 3, left.Inodes, "the root, b and its file")
	pool := n.Pools()[0]
	require.Equal(t, []int64{left.Bytes, left.Bytes}, []int64{pool.Promised, pool.Failures[0].Bytes})
	require.ErrorContains(t, pool.Failures[0].Err, filepath.Join(trashed, "b", "file"))

	require.NoError(t, run(release, trashed))
	n.index.AllPools()[0].TrashDue.Send()
	require.Eventually(t, func() bool { return len(n.Pools()[0].Failures) == 0 }, time.Minute, 10*time.Millisecond)
	require.Zero(t, n.Pools()[0].Promised)
}
