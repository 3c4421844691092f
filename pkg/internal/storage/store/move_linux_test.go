package store

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

// journey is volume v on its way from one node to another.
type journey struct {
	t            *testing.T
	from, to     *node
	info         Info
	leave, enter Transfer
}

func newJourney(t *testing.T) *journey {
	t.Helper()
	j := &journey{t: t, from: newNode(t, "a"), to: newNode(t, "a")}
	j.info = j.from.fill(spec("v"))
	j.leave = Transfer{ID: "transfer1", Ref: j.info.Ref, Incarnation: j.info.Incarnation, PoolUUID: j.info.PoolUUID, Peer: "there"}
	j.enter = j.leave
	j.enter.PoolUUID, j.enter.Peer = j.to.Pools()[0].UUID, "here"
	return j
}

// connect runs a sender against the real receiver, and returns the errors of both.
func (j *journey) connect(send func(context.Context, *wire.Sender) error) (sendErr, receiveErr error) {
	j.t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(j.t, err)
	var ends [2]net.Conn
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "end")
		ends[i], err = net.FileConn(file)
		require.NoError(j.t, err)
		require.NoError(j.t, file.Close())
	}

	var receiver sync.WaitGroup
	receiver.Go(func() {
		defer ends[1].Close()
		receiveErr = j.to.Receive(j.t.Context(), j.enter, wire.NewReceiver(ends[1]))
	})
	sendErr = send(j.t.Context(), wire.NewSender(j.t.Context(), ends[0], nil))
	require.NoError(j.t, ends[0].Close())
	receiver.Wait()
	return sendErr, receiveErr
}

func (j *journey) depart() *Departure {
	j.t.Helper()
	d, err := j.from.Depart(j.leave, func() {})
	require.NoError(j.t, err)
	d.Hold(true)
	return d
}

func (j *journey) send(d *Departure) *Departure {
	j.t.Helper()
	sendErr, receiveErr := j.connect(d.Send)
	require.NoError(j.t, receiveErr)
	require.NoError(j.t, sendErr)
	return d
}

func (j *journey) requireHolding(source, destination Holding) {
	j.t.Helper()
	here, err := j.from.HoldingOf(j.leave)
	require.NoError(j.t, err)
	there, err := j.to.HoldingOf(j.enter)
	require.NoError(j.t, err)
	require.Equal(j.t, []Holding{source, destination}, []Holding{here, there})
}

func TestAMovedVolumeKeepsItsLimitAndItsIncarnation(t *testing.T) {
	j := newJourney(t)
	if os.Getenv("LOCALPATH_HAS_QUOTAS") != "" {
		require.True(t, j.info.Enforced)
	}
	require.ErrorIs(t, j.to.Serve(t.Context(), j.enter), volume.ErrDataLost)

	d := j.send(j.depart())
	j.requireHolding(HoldsServed, HoldsWhole)
	_, err := j.to.Get(j.info.Ref, "")
	require.ErrorContains(t, err, "still on its way")
	require.NoError(t, d.Fence(t.Context()))
	require.NoError(t, j.to.Serve(t.Context(), j.enter))
	j.to.restart()
	j.requireHolding(HoldsFenced, HoldsServed)

	after, err := j.to.Get(j.info.Ref, "")
	require.NoError(t, err)
	j.to.requireIntact(after)
	require.Equal(t, j.info.Incarnation, after.Incarnation)
	require.Equal(t, j.info.Enforced, after.Enforced)
	require.Equal(t, after.Enforced, os.WriteFile(filepath.Join(after.Path, "large"), make([]byte, 2*volume.MiB), 0o600) != nil)
	require.Equal(t, []int64{0, volume.MiB}, []int64{j.from.Pools()[0].Promised, j.to.Pools()[0].Promised})

	require.NoError(t, j.to.Discard(t.Context(), j.enter, record.Incoming), "a stale order finds nothing")
	j.to.requireIntact(after)
	require.NoError(t, j.from.Discard(t.Context(), j.leave, record.Fenced))
	j.from.awaitEmpty("a", record.MovesDir)
	j.from.awaitEmpty("a", record.StagingDir)
}

func TestAFenceNeedsALastPassSinceTheHoldBegan(t *testing.T) {
	j := newJourney(t)
	d := j.send(j.depart())
	d.Hold(false)
	d.Hold(true)
	require.ErrorIs(t, d.Fence(t.Context()), volume.ErrBusy)

	j.send(d)
	j.from.restart()
	require.NoError(t, os.WriteFile(filepath.Join(j.info.Path, "late"), nil, 0o600))
	d = j.depart()
	require.ErrorIs(t, d.Fence(t.Context()), volume.ErrBusy)

	require.NoError(t, j.send(d).Fence(t.Context()))
	require.NoError(t, j.to.Serve(t.Context(), j.enter))
	require.FileExists(t, j.to.path("a", "v", "late"))
}

func TestAVolumeThatIsLeavingCannotGrowOrBeDeleted(t *testing.T) {
	j := newJourney(t)
	d := j.depart()
	_, err := j.from.Grow(t.Context(), "v", 2*volume.MiB)
	require.ErrorContains(t, err, "is being moved")
	require.ErrorContains(t, j.from.Delete(t.Context(), j.info.Ref, Order{}), "is being moved")

	d.End()
	_, err = j.from.Grow(t.Context(), "v", 2*volume.MiB)
	require.NoError(t, err)
}

