package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/replica"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

func init() { replica.RoundInterval = 5 * time.Millisecond }

// standbys is two volumes of one pod, with their standbys.
type standbys struct {
	t        *testing.T
	from, to *node
	infos    []Info
	random   *rand.Rand
	// fuse counts down the bytes that either side writes. The connections break at 0.
	fuse, sent atomic.Int64
	// epoch is 1 after a switchover.
	epoch   int64
	senders []*wire.Sender
}

func newStandbys(t *testing.T, seed uint64) *standbys {
	t.Helper()
	p := &standbys{t: t, from: newNode(t, "a"), to: newNode(t, "a"), random: rand.New(rand.NewPCG(seed, 0))}
	for _, name := range []string{"data", "log"} {
		s := spec(name)
		s.Size = 64 * volume.MiB
		p.infos = append(p.infos, p.from.fill(s))
	}
	return p
}

func (p *standbys) source(n int) replica.Replica {
	info := p.infos[n]
	r := replica.Replica{Ref: info.Ref, Incarnation: info.Incarnation, PoolUUID: info.PoolUUID, Epoch: p.epoch, FeedsMembers: 2}
	r.Replica = record.Replica{ID: fmt.Sprint("replica", p.epoch, "of", n), Group: "group"}
	r.Follower = fmt.Sprint("replica", 1-p.epoch, "of", n)
	return r
}

func (p *standbys) standby(n int) replica.Replica {
	r := p.source(n)
	r.ID, r.Members, r.PoolUUID = r.Follower, 2, p.to.Pools()[0].UUID
	return r
}

type fused struct {
	net.Conn

	standbys *standbys
}

func (c fused) Write(data []byte) (int, error) {
	c.standbys.sent.Add(int64(len(data)))
	if c.standbys.fuse.Add(-int64(len(data))) < 0 {
		return 0, errors.Join(net.ErrClosed, c.Close())
	}
	return c.Conn.Write(data)
}

// connect runs rounds until the fuse blows, or until the returned function is called. That waits for both ends.
func (p *standbys) connect(fuse int64, feeds ...*replica.Feed) (ended <-chan struct{}, disconnect func()) {
	p.fuse.Store(fuse)
	ctx, cancel := context.WithCancel(p.t.Context())
	var ends sync.WaitGroup
	for n, feed := range feeds {
		near, far := socketPair(p.t)
		standby := p.standby(n)
		ends.Go(func() {
			defer far.Close()
			defer context.AfterFunc(ctx, func() { _ = far.Close() })()
			_ = p.to.Replicas.Receive(ctx, standby, wire.NewReceiver(fused{far, p}), func() {})
		})
		ends.Go(func() {
			defer cancel()
			defer near.Close()
			if err := feed.Send(ctx, wire.NewSender(ctx, fused{near, p}, nil)); !errors.Is(err, context.Canceled) && p.fuse.Load() >= 0 && ctx.Err() == nil {
				assert.NoError(p.t, err)
			}
		})
	}
	disconnect = func() {
		cancel()
		ends.Wait()
	}
	p.t.Cleanup(disconnect)
	return ctx.Done(), disconnect
}

func (p *standbys) feeds() (feeds []*replica.Feed) {
	for n := range p.infos {
		feeds = append(feeds, p.from.Replicas.OpenFeed(p.source(n), false, func() {}))
	}
	return feeds
}

func (p *standbys) instants(t require.TestingT) (instants []time.Time) {
	for n := range p.infos {
		state, err := p.to.Replicas.StateOf(p.standby(n))
		require.NoError(t, err)
		instants = append(instants, state.Instant)
	}
	return instants
}

// awaitRound returns once the standbys have applied all that is written by now.
func (p *standbys) awaitRound() {
	p.t.Helper()
	for range 2 {
		since := time.Now()
		require.EventuallyWithT(p.t, func(c *assert.CollectT) {
			for n, instant := range p.instants(c) {
				state, _ := p.to.Replicas.StateOf(p.standby(n))
				assert.True(c, instant.After(since) || (state.IsCurrent && p.describe(p.standbyDir) == p.describe(p.sourceDir)))
			}
		}, time.Minute, 5*time.Millisecond)
	}
}

func (p *standbys) sourceDir(n int) string { return p.infos[n].Path }

func (p *standbys) standbyDir(n int) string {
	return record.Spare{ID: p.standby(n).ID, Role: record.Following}.DirIn(p.to.path("a"))
}

// describe lists both trees, and says which names are of one file.
func (p *standbys) describe(dirOf func(int) string) string {
	var text strings.Builder
	for n := range p.infos {
		first := map[uint64]string{}
		_ = filepath.WalkDir(dirOf(n), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || strings.HasPrefix(entry.Name(), ".localpath-") {
				return fs.SkipDir
			}
			info, err := entry.Info()
			if err != nil {
				return err
			}
			name := strings.TrimPrefix(path, dirOf(n))
			if stat, _ := info.Sys().(*syscall.Stat_t); first[stat.Ino] == "" {
				first[stat.Ino] = name
			} else {
				name += " is " + first[stat.Ino]
			}
			contents, _ := os.ReadFile(path)
			fmt.Fprintf(&text, "%d %s %s %d %d %x\n", n, name, info.Mode(), info.ModTime().UnixNano(), len(contents), sha256.Sum256(contents))
			return nil
		})
	}
	return text.String()
}

