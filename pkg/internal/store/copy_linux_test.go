package store

import (
	"os"
	ossignal "os/signal"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/volume"
)

// stallClone starts a clone, and holds it at its source's file until release is called.
func (n *node) stallClone(source Info, pool string) (clone volume.Spec, release func()) {
	n.t.Helper()
	// Opening a file on which someone holds a lease waits for that holder.
	holder, err := os.OpenFile(filepath.Join(source.Path, "data"), os.O_RDWR, 0)
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = holder.Close() })
	ossignal.Ignore(unix.SIGIO)
	_, err = unix.FcntlInt(holder.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	require.NoError(n.t, err)
	clone = spec("clone", pool)
	clone.Source.Volume = source.ID
	_, err = n.Create(n.t.Context(), clone)
	require.ErrorIs(n.t, err, volume.ErrBusy)
	require.Eventually(n.t, func() bool {
		lease, _ := unix.FcntlInt(holder.Fd(), unix.F_GETLEASE, 0)
		return lease != unix.F_WRLCK
	}, time.Minute, time.Millisecond)
	return clone, func() { require.NoError(n.t, holder.Close()) }
}

func (n *node) outcomeOf(clone volume.Spec) (Info, error) {
	n.t.Helper()
	require.NoError(n.t, n.Wait(n.t.Context(), Ref{ID: clone.ID()}))
	return n.Create(n.t.Context(), clone)
}

func TestASourceIsKeptForItsCopyWhileItsPoolIsRenamed(t *testing.T) {
	n := newNode(t, "a", "b")
	source := n.fill(spec("v", "a"))
	clone, release := n.stallClone(source, "b")
	n.pools[0].Name = "c"
	require.NoError(t, n.Configure(n.pools))
	order := Order{Incarnation: source.Incarnation}
	require.ErrorIs(t, n.Delete(t.Context(), source.Ref, order), volume.ErrInUse)

	release()
	copied, err := n.outcomeOf(clone)
	require.NoError(t, err)
	require.True(t, copied.Atomic)
	require.FileExists(t, filepath.Join(copied.Path, "data"))
	require.NoError(t, n.Delete(t.Context(), source.Ref, order))
}

func TestACopyStartsOverIfItsOwnPoolIsRenamed(t *testing.T) {
	n := newNode(t, "a")
	clone, release := n.stallClone(n.fill(spec("v")), "a")
	n.pools[0].Name, clone.Pools = "c", nil
	require.NoError(t, n.Configure(n.pools))
	release()
	_, err := n.outcomeOf(clone)
	require.ErrorIs(t, err, volume.ErrOffline)
	_, err = n.outcomeOf(clone)
	require.ErrorIs(t, err, volume.ErrBusy)
	copied, err := n.outcomeOf(clone)
	require.NoError(t, err)
	require.FileExists(t, filepath.Join(copied.Path, "data"))
	n.awaitEmpty("a", stagingDir)
}

func TestACopyFailsIfItsSourcesPoolLeavesUnderIt(t *testing.T) {
	n := newNode(t, "a", "b")
	clone, release := n.stallClone(n.fill(spec("v", "a")), "b")
	// This is how a move to another disk looks part of the way through.
	n.remove(n.path("a", ownDir))
	release()
	_, err := n.outcomeOf(clone)
	require.ErrorIs(t, err, volume.ErrOffline)
	require.NoDirExists(t, n.path("b", "clone"))
	n.awaitEmpty("b", stagingDir)
}
