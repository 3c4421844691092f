package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/replica"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

// journey is volume v on its way from one node to another.
type journey struct {
	t            *testing.T
	from, to     *node
	info         Info
	leave, enter replica.Replica
	// sent counts the bytes that the source has written to its connections.
	sent atomic.Int64
}

func newJourney(t *testing.T) *journey {
	t.Helper()
	j := &journey{t: t, from: newNode(t, "a"), to: newNode(t, "a")}
	j.info = j.from.fill(spec("v"))
	j.leave = replica.Replica{Ref: j.info.Ref, Incarnation: j.info.Incarnation, PoolUUID: j.info.PoolUUID}
	j.leave.Replica = record.Replica{ID: "replica1", Group: "group", Peer: "there"}
	j.enter = j.leave
	j.enter.PoolUUID, j.enter.Peer = j.to.Pools()[0].UUID, "here"
	return j
}

// connect runs a sender against the real receiver, and returns the errors of both.
func (j *journey) connect(send func(context.Context, *wire.Sender) error) (sendErr, receiveErr error) {
	j.t.Helper()
	near, far := socketPair(j.t)
	var receiver sync.WaitGroup
	receiver.Go(func() {
		defer far.Close()
		receiveErr = j.to.Replicas.Receive(j.t.Context(), j.enter, wire.NewReceiver(far), func() {})
	})
	sendErr = send(j.t.Context(), wire.NewSender(j.t.Context(), counted{near, &j.sent}, nil))
	require.NoError(j.t, near.Close())
	receiver.Wait()
	return sendErr, receiveErr
}

func socketPair(t *testing.T) (near, far net.Conn) {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	var ends [2]net.Conn
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "end")
		ends[i], err = net.FileConn(file)
		require.NoError(t, err)
		require.NoError(t, file.Close())
	}
	return ends[0], ends[1]
}

func ownAttributes(kind uint32) mirror.Attributes {
	return mirror.Attributes{Mode: kind | 0o700, UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}
}

type counted struct {
	net.Conn

	written *atomic.Int64
}

func (c counted) Write(data []byte) (int, error) {
	c.written.Add(int64(len(data)))
	return c.Conn.Write(data)
}

func atEpoch(r replica.Replica, epoch int64) replica.Replica {
	r.Epoch = epoch
	return r
}

func (j *journey) depart() *replica.Feed { return j.from.Replicas.OpenFeed(j.leave, true, func() {}) }

func (j *journey) send(d *replica.Feed) *replica.Feed {
	j.t.Helper()
	sendErr, receiveErr := j.connect(d.Send)
	require.NoError(j.t, receiveErr)
	require.NoError(j.t, sendErr)
	return d
}

func (j *journey) requireRoles(source, destination record.Role) {
	j.t.Helper()
	here, err := j.from.Replicas.StateOf(j.leave)
	require.NoError(j.t, err)
	there, err := j.to.Replicas.StateOf(j.enter)
	require.NoError(j.t, err)
	require.Equal(j.t, []record.Role{source, destination}, []record.Role{here.Role, there.Role})
}

func TestAMovedVolumeKeepsItsLimitAndItsIncarnation(t *testing.T) {
	j := newJourney(t)
	if os.Getenv("LOCALPATH_HAS_QUOTAS") != "" {
		require.True(t, j.info.Enforced)
	}
	require.ErrorIs(t, j.to.Replicas.Promote(t.Context(), atEpoch(j.enter, 1)), volume.ErrDataLost)

	d := j.send(j.depart())
	j.requireRoles(record.Serving, record.Following)
	_, err := j.to.Get(j.info.Ref, "")
	require.ErrorContains(t, err, "still on its way")
	require.NoError(t, d.HandOver(t.Context()))
	require.NoError(t, j.to.Replicas.Promote(t.Context(), atEpoch(j.enter, 1)))
	j.to.restart()
	j.requireRoles(record.Fenced, record.Serving)

	after, err := j.to.Get(j.info.Ref, "")
	require.NoError(t, err)
	j.to.requireIntact(after)
	require.Equal(t, j.info.Incarnation, after.Incarnation)
	require.Equal(t, j.info.Enforced, after.Enforced)
	require.Equal(t, after.Enforced, os.WriteFile(filepath.Join(after.Path, "large"), make([]byte, 2*volume.MiB), 0o600) != nil)
	require.Equal(t, []int64{0, volume.MiB}, []int64{j.from.Pools()[0].Promised, j.to.Pools()[0].Promised})

	require.NoError(t, j.to.Replicas.Discard(t.Context(), j.enter, record.Following), "a stale order finds nothing")
	j.to.requireIntact(after)
	require.NoError(t, j.from.Replicas.Discard(t.Context(), j.leave, record.Fenced))
	j.from.awaitEmpty("a", record.MovesDir)
	j.from.awaitEmpty("a", record.StagingDir)
}

