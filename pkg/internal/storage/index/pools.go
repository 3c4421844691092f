package index

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Status is the part of a pool that is copied out of the index to be looked at.
type Status struct {
	Facts

	Config volume.PoolConfig
	// Offline says why the index does not show what the pool holds, or is nil.
	Offline error
	// stalled is set while the filesystem does not answer. The index then stays true, so no reload follows.
	stalled error
	// Bare is set if there was no marker at the path when it was last looked at.
	Bare   bool
	probed time.Time
	space  spaceSample
	outage outage
	change filesystemChange
	// removal is on while the pool is left out of the configuration.
	removal episode
}

// Facts are found out when a pool comes online.
type Facts struct {
	UUID, Disk, Filesystem     string
	Quota, Reflinks, Encrypted bool
}

// problem says why the pool cannot be used, or is nil.
func (s *Status) problem() error { return cmp.Or(s.stalled, s.Offline) }

var errUnread = volume.Errorf(pool.ErrSlow, "the pool has not been read yet")

// poolState is all that is known of one pool.
type poolState struct {
	Status

	// promised is the sum of all footprints, and used the part of it that is on the disk already.
	promised, used int64
	directories    directories
	trash          TrashStatus
	// failing has the items whose upkeep failed when it was last tried.
	failing map[record.Ref]Streak
	// unenforced has the volumes that are in use, and that nothing holds to their size.
	unenforced map[record.Ref]struct{}
}

func newPoolState() *poolState {
	return &poolState{
		Status: Status{Offline: errUnread}, directories: newDirectories(),
		failing: map[record.Ref]Streak{}, unenforced: map[record.Ref]struct{}{},
	}
}

// AllPools returns the pools that are not retired.
func (x *Index) AllPools() (pools []*pool.Pool) {
	x.locked(func() { pools = x.pools })
	return pools
}

// StatusOf returns a pool's status as it is now.
func (x *Index) StatusOf(p *pool.Pool) (status Status) {
	x.locked(func() { status = x.states[p].Status })
	return status
}

// PoolServing returns the name of the online pool that has a UUID, or "".
func (x *Index) PoolServing(poolUUID string) string {
	x.mu.Lock()
	defer x.mu.Unlock()

	for _, p := range x.pools {
		if ps := x.states[p]; ps.Offline == nil && ps.UUID == poolUUID {
			return p.Name
		}
	}
	return ""
}

// Install replaces a pool's entries with those that were just read, and takes it online.
func (x *Index) Install(p *pool.Pool, facts Facts, entries []Entry) error {
	x.mu.Lock()
	defer x.mu.Unlock()

	if p.IsRetired() {
		return pool.ErrRetired
	}
	x.dropEntriesLocked(p)
	ps := x.states[p]
	ps.Facts, ps.Offline, ps.outage = facts, nil, outage{}
	ps.change.finish(facts.Filesystem)

	for _, e := range entries {
		if twin := x.entries[e.Ref]; twin != nil {
			e.Damage = volume.Errorf(volume.ErrDamaged, "%s has a record in both pool %s and pool %s: remove the wrong one",
				e.Ref, twin.Pool.Name, p.Name)
		}
		x.putLocked(e)
	}
	x.announceLocked(p)
	p.OverrunDue.Send()
	return nil
}

func (x *Index) dropEntriesLocked(p *pool.Pool) {
	x.announceLocked(p)
	for ref, e := range x.entries {
		if e.Pool == p {
			x.removeLocked(ref)
		}
	}
}

// announceLocked tells the watcher of a pool and all that is in it.
func (x *Index) announceLocked(p *pool.Pool) {
	x.watcher.Room()
	for ref, e := range x.entries {
		if e.Pool == p {
			x.watcher.Item(ref)
		}
	}
}

