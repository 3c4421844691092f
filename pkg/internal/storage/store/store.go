package store

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lock"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// HasImages reports whether this OS serves image and block volumes, and copies.
const HasImages = kinds.HasImages

// Ref names a volume or a snapshot.
type Ref = record.Ref

// Options configure a Store.
type Options struct {
	State *state.State
	Pools []volume.PoolConfig
	// Refusal says why no pool may lie at a path, or returns "".
	Refusal func(path string) string
	// InlineLimit is the most that inline volumes may hold together. 0 turns them off.
	InlineLimit int64
	// FreezeLimit is the longest that a volume's writers are paused for a copy.
	FreezeLimit time.Duration
	// CgroupRoot is where the host's cgroups are mounted. With none, no pod is paused.
	CgroupRoot string
	// Limits say how long a pool may keep its callers waiting. The zero value means the defaults.
	Limits stall.Limits
	Log    *slog.Logger
}

// Watcher is told of changes. Item and Room must not block or call the store.
type Watcher struct {
	// Item is called when a volume or snapshot, or its health, may have changed.
	Item func(Ref)
	// Room is called when a pool's room or health may have changed.
	Room func()
	// Expected, if set, returns what others know to lie in a pool, with the bytes that each last held, or 0.
	Expected func(ctx context.Context, poolUUID string) (map[Ref]int64, error)
	// Patience, if set, returns the longest pause that these pods come through unharmed.
	Patience func(ctx context.Context, podUIDs []string) copies.Patience
}

// Store is a node's storage. Its methods may be called concurrently, and each can be repeated after a crash.
type Store struct {
	options Options
	mounter *mount.Mounter
	pauser  *pause.Pauser
	locks   lock.Set[Ref]
	index   *index
	keeper  *keeper
	jobs    *jobs
	// walks is shared by all pools.
	walks *rate.Limiter

	// background ends when the store is closed.
	background context.Context //nolint:containedctx // Copies outlive the calls that start them.
	stop       context.CancelFunc
	workers    sync.WaitGroup
}

// Open reads the pools. One that is missing, damaged or stalled is offline, and does not stop the others.
func Open(options Options) (*Store, error) {
	options.Limits = cmp.Or(options.Limits, stall.DefaultLimits())
	mounter, err := mount.New(filepath.Join(options.State.Dir(), "scratch"))
	if err != nil {
		return nil, err
	}
	kubelet, err := disk.PlaceOf(options.State.Dir())
	if err != nil {
		return nil, err
	}

	if err := os.RemoveAll(filepath.Join(options.State.Dir(), sumsDir)); err != nil {
		options.Log.Warn("Cannot remove what an earlier run has left", "err", err)
	}
	pauser := &pause.Pauser{CgroupRoot: options.CgroupRoot, StateDir: options.State.Dir(), Limit: options.FreezeLimit}
	if err := pauser.Recover(); err != nil {
		options.Log.Warn("Cannot end a pause that an earlier run has left", "err", err)
	}

	s := &Store{
		options: options,
		mounter: mounter,
		pauser:  pauser,
		index:   newIndex(kubelet.Disk, options.InlineLimit),
		jobs:    newJobs(),
		walks:   rate.NewLimiter(walkRate/walkBatch, 1),
	}
	s.background, s.stop = context.WithCancel(context.Background())
	s.keeper = &keeper{
		state: options.State, index: s.index, mounter: mounter,
		refusal: options.Refusal, limits: options.Limits, log: options.Log, tend: s.tend,
	}

	if err := s.Configure(options.Pools); err != nil {
		return nil, err
	}
	return s, nil
}

// Close ends the background work. Mounts stay, so pods are not disturbed.
func (s *Store) Close() {
	s.stop()
	s.workers.Wait()
}

// Watch sets the one watcher.
func (s *Store) Watch(watcher Watcher) {
	s.index.locked(func() { s.index.watcher = watcher })
}

// Configure sets the pools. One that is left out but has held volumes is still served, and takes no new ones.
func (s *Store) Configure(configs []volume.PoolConfig) error {
	if err := s.keeper.name(configs); err != nil {
		return err
	}
	s.keeper.checkAll()
	return nil
}

// tend starts a pool's background work. Each pool has its own, so that a disk that hangs holds up no other.
func (s *Store) tend(p *pool) {
	j := &janitor{pool: p, keeper: s.keeper, index: s.index, locks: &s.locks, log: s.options.Log}
	m := &sampler{store: s, pool: p}
	s.repeat(p, p.checkDue, func(ctx context.Context) time.Duration { return s.keeper.watch(ctx, p) })
	s.repeat(p, p.trashDue, j.run)
	s.repeat(p, p.sampleDue, m.run)
	s.repeat(p, p.overrunDue, (&overrunWatch{store: s, pool: p, held: map[string][]string{}}).run)
	p.overrunDue.send()
}

// repeat runs work at each signal and after the rest that it returns, until the pool is retired or the store closed.
func (s *Store) repeat(p *pool, due signal, work func(context.Context) time.Duration) {
	s.workers.Go(func() {
		for rest := checkInterval; ; rest = work(s.background) {
			select {
			case <-s.background.Done():
			case <-p.retired:
			case <-due:
			case <-time.After(rest):
			}
			if s.background.Err() != nil || p.isRetired() {
				return
			}
		}
	})
}

// signal wakes a worker. Signals that come while it works merge into one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
