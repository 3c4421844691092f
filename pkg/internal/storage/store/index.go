package store

import (
	"slices"
	"sync"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// index is what the store knows in memory. None of its methods touches a disk.
// Those whose names end in Locked need mu held, and the others take it.
type index struct {
	kubeletDisk string
	inlineLimit int64

	// mu guards what follows, every entry, and each pool's fields from its poolStatus on.
	mu           sync.Mutex
	pools        []*pool
	sites        map[string]*site
	entries      map[Ref]*entry
	reservations map[Ref]*reservation
	// spares are the keys of those entries that are spare copies.
	spares      map[Ref]struct{}
	inlineBytes int64
	// scratches are the names in staging directories that senders use.
	scratches map[string]bool
	allClosed bool
	closed    []string
	watcher   Watcher
}

// entry is a volume or snapshot in the index.
type entry struct {
	pool   *pool
	record *record.Record
	// damage is set if the record cannot be trusted. Nothing is then done to the data.
	damage error

	usage tree.Usage
	// inside is what the volume's own filesystem, if it has one, held when it was last seen mounted.
	inside  int64
	sampled time.Time
	walked  walk
	// stale means that usage must be measured again, and asked that someone would like it to be.
	stale, asked bool
	// missing is set while the data is not where the record says.
	missing error
	// enforced reports whether the volume was held to its size when last looked at.
	enforced bool
	// stopped is set while the volume's pods are frozen, because it has outgrown its size on a disk that is short of room.
	stopped bool
}

func newIndex(kubeletDisk string, inlineLimit int64) *index {
	return &index{
		kubeletDisk: kubeletDisk, inlineLimit: inlineLimit,
		sites: map[string]*site{}, entries: map[Ref]*entry{}, reservations: map[Ref]*reservation{},
		spares: map[Ref]struct{}{}, scratches: map[string]bool{},
		watcher: Watcher{Item: func(Ref) {}, Room: func() {}},
	}
}

// locked runs a short change in memory.
func (x *index) locked(change func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	change()
}

func (x *index) tellRoom() { x.locked(func() { x.watcher.Room() }) }

func (x *index) tellItem(ref Ref) { x.locked(func() { x.watcher.Item(ref) }) }

func (x *index) allPools() []*pool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.pools
}

func (x *index) statusOf(p *pool) poolStatus {
	x.mu.Lock()
	defer x.mu.Unlock()
	return p.poolStatus
}

func (x *index) lookUp(ref Ref) (item, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()

	e := x.entries[ref]
	if e == nil {
		return item{}, false
	}
	return e.item(ref), true
}

func (e *entry) item(ref Ref) item {
	return item{Record: e.record, ref: ref, pool: e.pool, damage: e.damage}
}

// entriesIn returns copies of a pool's entries, but for the spare copies.
func (x *index) entriesIn(p *pool) map[Ref]entry {
	x.mu.Lock()
	defer x.mu.Unlock()

	copied := map[Ref]entry{}
	for ref, e := range x.entries {
		if e.pool == p && !ref.IsSpare() {
			copied[ref] = *e
		}
	}
	return copied
}

// countLocked adds an entry to its pool's sums, or with sign -1 takes it out.
// A fenced copy will not grow, so it counts only as what it takes of the disk.
func (x *index) countLocked(ref Ref, e *entry, sign int64) {
	if isFenced(ref) {
		return
	}
	delete(e.pool.unenforced, ref)
	if sign > 0 && e.needsWatching() {
		e.pool.unenforced[ref] = struct{}{}
	}
	e.pool.promised += sign * e.record.Footprint
	e.pool.used += sign * min(max(e.usage.Bytes-e.record.Shared, 0), e.record.Footprint)
	if e.record.Inline {
		x.inlineBytes += sign * e.record.Size
	}
}

func (x *index) putLocked(ref Ref, e *entry) {
	x.removeLocked(ref)
	x.entries[ref] = e
	x.countLocked(ref, e, +1)
	if !isFenced(ref) {
		e.pool.directories.add(e.record.Path, ref)
	}
	if ref.IsSpare() {
		x.spares[ref] = struct{}{}
	}
}

