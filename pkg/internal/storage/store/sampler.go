package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	sampleInterval = time.Minute
	// Walks share this many entries a second, so that they never compete with the databases.
	walkRate  = 20_000
	walkBatch = 200
)

// sampler measures a pool's items that may have changed, and notices missing data and ended pods.
type sampler struct {
	store *Store
	pool  *pool
}

func (m *sampler) run(ctx context.Context) time.Duration {
	due, idle := m.store.index.dueSamples(m.pool)
	if len(due)+len(idle) == 0 || m.store.keeper.check(m.pool, toRead, fully) != nil {
		return sampleInterval
	}

	pace, pause := m.throttle(ctx), sampleInterval
	for _, d := range due {
		failure := m.upkeep(d, pace)
		if pace() != nil {
			return firstRetry
		}
		if m.store.index.noteUpkeep(d.item, failure) {
			m.store.options.Log.Warn("Cannot "+failure.Work+"; will try again", "pool", m.pool.name, "err", failure.Err)
			pause = firstRetry
		}
	}

	for _, i := range idle {
		if pace() == nil && m.store.noteData(i) == nil {
			m.store.index.edit(i, func(e *entry) { e.sampled = time.Now() })
		}
	}
	return pause
}

// dueItem is an item that needs its upkeep.
type dueItem struct {
	item

	// resting leaves the measuring out of it.
	resting bool
}

func (e *entry) isInUse() bool {
	return e.damage == nil && (len(e.record.Publications) > 0 || e.record.Inline)
}

// dueSamples returns the items to keep up, and those of which it is enough to see that they are there.
func (x *index) dueSamples(p *pool) (due []dueItem, idle []item) {
	x.mu.Lock()
	defer x.mu.Unlock()

	now, weights := time.Now(), 0.0
	for _, e := range x.entries {
		if e.isInUse() {
			weights += e.walked.weight()
		}
	}

	for ref, e := range x.entries {
		if e.pool != p || e.damage != nil || ref.IsSpare() {
			continue
		}

		old := now.Sub(e.sampled) >= sampleInterval
		resting := !e.stale && !e.walked.mayRepeat(now, weights, p.space.Stat)
		_, failing := p.failing[ref]
		switch {
		case e.stale || e.asked || e.sampled.IsZero() || (old && (e.isInUse() || failing)):
			due = append(due, dueItem{item: e.item(ref), resting: resting && !failing})
		case old:
			idle = append(idle, e.item(ref))
		}
	}
	return due, idle
}

// noteUpkeep takes the outcome of an item's upkeep, and reports whether that is the first failure of a streak.
func (x *index) noteUpkeep(i item, failure *Failure) (first bool) {
	x.edit(i, func(e *entry) {
		before, wasFailing := e.pool.failing[i.ref]
		if failure == nil {
			delete(e.pool.failing, i.ref)
		} else {
			e.pool.failing[i.ref] = before.extended(*failure)
			first = !wasFailing
			e.stale = e.stale || first
		}
		if wasFailing {
			x.watcher.Room()
		}
	})
	return first
}

// throttle also ends the work when the pool should be left alone.
func (m *sampler) throttle(ctx context.Context) tree.Pace {
	count := 0
	return func() error {
		count++
		if count%walkBatch == 0 {
			if err := m.store.walks.Wait(ctx); err != nil {
				return err
			}
		}
		if m.pool.monitor.SeemsFrozen() {
			return stall.ErrFrozen
		}
		return cmp.Or(ctx.Err(), m.pool.checkCurrent())
	}
}

// upkeep returns the first of its steps that failed, or nil.
func (m *sampler) upkeep(d dueItem, pace tree.Pace) (failure *Failure) {
	i := d.item
	note := func(work string, err error) {
		// These are told of on the volume or the pool themselves.
		toldElsewhere := errors.Is(err, volume.ErrDataLost) || errors.Is(err, volume.ErrOffline) || errors.Is(err, volume.ErrNotFound)
		if err != nil && !toldElsewhere && failure == nil {
			failure = &Failure{Work: work + " " + i.ref.String(), Err: err, Fix: fixFor(err, i.dir())}
		}
	}

	usage, err := m.sample(d, pace)
	note("measure", err)
	if err == nil && i.isFile() && !i.ref.Snapshot && usage.Bytes < i.Length() {
		note("allocate the image of", m.refill(i.ref))
	}
	note("tidy up after the ended pods of", m.store.forgetEndedPods(i.ref))
	return failure
}

func (m *sampler) sample(d dueItem, pace tree.Pace) (usage tree.Usage, err error) {
	x, i := m.store.index, d.item
	var next walk
	x.edit(i, func(e *entry) {
		e.stale, e.asked, e.sampled = e.stale && d.resting, false, time.Now()
		usage, next.diskUsed = e.usage, e.pool.space.Used
	})
	if err := m.store.noteData(i); err != nil || d.resting {
		return usage, err
	}

	// A quota or an image is measured in one step, and so needs no rest.
	usage, err = i.backend().Measure(i.data(), func() error {
		next.entries++
		return pace()
	})
	if err != nil {
		return tree.Usage{}, err
	}
	next.ended = time.Now()

	x.edit(i, func(e *entry) {
		if e.usage != usage {
			x.watcher.Item(i.ref)
			x.watcher.Room()
		}
		e.usage, e.sampled, e.walked = usage, next.ended, next
	})

	m.sampleInside(i)
	return usage, nil
}

// sampleInside reads a volume's own filesystem while a pod has it mounted. The pod may end meanwhile, so it cannot fail.
func (m *sampler) sampleInside(i item) {
	filesystem, ok := i.backend().(backend.Filesystem)
	if !ok || !i.isFile() {
		return
	}
	live, _ := i.live()
	if len(live) == 0 {
		return
	}

	stat, err := filesystem.Stats(i.data(), live[0].Target, func() tree.Usage { return m.store.index.lastSample(i) })
	if err == nil {
		m.store.index.noteInside(i, stat.Used)
	}
}

// refill allocates again what a discard, such as the host's fstrim, has punched out of an image.
func (m *sampler) refill(ref Ref) error {
	unlock, free := m.store.locks.TryLock(ref)
	if !free {
		return nil
	}
	defer unlock()

	i, err := m.store.findData(ref, toWrite)
	if err != nil {
		return err
	}
	return m.store.allocate(i)
}
