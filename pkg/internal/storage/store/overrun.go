package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Without a quota, nothing holds a directory to its size. It may outgrow that for as long as its disk has room to spare.
// Before it takes room that is promised to others, its pods are frozen, which loses nothing that they have written.

const (
	// fastestWriter, in bytes a second, decides how soon the disk must be looked at again.
	fastestWriter = 4 * volume.GiB
	shortestWatch = 5 * time.Millisecond
	longestWatch  = 5 * time.Second
	// stoppedWatch is how soon a cure is noticed.
	stoppedWatch = time.Second
)

// headroom is a disk's room, as far as volumes that are over their size may take it.
type headroom struct {
	available int64
	// spare is what is available beyond all promises and the margin. It is negative once the margin is being taken.
	spare int64
	// margin gives a writer time to be found and frozen.
	margin int64
}

func headroomOf(space disk.Stat, unwritten int64, overcommit float64, reserve int64) headroom {
	margin := max(reserve, min(volume.GiB, space.Total/8))
	owed := int64(float64(unwritten) / max(overcommit, 1))
	return headroom{available: space.Available, spare: space.Available - owed - margin, margin: margin}
}

// overrunWatch looks after one pool.
type overrunWatch struct {
	store *Store
	pool  *pool
	// measuredAt is the most that the disk has had available since its volumes were last measured.
	measuredAt int64
	// held has, for each stop that is being held, the pods that it has been given.
	held map[string][]string
}

func (w *overrunWatch) run(ctx context.Context) time.Duration {
	watched, stops := w.store.index.watchedIn(w.pool), w.store.pauser.Stops()
	if len(watched)+len(stops) == 0 {
		return sampleInterval
	}
	room, isKnown := w.headroom()
	if !isKnown {
		return longestWatch
	}

	// Measuring takes a walk, so it waits for the disk to have filled by a part of the margin.
	w.measuredAt = max(w.measuredAt, room.available)
	untilMeasuring := max(room.spare, room.available-w.measuredAt+room.margin/16)
	if untilMeasuring < 0 {
		w.measuredAt = room.available
		w.stopOverruns(ctx, watched)
	}
	rest := time.Duration(float64(untilMeasuring) / float64(fastestWriter) * float64(time.Second))
	rest = min(max(rest, shortestWatch), longestWatch)

	for _, name := range w.store.pauser.Stops() {
		w.reviewStop(ctx, name)
		rest = min(rest, stoppedWatch)
	}
	return rest
}

// stopOverruns stops the volumes that are over their size and still growing. So a pod that only reads or removes runs on.
func (w *overrunWatch) stopOverruns(ctx context.Context, watched []watchedVolume) {
	for _, v := range watched {
		usage, err := tree.Measure(v.dir(), ctx.Err)
		if err != nil {
			continue // The sampler reports a volume that cannot be measured.
		}
		w.store.index.edit(v.item, func(e *entry) { e.usage = usage })
		if usage.Bytes <= v.Size || usage.Bytes <= v.usage.Bytes {
			continue
		}
		// What has just been measured as written is no longer owed.
		if room, _ := w.headroom(); room.spare >= 0 {
			continue
		}
		w.stop(ctx, v.item)
	}
}

func writersOf(i item) (pods []string) {
	for _, publication := range i.Publications {
		if !publication.ReadOnly {
			pods = append(pods, publication.PodUID)
		}
	}
	slices.Sort(pods)
	return pods
}

func (w *overrunWatch) stop(ctx context.Context, i item) {
	log := w.store.options.Log.With("volume", i.ref.ID)
	found, err := w.store.pauser.Stop(ctx, string(i.ref.ID), writersOf(i))
	if err != nil {
		log.Warn("Cannot stop a volume that is taking promised room", "err", err)
	} else if found {
		log.Warn("Stopped the pods of a volume that is over its size and taking promised room")
	}
}

// hold keeps a volume stopped through restarts and new pods, each of which would otherwise take a little more.
func (w *overrunWatch) hold(ctx context.Context, i item) {
	name := string(i.ref.ID)
	if pods := writersOf(i); !slices.Equal(pods, w.held[name]) {
		w.held[name] = pods
		w.stop(ctx, i)
	}
	if err := w.store.pauser.LetDie(ctx, name); err != nil {
		w.store.options.Log.Warn("Cannot let a stopped volume's processes end", "volume", name, "err", err)
	}
}

// reviewStop ends a stop that is no longer needed. Its volume may be of another pool, or gone.
func (w *overrunWatch) reviewStop(ctx context.Context, name string) {
	s := w.store
	i, found := s.index.lookUp(Ref{ID: volume.ID(name)})
	if found && i.pool != w.pool {
		return
	}
	isStopped := !s.pauser.HasLapsed(name)
	if found {
		room, _ := w.headroom()
		isCured := s.index.isWithinSize(i) || room.spare > room.margin/4
		isStopped = isStopped && !isCured
		if !isCured && room.spare < -room.margin/2 {
			isStopped = true
			w.hold(ctx, i)
		}
	}
	if !isStopped {
		delete(w.held, name)
		if err := s.pauser.Resume(ctx, name); err != nil {
			s.options.Log.Warn("Cannot let a volume's pods go on; will try again", "volume", name, "err", err)
			return
		}
		s.options.Log.Info("A volume's pods are no longer stopped", "volume", name)
	}
	if !found {
		return
	}
	s.index.edit(i, func(e *entry) {
		if e.stopped != isStopped {
			e.stopped = isStopped
			s.index.watcher.Item(i.ref)
		}
	})
}

// watchedVolume is one in use that has a size to keep to, and nothing that holds it to that.
type watchedVolume struct {
	item

	usage tree.Usage
}

// watchedIn returns first the volumes that take least time to measure.
func (x *index) watchedIn(p *pool) (watched []watchedVolume) {
	x.locked(func() {
		if p.problem() != nil {
			return
		}
		for ref := range p.unenforced {
			e := x.entries[ref]
			watched = append(watched, watchedVolume{item: e.item(ref), usage: e.usage})
		}
	})
	slices.SortFunc(watched, func(a, b watchedVolume) int { return cmp.Compare(a.usage.Inodes, b.usage.Inodes) })
	return watched
}

func (e *entry) needsWatching() bool {
	return e.isInUse() && kinds.IsPlain(e.record) && e.record.Footprint > 0 && !e.enforced
}

// headroom is unknown while the pool is offline, as its promises are then not counted.
func (w *overrunWatch) headroom() (room headroom, isKnown bool) {
	x, p := w.store.index, w.pool
	space, err := disk.Statfs(p.path)
	x.locked(func() {
		if isKnown = err == nil && p.offline == nil; isKnown {
			promised, used := x.promisedOnLocked(p.disk)
			reserve := reserveOf(p.config, p.disk == x.kubeletDisk).Of(space.Total)
			room = headroomOf(space, promised-used, p.config.Overcommit, reserve)
		}
	})
	return room, isKnown
}

// isWithinSize is false of a volume that has not been measured since the driver started.
func (x *index) isWithinSize(i item) (within bool) {
	x.edit(i, func(e *entry) { within = e.usage.Inodes > 0 && e.usage.Bytes <= e.record.Size })
	return within
}