// scribble does a few things to a few names. What does not fit the tree as it is fails, and that is no matter.
func (p *standbys) scribble() {
	name := func(n int) string {
		return filepath.Join(p.sourceDir(n), []string{"", "d", "d/e", "f"}[p.random.IntN(4)], []string{"d", "e", "f", "g"}[p.random.IntN(4)])
	}
	for range 1 + p.random.IntN(12) {
		n := p.random.IntN(2)
		path, offset := name(n), p.random.Int64N([]int64{100, 64 << 10, 3 << 20}[p.random.IntN(3)])
		switch p.random.IntN(10) {
		case 0:
			_ = os.RemoveAll(path)
		case 1:
			_ = os.MkdirAll(path, 0o750)
		case 2:
			_ = os.Rename(path, name(n))
		case 3:
			_ = os.Link(path, name(n))
		case 4:
			_ = os.Truncate(path, offset)
		default:
			if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o640); err == nil {
				_, _ = file.WriteAt([]byte(strings.Repeat(fmt.Sprint(p.random.Int()), 1+p.random.IntN(2000))), offset)
				_ = file.Close()
			}
		}
	}
}

func TestStandbysShowOneInstantTogetherWhereverTheirConnectionsBreak(t *testing.T) {
	for seed := range uint64(3) {
		p := newStandbys(t, seed)
		feeds := p.feeds()
		var shown string
		for range 12 {
			_, disconnect := p.connect(1<<40, feeds...)
			for range 1 + p.random.IntN(3) {
				p.scribble()
				p.awaitRound()
			}
			disconnect()
			shown = p.describe(p.sourceDir)
			require.Equal(t, shown, p.describe(p.standbyDir), "seed %d", seed)
			before := p.instants(t)

			p.scribble()
			ended, disconnect := p.connect(p.random.Int64N(1<<(11+p.random.IntN(8))), feeds...)
			select {
			case <-ended:
			case <-time.After(time.Second):
			}
			disconnect()
			p.to.restart()

			after := p.instants(t)
			require.Equal(t, after[0], after[1], "seed %d", seed)
			require.False(t, after[0].IsZero(), "a standby keeps its instant while it catches up")
			if after[0].After(before[0]) {
				shown = p.describe(p.sourceDir)
			}
			require.Equal(t, shown, p.describe(p.standbyDir), "seed %d", seed)
		}

		for n := range p.infos {
			require.NoError(t, p.to.Replicas.Promote(t.Context(), atEpoch(p.standby(n), 1)))
			leftovers, _ := filepath.Glob(p.to.path("a", string(p.infos[n].ID), ".localpath-*"))
			require.Empty(t, leftovers)
		}
		require.Equal(t, shown, p.describe(func(n int) string { return p.to.path("a", string(p.infos[n].ID)) }))
	}
}

func TestARoundThatOutgrowsItsJournalShowsNoInstantUntilItEnds(t *testing.T) {
	p := newStandbys(t, 1)
	feeds := p.feeds()
	_, disconnect := p.connect(1<<40, feeds...)
	p.awaitRound()
	disconnect()

	large := make([]byte, 160*volume.MiB)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	require.NoError(t, os.WriteFile(filepath.Join(p.sourceDir(0), "large"), large, 0o600))
	ended, disconnect := p.connect(150*volume.MiB, feeds...)
	<-ended
	disconnect()
	p.to.restart()
	require.Zero(t, p.instants(t)[0])
	require.Error(t, p.to.Replicas.Promote(t.Context(), atEpoch(p.standby(0), 1)))

	_, disconnect = p.connect(1<<40, feeds...)
	p.awaitRound()
	disconnect()
	require.Equal(t, p.describe(p.sourceDir), p.describe(p.standbyDir))
}

func TestAnIdleStandbySaysHowOftenItsVolumeIsLookedAt(t *testing.T) {
	usual := replica.RoundInterval
	replica.RoundInterval = time.Second
	t.Cleanup(func() { replica.RoundInterval = usual })

	p := newStandbys(t, 1)
	p.connect(1<<40, p.feeds()...)
	var state replica.ReplicaState
	require.Eventually(t, func() bool {
		state, _ = p.to.Replicas.StateOf(p.standby(0))
		return state.IsCurrent
	}, time.Minute, 5*time.Millisecond)
	require.GreaterOrEqual(t, state.ConfirmedEvery, time.Second)
}

