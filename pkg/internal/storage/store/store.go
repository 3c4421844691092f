package store

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lease"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/replica"
	"github.com/localpath-csi/localpath/pkg/internal/storage/rollback"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/track"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// HasImages reports whether this OS serves image and block volumes, and copies.
const HasImages = kinds.HasImages

type (
	// Ref names a volume or a snapshot.
	Ref = record.Ref
	// Info describes a volume or a snapshot.
	Info = index.Info
	// PoolInfo describes a pool.
	PoolInfo = index.PoolInfo
	// PoolOrders are what an admin asks of the pools.
	PoolOrders = index.Orders
	// Watcher is told of changes.
	Watcher = index.Watcher
)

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
	// TrackWrites lets copies use the write tracker, where it proves itself.
	TrackWrites bool
	// Limits say how long a pool may keep its callers waiting. The zero value means the defaults.
	Limits stall.Limits
	Log    *slog.Logger
}

// Memory is the part of a Store that touches no disk. Package index explains its methods.
type Memory interface {
	Watch(Watcher)
	List(snapshots bool) []Info
	Select(wanted func(Ref) bool) []Info
	Spares() []Info
	Count() int
	Trash() []Info
	Obey(PoolOrders)
}

// Store is a node's storage. Its methods may be called concurrently, and each can be repeated after a crash.
type Store struct {
	Memory

	Replicas  *replica.Manager
	Rollbacks *rollback.Runner
	Holds     *lease.Holds
	Grants    *lease.Grants

	options Options
	mounter *mount.Mounter
	pauser  *pause.Pauser
	index   *index.Index
	keeper  *keeper.Keeper
	builder *builder.Builder
	// expected has an *expectation for the Ref of each volume that another node is to fill.
	expected sync.Map
	// walks is shared by all pools.
	walks *rate.Limiter

	// background ends when the store is closed.
	background context.Context //nolint:containedctx // The pools' workers outlive the call that starts them.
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

	sums := filepath.Join(options.State.Dir(), "sums")
	if err := os.RemoveAll(sums); err != nil {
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
		index:   index.New(kubelet.Disk, options.InlineLimit),
		walks:   rate.NewLimiter(walkRate/walkBatch, 1),
	}
	s.background, s.stop = context.WithCancel(context.Background())
	s.keeper = &keeper.Keeper{
		State: options.State, Index: s.index, Mounter: mounter,
		Refusal: options.Refusal, Limits: options.Limits, Log: options.Log, Tend: s.tend,
	}
	tracker := track.New(track.Options{IsOff: !options.TrackWrites, StateDir: options.State.Dir(), Changed: s.index.TellRoom, Log: options.Log})
	s.builder = &builder.Builder{
		Index: s.index, Keeper: s.keeper, Pauser: pauser, Tracker: tracker, Background: s.background, Workers: &s.workers, SumsDir: sums,
		CheckSource: func(i pool.Item) error { return s.Replicas.CheckNotLeaving(i) },
	}
	s.Memory = s.index
	s.Replicas = replica.New(options.State, s.index, s.keeper, s.builder)
	s.Rollbacks = rollback.New(s.index, s.keeper, s.builder, s.Replicas.IsMoving)
	s.Grants = lease.NewGrants(options.State.Dir())
	if s.Holds, err = lease.LoadHolds(pauser, s.podsOf); err != nil {
		return nil, err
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

// Configure sets the pools. One that is left out but has held volumes is still served, and takes no new ones.
func (s *Store) Configure(configs []volume.PoolConfig) error {
	if err := s.keeper.NamePools(configs); err != nil {
		return err
	}
	s.keeper.CheckAll()
	return nil
}

// tend starts a pool's background work. Each pool has its own, so that a disk that hangs holds up no other.
func (s *Store) tend(p *pool.Pool) {
	j := &janitor{pool: p, keeper: s.keeper, index: s.index, log: s.options.Log}
	m := &sampler{store: s, pool: p}
	s.repeat(p, p.CheckDue, func(ctx context.Context) time.Duration { return s.keeper.Watch(ctx, p) })
	s.repeat(p, p.TrashDue, j.run)
	s.repeat(p, p.SampleDue, m.run)
	s.repeat(p, p.OverrunDue, (&overrunWatch{store: s, pool: p, held: map[string][]string{}}).run)
	s.repeat(p, nil, func(context.Context) time.Duration { return s.tryTracker(p) })
	p.OverrunDue.Send()
}

// tryTracker attaches the tracker once, so that df and doctor can tell what a copy in the pool would use.
func (s *Store) tryTracker(p *pool.Pool) (rest time.Duration) {
	verdict := s.builder.Tracker.VerdictOn(p.Path)
	if verdict != (track.Verdict{}) && !verdict.MayPass {
		return 24 * time.Hour
	}
	if s.index.StatusOf(p).Offline == nil {
		s.builder.Watch(p, p.Join(record.TrashDir)).Close()
		// Loading reads the kernel's types, and an idle node would keep those megabytes for minutes.
		debug.FreeOSMemory()
	}
	if verdict.MayPass {
		return 10 * time.Minute
	}
	return keeper.CheckInterval
}

// repeat runs work at each signal and after the rest that it returns, until the pool is retired or the store closed.
func (s *Store) repeat(p *pool.Pool, due pool.Signal, work func(context.Context) time.Duration) {
	s.workers.Go(func() {
		for rest := keeper.CheckInterval; ; rest = work(s.background) {
			select {
			case <-s.background.Done():
			case <-p.Retired:
			case <-due:
			case <-time.After(rest):
			}
			if s.background.Err() != nil || p.IsRetired() {
				return
			}
		}
	})
}

// Get looks at a volume or snapshot on its disk. The error says why it cannot be served.
func (s *Store) Get(ref Ref, poolUUID string) (Info, error) {
	i, err := s.keeper.Find(ref, poolUUID, keeper.ToRead)
	if err != nil {
		return Info{}, err
	}
	err = s.keeper.NoteData(i)
	return s.index.InfoOf(i), err
}

// Pools describes the pools as they are now. Of one that is slow to answer, it gives the last figures.
func (s *Store) Pools() []PoolInfo {
	pools := s.index.AllPools()
	infos := make([]PoolInfo, len(pools))
	for i, p := range pools {
		_ = s.keeper.Measure(p, keeper.Briefly) // A failure is kept with the sample.
		infos[i] = s.index.Describe(p)

		infos[i].Pool = s.options.State.Pool(p.Name)
		infos[i].Path = p.Path
		infos[i].Tracking = s.builder.Tracker.VerdictOn(p.Path)
		infos[i].Filesystem = s.options.State.Filesystem(infos[i].UUID).Identity
	}
	return infos
}

// Wait returns when no copy into ref is running.
func (s *Store) Wait(ctx context.Context, ref Ref) error { return s.builder.Wait(ctx, ref) }

// Progress returns how far a running copy has come, from 0 to 99.
func (s *Store) Progress(ref Ref) int32 { return s.builder.Progress(ref) }
