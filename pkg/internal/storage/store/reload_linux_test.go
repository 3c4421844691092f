package store

import (
	"bytes"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/image"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// holdOpening runs start, waits until that has led to an opening of the file, and holds it there until release is called.
func (n *node) holdOpening(file string, start func()) (release func()) {
	n.t.Helper()
	// Opening a file on which someone holds a lease waits for that holder.
	holder, err := os.OpenFile(file, os.O_RDWR, 0)
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = holder.Close() })
	signal.Ignore(unix.SIGIO)
	_, err = unix.FcntlInt(holder.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	require.NoError(n.t, err)
	start()
	require.Eventually(n.t, func() bool {
		lease, _ := unix.FcntlInt(holder.Fd(), unix.F_GETLEASE, 0)
		return lease != unix.F_WRLCK
	}, time.Minute, time.Millisecond)
	return func() { require.NoError(n.t, holder.Close()) }
}

func (n *node) stallClone(source Info, pool string) (clone volume.Spec, release func()) {
	n.t.Helper()
	clone = spec("clone", pool)
	clone.Source.Volume = source.ID
	return clone, n.holdOpening(filepath.Join(source.Path, "data"), func() {
		_, err := n.Create(n.t.Context(), clone)
		require.ErrorIs(n.t, err, volume.ErrBusy)
	})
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
	n.awaitEmpty("a", record.StagingDir)
}

func TestACopyFailsIfItsSourcesPoolLeavesUnderIt(t *testing.T) {
	n := newNode(t, "a", "b")
	clone, release := n.stallClone(n.fill(spec("v", "a")), "b")
	// This is how a move to another disk looks part of the way through.
	n.remove(n.path("a", volume.OwnDir))
	release()
	_, err := n.outcomeOf(clone)
	require.ErrorIs(t, err, volume.ErrOffline)
	require.NoDirExists(t, n.path("b", "clone"))
	n.awaitEmpty("b", record.StagingDir)
}

func TestOnlyARestartClearsTheNoteOfAFreeze(t *testing.T) {
	n := newNode(t, "a")
	i, err := n.keeper.FindData(n.fill(spec("v")).Ref, keeper.ToRead)
	require.NoError(t, err)
	require.NoError(t, n.keeper.Save(&i, i.With(func(r *record.Record) { r.Kind, r.FSType, r.Published = volume.Image, "ext4", true })))
	note := n.path("a", record.FrozenDir, i.Incarnation)
	require.NoError(t, os.WriteFile(filepath.Join(i.Dir(), image.FileName), nil, 0o600))
	require.NoError(t, os.WriteFile(note, nil, 0o600))
	n.pools[0].Name = "c"
	require.NoError(t, n.Configure(n.pools))
	require.FileExists(t, note, "a rename must not thaw a filesystem under its snapshot")
	n.restart()
	require.NoFileExists(t, note)
}

// awaitEndOrLock waits until a call has ended, as it would if it took no lock, or until a goroutine waits for one.
func awaitEndOrLock(t *testing.T, ended chan error, method string) {
	t.Helper()
	stacks := make([]byte, 1<<20)
	require.Eventually(t, func() bool {
		return len(ended) > 0 || bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("[sync.RWMutex."+method))
	}, time.Minute, time.Millisecond)
}

func TestARecordThatIsSavedDuringAReloadIsNotForgotten(t *testing.T) {
	n := newNode(t, "a")
	first, last := n.fill(spec("v")), n.fill(spec("w"))
	i, err := n.keeper.FindData(first.Ref, keeper.ToRead)
	require.NoError(t, err)
	n.pools[0].Name = "c"
	reloaded, saved := make(chan error, 1), make(chan error, 1)
	release := n.holdOpening(last.PathIn(i.Pool.Path), func() { go func() { reloaded <- n.Configure(n.pools) }() })

	go func() { saved <- n.keeper.Save(&i, i.With(func(r *record.Record) { r.Published = true })) }()
	awaitEndOrLock(t, saved, "RLock")
	release()
	require.NoError(t, <-reloaded)
	require.NoError(t, <-saved)
	require.ErrorContains(t, n.Delete(t.Context(), first.Ref, Order{Abandon: true}), "has been used by a pod")
}

func TestARenameWaitsForANewVolumesRecord(t *testing.T) {
	for _, reuse := range []bool{false, true} {
		n := newNode(t, "a")
		s := spec("v")
		if s.Reuse, s.Path = reuse, "v"; reuse {
			require.NoError(t, os.Mkdir(n.path("a", "v"), 0o700))
		}
		temp := Ref{ID: "v"}.PathIn(n.path("a")) + durable.TempSuffix
		require.NoError(t, os.WriteFile(temp, nil, 0o600))
		created, reloaded := make(chan error, 1), make(chan error, 1)
		release := n.holdOpening(temp, func() { go func() { _, err := n.Create(t.Context(), s); created <- err }() })

		n.pools[0].Name = "c"
		go func() { reloaded <- n.Configure(n.pools) }()
		awaitEndOrLock(t, reloaded, "Lock")
		release()
		require.NoError(t, <-created)
		require.NoError(t, <-reloaded)
		require.Len(t, n.List(false), 1)
	}
}
