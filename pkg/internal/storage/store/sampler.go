package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	// Walks share this many entries a second, so that they never compete with the databases.
	walkRate  = 20_000
	walkBatch = 200
)

// sampler measures a pool's items that may have changed, and notices missing data and ended pods.
type sampler struct {
	store *Store
	pool  *pool.Pool
}

func (m *sampler) run(ctx context.Context) time.Duration {
	due, idle := m.store.index.DueSamples(m.pool)
	if len(due)+len(idle) == 0 || m.store.keeper.Check(m.pool, keeper.ToRead, keeper.Fully) != nil {
		return index.SampleInterval
	}

	pace, pause := m.throttle(ctx), index.SampleInterval
	for _, d := range due {
		failure := m.upkeep(d, pace)
		if pace() != nil {
			return firstRetry
		}
		if m.store.index.NoteUpkeep(d.Item, failure) {
			m.store.options.Log.Warn("Cannot "+failure.Work+"; will try again", "pool", m.pool.Name, "err", failure.Err)
			pause = firstRetry
		}
	}

	for _, i := range idle {
		if pace() == nil && m.store.keeper.NoteData(i) == nil {
			m.store.index.NoteIdle(i)
		}
	}
	return pause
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
		if m.pool.Monitor.SeemsFrozen() {
			return stall.ErrFrozen
		}
		return cmp.Or(ctx.Err(), m.pool.CheckCurrent())
	}
}

// upkeep returns the first of its steps that failed, or nil.
func (m *sampler) upkeep(d index.DueItem, pace tree.Pace) (failure *index.Failure) {
	i := d.Item
	note := func(work string, err error) {
		// These are told of on the volume or the pool themselves.
		toldElsewhere := errors.Is(err, volume.ErrDataLost) || errors.Is(err, volume.ErrOffline) || errors.Is(err, volume.ErrNotFound)
		if err != nil && !toldElsewhere && failure == nil {
			failure = &index.Failure{Work: work + " " + i.Ref.String(), Err: err, Fix: fixFor(err, i.Dir())}
		}
	}

	usage, err := m.sample(d, pace)
	note("measure", err)
	if err == nil && i.IsFile() && !i.Ref.Snapshot && usage.Bytes < i.Length() {
		note("allocate the image of", m.refill(i.Ref))
	}
	note("tidy up after the ended pods of", m.store.forgetEndedPods(i.Ref))
	return failure
}

func (m *sampler) sample(d index.DueItem, pace tree.Pace) (usage tree.Usage, err error) {
	i := d.Item
	usage, next := m.store.index.BeginSample(d)
	if err := m.store.keeper.NoteData(i); err != nil || d.Resting {
		return usage, err
	}

	// A quota or an image is measured in one step, and so needs no rest.
	usage, err = i.Backend().Measure(i.Data(), func() error {
		next.Entries++
		return pace()
	})
	if err != nil {
		return tree.Usage{}, err
	}
	m.store.index.EndSample(i, usage, next)
	m.sampleInside(i)
	return usage, nil
}

// sampleInside reads a volume's own filesystem while a pod has it mounted. The pod may end meanwhile, so it cannot fail.
func (m *sampler) sampleInside(i pool.Item) {
	if !i.IsFile() || i.IsDevice() {
		return
	}
	if live, _ := i.Live(); len(live) > 0 {
		_, _ = m.store.statsAt(i, live[0].Target)
	}
}

// refill allocates again what a discard, such as the host's fstrim, has punched out of an image.
func (m *sampler) refill(ref Ref) error {
	unlock, free := m.store.keeper.TryLock(ref)
	if !free {
		return nil
	}
	defer unlock()

	i, err := m.store.keeper.FindData(ref, keeper.ToWrite)
	if err != nil {
		return err
	}
	return m.store.allocate(i)
}
