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