func (x *index) removeLocked(ref Ref) {
	old := x.entries[ref]
	if old == nil {
		return
	}
	x.countLocked(ref, old, -1)
	if !isFenced(ref) {
		old.pool.directories.remove(old.record.Path)
	}
	delete(x.spares, ref)
	delete(old.pool.failing, ref)
	delete(x.entries, ref)
}

// enter turns a reservation into an entry. If the pool has just been retired, its heir reads the record.
func (x *index) enter(ref Ref, e *entry) {
	x.mu.Lock()
	defer x.mu.Unlock()

	delete(x.reservations, ref)
	if !e.pool.isRetired() {
		x.putLocked(ref, e)
	}
	x.watcher.Room()
}

func (x *index) remove(ref Ref) {
	x.mu.Lock()
	defer x.mu.Unlock()

	x.removeLocked(ref)
	x.watcher.Room()
}

// edit changes an entry, if it still is of the same data, and keeps the sums right.
func (x *index) edit(i item, change func(*entry)) {
	x.locked(func() { x.editLocked(i, change) })
}

func (x *index) editLocked(i item, change func(*entry)) {
	e := x.entries[i.ref]
	if e == nil || e.record.Incarnation != i.Incarnation {
		return
	}
	x.countLocked(i.ref, e, -1)
	change(e)
	x.countLocked(i.ref, e, +1)
}

// adopt takes a changed record into the item and the index.
func (x *index) adopt(i *item, next *record.Record) {
	i.Record = next
	x.edit(*i, func(e *entry) { e.record = next })
}

// install replaces a pool's entries with those that were just read, and takes it online.
func (x *index) install(p *pool, facts poolFacts, entries map[Ref]*entry) error {
	x.mu.Lock()
	defer x.mu.Unlock()

	if p.isRetired() {
		return errRetired
	}
	x.dropEntriesLocked(p)
	p.poolFacts, p.offline, p.outage = facts, nil, outage{}
	p.change.finish(facts.filesystem)

	for ref, e := range entries {
		if twin := x.entries[ref]; twin != nil {
			e.damage = volume.Errorf(volume.ErrDamaged, "%s has a record in both pool %s and pool %s: remove the wrong one",
				ref, twin.pool.name, p.name)
		}
		x.putLocked(ref, e)
	}
	x.announceLocked(p)
	p.overrunDue.send()
	return nil
}

func (x *index) dropEntriesLocked(p *pool) {
	x.announceLocked(p)
	for ref, e := range x.entries {
		if e.pool == p {
			x.removeLocked(ref)
		}
	}
}

// announceLocked tells the watcher of a pool and all that is in it.
func (x *index) announceLocked(p *pool) {
	x.watcher.Room()
	for ref, e := range x.entries {
		if e.pool == p {
			x.watcher.Item(ref)
		}
	}
}

// setPools keeps each pool whose name and path stay, retires the others, and returns those that are new.
func (x *index) setPools(configured, removed []volume.PoolConfig, mounter *mount.Mounter) (added []*pool) {
	x.mu.Lock()
	defer x.mu.Unlock()

	var next []*pool
	for i, config := range slices.Concat(configured, removed) {
		p := x.poolLocked(config)
		if p == nil {
			if x.sites[config.Path] == nil {
				x.sites[config.Path] = &site{}
			}
			p = newPool(config, x.sites[config.Path], mounter)
			added = append(added, p)
		}
		p.config = config
		p.removal.set(i >= len(configured))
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

func (x *index) poolLocked(config volume.PoolConfig) *pool {
	for _, p := range x.pools {
		if p.name == config.Name && p.path == config.Path && !p.isRetired() {
			return p
		}
	}
	return nil
}

func (x *index) retireLocked(p *pool) {
	if p.isRetired() {
		return
	}
	close(p.retired)
	p.offline = errRetired
	x.dropEntriesLocked(p)
}