func TestAFenceNeedsALastPassSinceTheHoldBegan(t *testing.T) {
	j := newJourney(t)
	d := j.send(j.depart())
	d.Set(j.leave, false)
	d.Set(j.leave, true)
	require.ErrorIs(t, d.HandOver(t.Context()), volume.ErrBusy)

	j.send(d)
	j.from.restart()
	require.NoError(t, os.WriteFile(filepath.Join(j.info.Path, "late"), nil, 0o600))
	d = j.depart()
	require.ErrorIs(t, d.HandOver(t.Context()), volume.ErrBusy)

	require.NoError(t, j.send(d).HandOver(t.Context()))
	require.NoError(t, j.to.Replicas.Promote(t.Context(), atEpoch(j.enter, 1)))
	require.FileExists(t, j.to.path("a", "v", "late"))
}

func TestOnlyAHoldKeepsAVolumeFromGrowingOrBeingDeleted(t *testing.T) {
	j := newJourney(t)
	d := j.send(j.depart())
	_, err := j.from.Grow(t.Context(), "v", 2*volume.MiB)
	require.ErrorContains(t, err, "is being moved")
	require.ErrorContains(t, j.from.Delete(t.Context(), j.info.Ref, Order{}), "is being moved")

	d.Set(j.leave, false)
	_, err = j.from.Grow(t.Context(), "v", 4*volume.MiB)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(j.info.Path, "large"), bytes.Repeat([]byte{1}, int(2*volume.MiB)), 0o600))
	d.Set(j.leave, true)
	j.send(d)
	require.Equal(t, 4*volume.MiB, j.to.Pools()[0].Promised, "the follower has grown too")

	d.Set(j.leave, false)
	require.NoError(t, j.from.Delete(t.Context(), j.info.Ref, Order{}))
}

func TestAfterARestartOnlyWhatDiffersIsSent(t *testing.T) {
	j := newJourney(t)
	const files, size = 20, 32 << 10
	name := func(n int) string { return fmt.Sprint("dir", n%2, "/file", n) }
	write := func(n int, fill byte) {
		path := filepath.Join(j.info.Path, name(n))
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, bytes.Repeat([]byte{fill}, size), 0o600))
	}
	for n := range files {
		write(n, byte(n+1))
	}
	j.send(j.depart())
	require.Greater(t, j.sent.Swap(0), int64(files*size))

	j.from.restart()
	j.to.restart()
	// The new contents are those of another file, which has arrived.
	write(0, 3)
	require.NoError(t, j.send(j.depart()).HandOver(t.Context()))
	require.Less(t, j.sent.Load(), int64(2*size))

	require.NoError(t, j.to.Replicas.Promote(t.Context(), atEpoch(j.enter, 1)))
	for n := range files {
		arrived, err := os.ReadFile(j.to.path("a", "v", name(n)))
		require.NoError(t, err)
		require.Equal(t, bytes.Repeat([]byte{byte(cmp.Or(n, 2) + 1)}, size), arrived, name(n))
	}
}

func TestAFencedReplicaComesBackOnlyAtAHigherEpoch(t *testing.T) {
	j := newJourney(t)
	require.NoError(t, j.depart().Supersede(t.Context()))
	j.from.restart()
	require.ErrorContains(t, j.from.Replicas.Promote(t.Context(), j.leave), "out of date")

	require.NoError(t, j.from.Replicas.Promote(t.Context(), atEpoch(j.leave, 2)))
	j.from.restart()
	j.from.requireIntact(j.info)
	state, err := j.from.Replicas.StateOf(j.leave)
	require.NoError(t, err)
	require.Equal(t, replica.ReplicaState{Role: record.Serving, Epoch: 2}, state)

	require.ErrorIs(t, j.depart().Supersede(t.Context()), volume.ErrExists, "an order from before is out of date")
	require.NoError(t, j.from.Delete(t.Context(), j.info.Ref, Order{}), "and so is its hold")
}

