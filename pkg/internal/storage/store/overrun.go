package store

import (
	"context"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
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

// overrunWatch looks after one pool.
type overrunWatch struct {
	store *Store
	pool  *pool.Pool
	// measuredAt is the most that the disk has had available since its volumes were last measured.
	measuredAt int64
	// held has, for each stop that is being held, the pods that it has been given.
	held map[string][]string
}

func (w *overrunWatch) run(ctx context.Context) time.Duration {
	watched, stops := w.store.index.WatchedIn(w.pool), w.store.pauser.Stops()
	if len(watched)+len(stops) == 0 {
		return index.SampleInterval
	}
	room, isKnown := w.headroom()
	if !isKnown {
		return longestWatch
	}

	// Measuring takes a walk, so it waits for the disk to have filled by a part of the margin.
	w.measuredAt = max(w.measuredAt, room.Available)
	untilMeasuring := max(room.Spare, room.Available-w.measuredAt+room.Margin/16)
	if untilMeasuring < 0 {
		w.measuredAt = room.Available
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
func (w *overrunWatch) stopOverruns(ctx context.Context, watched []index.WatchedVolume) {
	for _, v := range watched {
		usage, err := tree.Measure(v.Dir(), ctx.Err)
		if err != nil {
			continue // The sampler reports a volume that cannot be measured.
		}
		w.store.index.NoteUsage(v.Item, usage)
		if usage.Bytes <= v.Size || usage.Bytes <= v.Usage.Bytes {
			continue
		}
		// What has just been measured as written is no longer owed.
		if room, _ := w.headroom(); room.Spare >= 0 {
			continue
		}
		w.stop(ctx, v.Item)
	}
}

func writersOf(i pool.Item) (pods []string) {
	for _, publication := range i.Publications {
		if !publication.ReadOnly {
			pods = append(pods, publication.PodUID)
		}
	}
	slices.Sort(pods)
	return pods
}

func (w *overrunWatch) stop(ctx context.Context, i pool.Item) {
	log := w.store.options.Log.With("volume", i.Ref.ID)
	found, err := w.store.pauser.Stop(ctx, string(i.Ref.ID), writersOf(i))
	if err != nil {
		log.Warn("Cannot stop a volume that is taking promised room", "err", err)
	} else if found {
		log.Warn("Stopped the pods of a volume that is over its size and taking promised room")
	}
}

// hold keeps a volume stopped through restarts and new pods, each of which would otherwise take a little more.
func (w *overrunWatch) hold(ctx context.Context, i pool.Item) {
	name := string(i.Ref.ID)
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
	i, found := s.index.LookUp(Ref{ID: volume.ID(name)})
	if found && i.Pool != w.pool {
		return
	}
	isStopped := !s.pauser.HasLapsed(name)
	if found {
		room, _ := w.headroom()
		isCured := s.index.IsWithinSize(i) || room.Spare > room.Margin/4
		isStopped = isStopped && !isCured
		if !isCured && room.Spare < -room.Margin/2 {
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
	if found {
		s.index.NoteStopped(i, isStopped)
	}
}

// headroom is unknown while the pool is offline, or its disk cannot be measured.
func (w *overrunWatch) headroom() (room index.Headroom, isKnown bool) {
	space, err := disk.Statfs(w.pool.Path)
	if err != nil {
		return index.Headroom{}, false
	}
	return w.store.index.HeadroomOf(w.pool, space)
}
