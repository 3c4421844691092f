package index

import (
	"cmp"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Headroom is a disk's room, as far as volumes that are over their size may take it.
type Headroom struct {
	Available int64
	// Spare is what is available beyond all promises and the margin. It is negative once the margin is being taken.
	Spare int64
	// Margin gives a writer time to be found and frozen.
	Margin int64
}

// WatchedVolume is one in use that has a size to keep to, and nothing that holds it to that.
type WatchedVolume struct {
	pool.Item

	Usage tree.Usage
}

// WatchedIn returns first the volumes that take least time to measure.
func (x *Index) WatchedIn(p *pool.Pool) (watched []WatchedVolume) {
	x.locked(func() {
		if x.states[p].problem() != nil {
			return
		}
		for ref := range x.states[p].unenforced {
			e := x.entries[ref]
			watched = append(watched, WatchedVolume{Item: e.Item, Usage: e.Usage})
		}
	})
	slices.SortFunc(watched, func(a, b WatchedVolume) int { return cmp.Compare(a.Usage.Inodes, b.Usage.Inodes) })
	return watched
}

func (e *Entry) needsWatching() bool {
	return e.isInUse() && kinds.IsPlain(e.Record) && e.Footprint > 0 && !e.Enforced
}

// IsWithinSize is false of a volume that has not been measured since the driver started.
func (x *Index) IsWithinSize(i pool.Item) (within bool) {
	x.edit(i, func(e *Entry) { within = e.Usage.Inodes > 0 && e.Usage.Bytes <= e.Size })
	return within
}

// HeadroomOf is unknown while the pool is offline, as its promises are then not counted.
func (x *Index) HeadroomOf(p *pool.Pool, space disk.Stat) (room Headroom, isKnown bool) {
	x.mu.Lock()
	defer x.mu.Unlock()

	ps := x.states[p]
	if ps.Offline != nil {
		return Headroom{}, false
	}
	promised, used := x.promisedOnLocked(ps.Disk)
	owed := int64(float64(promised-used) / max(ps.Config.Overcommit, 1))
	reserve := reserveOf(ps.Config, ps.Disk == x.kubeletDisk).Of(space.Total)
	margin := max(reserve, min(volume.GiB, space.Total/8))
	return Headroom{Available: space.Available, Spare: space.Available - owed - margin, Margin: margin}, true
}

// NoteStopped takes in whether a volume's pods are frozen.
func (x *Index) NoteStopped(i pool.Item, isStopped bool) {
	x.edit(i, func(e *Entry) {
		if e.stopped != isStopped {
			e.stopped = isStopped
			x.watcher.Item(i.Ref)
		}
	})
}
