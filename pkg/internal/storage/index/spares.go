package index

import (
	"cmp"
	"errors"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Spares returns the following and the fenced replicas. It touches no disk.
func (x *Index) Spares() (infos []Info) {
	x.locked(func() {
		for ref := range x.spares {
			infos = append(infos, x.infoLocked(x.entries[ref]))
		}
	})
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.Path, b.Path) })
	return infos
}

// spareOf prefers a follower, which is the later one where there are both.
func (x *Index) spareOf(served record.Ref) (found *pool.Item) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for ref := range x.spares {
		if ref.Served() == served && (found == nil || !ref.IsFenced()) {
			found = new(x.entries[ref].Item)
		}
	}
	return found
}

// HasSpareOf reports whether this node has a following or fenced replica of an item.
func (x *Index) HasSpareOf(served record.Ref) bool { return x.spareOf(served) != nil }

// ExplainSpare says why data of which there is only a spare copy cannot be used.
func (x *Index) ExplainSpare(served record.Ref) error {
	spare := x.spareOf(served)
	switch {
	case spare == nil:
		return pool.ErrRetired
	case spare.Ref.IsFenced():
		return volume.Errorf(volume.ErrMoved, "%s has moved to node %s, and its copy here is fenced and out of date: "+
			"see localpath doctor", served, cmp.Or(spare.Replica.Peer, "(unknown)"))
	}
	return volume.Errorf(errors.Join(pool.ErrHeld, volume.ErrNotFound), "%s is still on its way from node %s, "+
		"and can be used when it has arrived: see kubectl get localpathmoves", served, spare.Replica.Peer)
}

// Rename changes an entry's role, and keeps what is known of it.
func (x *Index) Rename(from record.Ref, to pool.Item) {
	x.mu.Lock()
	defer x.mu.Unlock()
	next := Entry{Item: to}
	if old := x.entries[from]; old != nil {
		next = *old
	}
	next.Ref, next.Record, next.stale = to.Ref, to.Record, true

	x.removeLocked(from)
	if !to.Pool.IsRetired() {
		x.putLocked(next)
	}
	x.watcher.Item(to.Ref)
	x.watcher.Room()
}