// SetPools keeps each pool whose name and path stay, retires the others, and returns those that are new.
func (x *Index) SetPools(configured, removed []volume.PoolConfig, mounter *mount.Mounter) (added []*pool.Pool) {
	x.mu.Lock()
	defer x.mu.Unlock()

	var next []*pool.Pool
	for i, config := range slices.Concat(configured, removed) {
		p := x.poolLocked(config)
		if p == nil {
			if x.locations[config.Path] == nil {
				x.locations[config.Path] = &pool.Location{}
			}
			p = pool.New(config, x.locations[config.Path], mounter)
			x.states[p] = newPoolState()
			added = append(added, p)
		}
		x.states[p].Config = config
		x.states[p].setRemoved(i >= len(configured))
		next = append(next, p)
	}

	for _, old := range x.pools {
		if !slices.Contains(next, old) {
			x.retireLocked(old)
		}
	}
	x.pools = next
	x.watcher.Room()
	return added
}

func (x *Index) poolLocked(config volume.PoolConfig) *pool.Pool {
	for _, p := range x.pools {
		if p.Name == config.Name && p.Path == config.Path && !p.IsRetired() {
			return p
		}
	}
	return nil
}

// retireLocked returns false for a pool that is retired already.
func (x *Index) retireLocked(p *pool.Pool) bool {
	if p.IsRetired() {
		return false
	}
	close(p.Retired)
	x.states[p].Offline = pool.ErrRetired
	x.dropEntriesLocked(p)
	return true
}

// IsProbeDue is true once in each interval, for a pool that pods use.
func (x *Index) IsProbeDue(p *pool.Pool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()

	if time.Since(x.states[p].probed) < probeInterval {
		return false
	}
	x.states[p].probed = time.Now()
	for _, e := range x.entries {
		if e.Pool == p && len(e.Publications) > 0 {
			return true
		}
	}
	return false
}

func explainStall(p *pool.Pool, cause error) error {
	if cause == nil {
		return nil
	}

	cure := "look for errors of its disk in the node's kernel log, and if it is frozen run fsfreeze --unfreeze on its mount point"
	if errors.Is(cause, stall.ErrFrozen) {
		cure = "let the backup that froze it finish, or run fsfreeze --unfreeze on its mount point"
	}
	return volume.Errorf(volume.ErrStalled, "pool %s at %s is stalled, because %w: %s; its volumes wait, and nothing is lost",
		p.Name, p.Path, cause, cure)
}

// NoteStall takes in what the pool's monitor says, and returns the stall, if there is one.
func (x *Index) NoteStall(p *pool.Pool, limits stall.Limits) (changed bool, stalled error) {
	x.mu.Lock()
	defer x.mu.Unlock()

	ps, cause := x.states[p], p.Monitor.Cause(limits)
	changed = !errors.Is(ps.stalled, cause)
	if changed {
		ps.stalled = explainStall(p, cause)
		x.announceLocked(p)
	}
	return changed, ps.stalled
}

// NoteOffline reports whether the reason is new.
func (x *Index) NoteOffline(p *pool.Pool, reason error) (isNew bool) {
	x.mu.Lock()
	defer x.mu.Unlock()

	ps := x.states[p]
	if !errors.Is(reason, volume.ErrFilesystemChanged) {
		ps.change = filesystemChange{}
	}
	// The text is compared only so that a reader is not told the same thing twice.
	isNew = ps.Offline == nil || ps.Offline.Error() != reason.Error()
	ps.Offline = reason
	if isNew {
		x.announceLocked(p)
	}
	return isNew
}

// NoteProbe takes in that the pool has just been probed for a freeze.
func (x *Index) NoteProbe(p *pool.Pool) { x.locked(func() { x.states[p].probed = time.Now() }) }

// NoteBare takes in whether the pool's path has no marker.
func (x *Index) NoteBare(p *pool.Pool, bare bool) { x.locked(func() { x.states[p].Bare = bare }) }

// A pool that pods use is probed for a freeze this often. An idle one is not, so that its disk can sleep.
const probeInterval = 10 * time.Second