func TestAFencedReplicaSaysInWhichGroupItHasGivenWay(t *testing.T) {
	j := newJourney(t)
	served := filepath.Join(j.from.path("a"), record.VolumesDir, "v"+record.Suffix)
	before, err := os.ReadFile(served)
	require.NoError(t, err)
	require.NoError(t, j.send(j.depart()).HandOver(t.Context()))

	groupAfterRestart := func() string {
		j.from.restart()
		asked := j.leave
		asked.Group = "asked"
		state, err := j.from.Replicas.StateOf(asked)
		require.NoError(t, err)
		return state.Group
	}
	require.Equal(t, j.leave.Group, groupAfterRestart())

	fenced := record.Spare{ID: j.leave.ID, Role: record.Fenced}
	require.NoError(t, os.WriteFile(fenced.DirIn(j.from.path("a"))+record.Suffix, before, 0o600))
	require.Equal(t, j.leave.ID, groupAfterRestart(), "on a full disk the record is only renamed")
}

func TestACrashBetweenTheTwoRenamesIsMadeUpFor(t *testing.T) {
	j := newJourney(t)
	j.send(j.depart())
	fenced := Ref{ID: "v", Spare: record.Spare{ID: j.leave.ID, Role: record.Fenced}}
	incoming := Ref{ID: "v", Spare: record.Spare{ID: j.enter.ID, Role: record.Following}}
	j.from.Close()
	j.to.Close()
	require.NoError(t, os.Rename(j.info.PathIn(j.from.path("a")), fenced.PathIn(j.from.path("a"))))
	require.NoError(t, os.Rename(incoming.PathIn(j.to.path("a")), j.info.PathIn(j.to.path("a"))))

	j.from.restart()
	j.to.restart()
	j.requireRoles(record.Fenced, record.Serving)
	j.to.requireIntact(j.info)
	require.NoDirExists(t, j.info.Path)
	require.FileExists(t, filepath.Join(fenced.Spare.DirIn(j.from.path("a")), "data"))
	_, err := j.from.Get(j.info.Ref, "")
	require.ErrorIs(t, err, volume.ErrMoved)
}

func TestAnIncomingCopyLeavesAStrangersDirectoryAlone(t *testing.T) {
	j := newJourney(t)
	require.NoError(t, j.send(j.depart()).HandOver(t.Context()))
	require.NoError(t, os.Mkdir(j.to.path("a", "v"), 0o700))
	require.ErrorIs(t, j.to.Replicas.Promote(t.Context(), atEpoch(j.enter, 1)), volume.ErrExists)

	j.to.restart()
	j.requireRoles(record.Fenced, record.Following)
	require.NoError(t, os.Remove(j.to.path("a", "v")))
	require.NoError(t, j.to.Replicas.Promote(t.Context(), atEpoch(j.enter, 1)))
	j.to.requireIntact(j.info)
}

func TestASendersNamesLeadNowhereButIntoItsVolume(t *testing.T) {
	outside := t.TempDir()
	victim := filepath.Join(outside, "victim")
	require.NoError(t, os.WriteFile(victim, []byte("mine"), 0o600))
	entry := func(name string, kind uint32, target string) mirror.Entry {
		return mirror.Entry{Name: name, Attributes: ownAttributes(kind), Target: target}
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
		"leaving the top":         {act: func(to *wire.Sender) { _ = to.Leave(ownAttributes(unix.S_IFDIR)) }, refusal: "cannot be left"},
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
			require.Error(t, j.to.Replicas.Promote(t.Context(), atEpoch(j.enter, 1)))
		})
	}
}

func TestAFencedReplicaBecomesAVolumeOfItsOwn(t *testing.T) {
	j := newJourney(t)
	require.NoError(t, j.depart().Supersede(t.Context()))
	require.NoError(t, j.from.Replicas.SetApart(t.Context(), j.leave, "apart"))
	j.from.restart()

	apart, err := j.from.Get(Ref{ID: "apart"}, "")
	require.NoError(t, err)
	require.NotEqual(t, j.info.Incarnation, apart.Incarnation)
	text, err := os.ReadFile(filepath.Join(apart.Path, "data"))
	require.NoError(t, err)
	require.Equal(t, "v", string(text))
	require.Empty(t, j.from.Spares())
}
