// Package index is all that a node knows in memory of its pools and their items: health, room, reservations, samples
// and an admin's orders. One lock guards it, which no other package can take. It never touches a disk.
package index

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Index may be used concurrently. Its methods whose names end in Locked need mu held, and the others take it.
type Index struct {
	kubeletDisk string
	inlineLimit int64

	// mu guards what follows, and every entry, reservation and poolState.
	mu    sync.Mutex
	pools []*pool.Pool
	// states has the retired pools too, since calls may still be at work on them.
	states       map[*pool.Pool]*poolState
	locations    map[string]*pool.Location
	entries      map[record.Ref]*Entry
	reservations map[record.Ref]*Reservation
	// spares are the keys of those entries that are spare copies.
	spares      map[record.Ref]struct{}
	inlineBytes int64
	// scratches are the names in staging directories that senders use.
	scratches map[string]bool
	allClosed bool
	closed    []string
	watcher   Watcher
}

// Entry is a volume or snapshot in the index.
type Entry struct {
	pool.Item

	Usage tree.Usage
	// inside is what the volume's own filesystem, if it has one, held when it was last seen mounted.
	inside  int64
	Sampled time.Time
	walked  Walk
	// stale means that usage must be measured again, and asked that someone would like it to be.
	stale, asked bool
	// missing is set while the data is not where the record says.
	missing error
	// Enforced reports whether the volume was held to its size when last looked at.
	Enforced bool
	// stopped is set while the volume's pods are frozen, because it has outgrown its size on a disk that is short of room.
	stopped bool
}

// New returns an index with no pools. The inline limit is the most that inline volumes may hold together.
func New(kubeletDisk string, inlineLimit int64) *Index {
	return &Index{
		kubeletDisk: kubeletDisk, inlineLimit: inlineLimit,
		states: map[*pool.Pool]*poolState{}, locations: map[string]*pool.Location{}, entries: map[record.Ref]*Entry{},
		reservations: map[record.Ref]*Reservation{}, spares: map[record.Ref]struct{}{}, scratches: map[string]bool{},
		watcher: Watcher{Item: func(record.Ref) {}, Room: func() {}},
	}
}

// locked runs a short change in memory.
func (x *Index) locked(change func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	change()
}

// TellRoom tells the watcher that a pool's room may have changed.
func (x *Index) TellRoom() { x.locked(func() { x.watcher.Room() }) }

// TellItem tells the watcher that an item may have changed.
func (x *Index) TellItem(ref record.Ref) { x.locked(func() { x.watcher.Item(ref) }) }

// LookUp finds an item whether or not its pool is online.
func (x *Index) LookUp(ref record.Ref) (pool.Item, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()

	e := x.entries[ref]
	if e == nil {
		return pool.Item{}, false
	}
	return e.Item, true
}

// usagesIn returns what each item in a pool took when it was last measured. It leaves out the spare copies.
func (x *Index) usagesIn(p *pool.Pool) map[record.Ref]tree.Usage {
	x.mu.Lock()
	defer x.mu.Unlock()

	usages := map[record.Ref]tree.Usage{}
	for ref, e := range x.entries {
		if e.Pool == p && !ref.IsSpare() {
			usages[ref] = e.Usage
		}
	}
	return usages
}

// countLocked adds an entry to its pool's sums, or with sign -1 takes it out.
// A fenced copy will not grow, so it counts only as what it takes of the disk.
func (x *Index) countLocked(e *Entry, sign int64) {
	if e.Ref.IsFenced() {
		return
	}
	ps := x.states[e.Pool]
	delete(ps.unenforced, e.Ref)
	if sign > 0 && e.needsWatching() {
		ps.unenforced[e.Ref] = struct{}{}
	}
	ps.promised += sign * e.Footprint
	ps.used += sign * min(max(e.Usage.Bytes-e.Shared, 0), e.Footprint)
	if e.Inline {
		x.inlineBytes += sign * e.Size
	}
}

func (x *Index) putLocked(e Entry) {
	x.removeLocked(e.Ref)
	x.entries[e.Ref] = &e
	x.countLocked(&e, +1)
	if !e.Ref.IsFenced() {
		x.states[e.Pool].directories.add(e.Path, e.Ref)
	}
	if e.Ref.IsSpare() {
		x.spares[e.Ref] = struct{}{}
	}
}

func (x *Index) removeLocked(ref record.Ref) {
	old := x.entries[ref]
	if old == nil {
		return
	}
	x.countLocked(old, -1)
	if !ref.IsFenced() {
		x.states[old.Pool].directories.remove(old.Path)
	}
	delete(x.spares, ref)
	delete(x.states[old.Pool].failing, ref)
	delete(x.entries, ref)
}

// Enter turns a reservation into an entry. If the pool has just been retired, its heir reads the record.
func (x *Index) Enter(e Entry) {
	x.mu.Lock()
	defer x.mu.Unlock()

	delete(x.reservations, e.Ref)
	if !e.Pool.IsRetired() {
		x.putLocked(e)
	}
	x.watcher.Room()
}

// Remove drops an item's entry.
func (x *Index) Remove(ref record.Ref) {
	x.mu.Lock()
	defer x.mu.Unlock()

	x.removeLocked(ref)
	x.watcher.Room()
}

// edit changes an entry, if it still is of the same data, and keeps the sums right.
func (x *Index) edit(i pool.Item, change func(*Entry)) {
	x.locked(func() { x.editLocked(i, change) })
}

func (x *Index) editLocked(i pool.Item, change func(*Entry)) {
	e := x.entries[i.Ref]
	if e == nil || e.Incarnation != i.Incarnation {
		return
	}
	x.countLocked(e, -1)
	change(e)
	x.countLocked(e, +1)
}

// Adopt takes a changed record into the item and the index.
func (x *Index) Adopt(i *pool.Item, next *record.Record) {
	i.Record = next
	x.edit(*i, func(e *Entry) { e.Record = next })
}

// Watcher is told of changes. Item and Room must not block or call the store.
type Watcher struct {
	// Item is called when a volume or snapshot, or its health, may have changed.
	Item func(record.Ref)
	// Room is called when a pool's room or health may have changed.
	Room func()
	// Expected, if set, returns what others know to lie in a pool, with the bytes that each last held, or 0.
	Expected func(ctx context.Context, poolUUID string) (map[record.Ref]int64, error)
	// Patience, if set, returns the longest pause that these pods come through unharmed.
	Patience func(ctx context.Context, podUIDs []string) copies.Patience
}

// Watch sets the one watcher.
func (x *Index) Watch(watcher Watcher) {
	x.locked(func() { x.watcher = watcher })
}

// CurrentWatcher returns what Watch was last given.
func (x *Index) CurrentWatcher() (watcher Watcher) {
	x.locked(func() { watcher = x.watcher })
	return watcher
}

// CheckGroup refuses a group whose namesake is of other volumes.
func (x *Index) CheckGroup(group record.Group) error {
	if group.ID == "" {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()

	for _, e := range x.entries {
		other := e.Group
		if other.ID == group.ID && !slices.Equal(other.Sources, group.Sources) {
			return volume.Errorf(volume.ErrExists, "group %s exists and is of volumes %v, but %v are asked: use another name",
				group.ID, other.Sources, group.Sources)
		}
	}
	return nil
}