// The state of a crash between two members' commits is put together from the files of two moments.
func TestAMemberThatHasOnlyPreparedARoundDoesAsTheOthers(t *testing.T) {
	for _, isCommitted := range []bool{true, false} {
		p := newStandbys(t, 1)
		_, disconnect := p.connect(1<<40, p.feeds()...)
		p.awaitRound()
		disconnect()
		before := p.instants(t)[0]

		var members []record.Ref
		for n := range p.infos {
			members = append(members, Ref{ID: p.infos[n].ID, Spare: record.Spare{ID: p.standby(n).ID, Role: record.Following}})
		}
		round := wire.Round{Instant: time.Now(), Members: members, Size: p.infos[0].Size, Top: ownAttributes(syscall.S_IFDIR)}
		hangUps := []func(){p.prepare(0, round), p.prepare(1, round)}
		journal := members[1].Spare.JournalIn(p.to.path("a"))
		prepared, err := os.ReadFile(journal)
		require.NoError(t, err)
		if isCommitted {
			require.NoError(t, p.senders[0].Commit())
		}
		p.to.Close()
		saved, err := os.ReadFile(members[1].PathIn(p.to.path("a")))
		require.NoError(t, err)
		for _, hangUp := range hangUps {
			hangUp()
		}
		require.NoError(t, errors.Join(os.WriteFile(journal, prepared, 0o600), os.WriteFile(members[1].PathIn(p.to.path("a")), saved, 0o600)))
		require.NoError(t, os.RemoveAll(filepath.Join(p.standbyDir(1), "new")))
		p.to.restart()

		if isCommitted {
			require.ErrorIs(t, p.to.Replicas.Promote(t.Context(), atEpoch(p.standby(0), 1)), volume.ErrBusy)
			before = round.Instant
		}
		for n, instant := range p.instants(t) {
			require.True(t, before.Equal(instant))
			_, err := os.Stat(filepath.Join(p.standbyDir(n), "new"))
			require.Equal(t, isCommitted, err == nil)
		}
	}
}

// prepare sends a round that makes a directory.
func (p *standbys) prepare(n int, round wire.Round) (hangUp func()) {
	near, far := socketPair(p.t)
	var receiver sync.WaitGroup
	standby := p.standby(n)
	receiver.Go(func() { _ = p.to.Replicas.Receive(p.t.Context(), standby, wire.NewReceiver(far), func() {}) })

	to := wire.NewSender(p.t.Context(), near, nil)
	source, _ := p.from.index.LookUp(p.infos[n].Ref)
	_, err := to.Offer(wire.Offer{Record: *source.Record, InRounds: true})
	require.NoError(p.t, err)
	require.NoError(p.t, errors.Join(to.Enter("new"), to.Leave(round.Top), to.Prepare(round)))
	p.senders = append(p.senders, to)
	return func() {
		to.HangUp()
		receiver.Wait()
		_ = far.Close()
	}
}

func TestAVolumeThatSwitchesOverKeepsItsLimitAndIsNotCopiedAnew(t *testing.T) {
	p := newStandbys(t, 2)
	large := make([]byte, 8*volume.MiB)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	require.NoError(t, os.WriteFile(filepath.Join(p.sourceDir(0), "large"), large, 0o600))
	feeds := p.feeds()
	ended, disconnect := p.connect(1<<40, feeds...)
	p.awaitRound()

	require.NoError(t, os.WriteFile(filepath.Join(p.sourceDir(1), "last"), []byte("word"), 0o600))
	p.sent.Store(0)
	for n, feed := range feeds {
		feed.Set(p.source(n), true)
	}
	<-ended
	disconnect()
	shown := p.describe(p.sourceDir)
	for n, feed := range feeds {
		require.NoError(t, feed.HandOver(t.Context()))
		feed.Close()
		require.NoError(t, p.to.Replicas.Promote(t.Context(), atEpoch(p.standby(n), 1)))

		fenced := atEpoch(p.source(n), 1)
		fenced.Members = 2
		require.NoError(t, p.from.Replicas.Follow(t.Context(), fenced))
	}
	p.from.restart()
	require.Equal(t, 128*volume.MiB, p.from.Pools()[0].Promised, "a standby's room is set aside")

	p.from, p.to, p.epoch = p.to, p.from, 1
	for n := range p.infos {
		var err error
		p.infos[n], err = p.from.Get(p.infos[n].Ref, "")
		require.NoError(t, err)
	}
	require.Equal(t, shown, p.describe(p.sourceDir))
	if os.Getenv("LOCALPATH_HAS_QUOTAS") != "" {
		require.True(t, p.infos[0].Enforced)
		tooLarge := filepath.Join(p.sourceDir(0), "too large")
		require.Error(t, os.WriteFile(tooLarge, make([]byte, 65*volume.MiB), 0o600))
		require.NoError(t, os.Remove(tooLarge))
	}
	p.connect(1<<40, p.feeds()...)
	p.scribble()
	p.awaitRound()
	require.Less(t, p.sent.Load(), 4*volume.MiB)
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