func TestACrashBetweenTheTwoRenamesIsMadeUpFor(t *testing.T) {
	j := newJourney(t)
	j.send(j.depart())
	fenced, incoming := j.leave.spare(record.Fenced), j.enter.spare(record.Incoming)
	j.from.Close()
	j.to.Close()
	require.NoError(t, os.Rename(j.info.PathIn(j.from.path("a")), fenced.PathIn(j.from.path("a"))))
	require.NoError(t, os.Rename(incoming.PathIn(j.to.path("a")), j.info.PathIn(j.to.path("a"))))
	versionOf := func() int {
		header, err := durable.Load[struct{ Version int }](j.info.PathIn(j.to.path("a")))
		require.NoError(t, err)
		return header.Version
	}
	require.Equal(t, durable.GuardedVersion, versionOf(), "the first release refuses it for now")

	j.from.restart()
	j.to.restart()
	j.requireHolding(HoldsFenced, HoldsServed)
	require.Equal(t, durable.Version, versionOf())
	j.to.requireIntact(j.info)
	require.NoDirExists(t, j.info.Path)
	require.FileExists(t, filepath.Join(fenced.Spare.DirIn(j.from.path("a")), "data"))
	_, err := j.from.Get(j.info.Ref, "")
	require.ErrorIs(t, err, volume.ErrMoved)
}

func TestAnIncomingCopyLeavesAStrangersDirectoryAlone(t *testing.T) {
	j := newJourney(t)
	require.NoError(t, j.send(j.depart()).Fence(t.Context()))
	require.NoError(t, os.Mkdir(j.to.path("a", "v"), 0o700))
	require.ErrorIs(t, j.to.Serve(t.Context(), j.enter), volume.ErrExists)

	j.to.restart()
	j.requireHolding(HoldsFenced, HoldsWhole)
	require.NoError(t, os.Remove(j.to.path("a", "v")))
	require.NoError(t, j.to.Serve(t.Context(), j.enter))
	j.to.requireIntact(j.info)
}

func TestASendersNamesLeadNowhereButIntoItsVolume(t *testing.T) {
	outside := t.TempDir()
	victim := filepath.Join(outside, "victim")
	require.NoError(t, os.WriteFile(victim, []byte("mine"), 0o600))
	own := mirror.Attributes{UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}
	entry := func(name string, kind uint32, target string) mirror.Entry {
		own.Mode = kind | 0o700
		return mirror.Entry{Name: name, Attributes: own, Target: target}
	}
	// A sender hears of a failure only when it next asks something, so none of these calls is checked.
	write := func(to *wire.Sender, name string) {
		file, _ := to.Open(entry(name, unix.S_IFREG, ""))
		_, _ = file.WriteAt([]byte("evil"), 0)
		_ = file.Close()
	}
	asImage := func(r *record.Record) { r.Kind = volume.Block }

	for name, c := range map[string]struct {
		forge   func(*record.Record)
		act     func(to *wire.Sender)
		refusal string
	}{
		"a path in the record":    {forge: func(r *record.Record) { r.Path = "../../outside" }, refusal: "does not lie in the pool"},
		"our own directory":       {forge: func(r *record.Record) { r.Path = ".localpath/volumes" }, refusal: "not one that this data can have"},
		"another volume's record": {forge: func(r *record.Record) { r.Name = "w" }, refusal: `it is the record of "w"`},
		"an absolute name":        {act: func(to *wire.Sender) { write(to, victim) }, refusal: "cannot be the name"},
		"the parent":              {act: func(to *wire.Sender) { _ = to.Enter("..") }, refusal: "cannot be the name"},
		"leaving the top":         {act: func(to *wire.Sender) { _ = to.Leave(own) }, refusal: "cannot be left"},
		"an image that is a link": {forge: asImage, refusal: "makes no sense", act: func(to *wire.Sender) {
			_ = to.Put(entry("localpath.img", unix.S_IFLNK, victim))
		}},
		"writing through links": {act: func(to *wire.Sender) {
			_, _ = to.Put(entry("file", unix.S_IFLNK, victim)), to.Put(entry("dir", unix.S_IFLNK, outside))
			write(to, "file")
			_ = to.Enter("dir")
			write(to, "victim")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJourney(t)
			offer := wire.Offer{Record: record.Record{Name: "v", Incarnation: j.info.Incarnation, Kind: volume.Directory, Path: "v", Size: volume.MiB, Created: time.Now()}}
			if c.forge != nil {
				c.forge(&offer.Record)
			}
			sendErr, _ := j.connect(func(_ context.Context, to *wire.Sender) error {
				if _, err := to.Offer(offer); err != nil {
					return err
				}
				c.act(to)
				return to.Sync()
			})
			if c.refusal == "" {
				require.NoError(t, sendErr)
			} else {
				require.ErrorContains(t, sendErr, c.refusal)
			}

			left, err := os.ReadDir(outside)
			require.NoError(t, err)
			require.Len(t, left, 1)
			text, err := os.ReadFile(victim)
			require.NoError(t, err)
			require.Equal(t, "mine", string(text))
			require.Error(t, j.to.Serve(t.Context(), j.enter))
		})
	}
}
