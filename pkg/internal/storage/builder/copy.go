package builder

import (
	"cmp"
	"context"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/archive"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/track"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// StartCopy runs work in the background as the one task of all its targets. It keeps the sources from being deleted meanwhile.
func (b *Builder) StartCopy(targets []record.Ref, sources []pool.Item, work func(context.Context, *Task) error) error {
	ctx, cancel := context.WithCancel(b.Background)
	t := &Task{cancel: cancel, done: make(chan struct{})}
	b.add(targets, t)
	tell := func() {
		for _, ref := range targets {
			b.Index.TellItem(ref)
		}
	}

	b.Workers.Go(func() {
		defer cancel()
		err := b.WhileReading(ctx, sources, func() error { return work(ctx, t) })
		for _, ref := range targets {
			b.Index.Release(ref)
		}
		b.finish(targets, t, err)
		tell()
	})
	b.Workers.Go(func() {
		for {
			select {
			case <-t.done:
				return
			case <-time.After(progressInterval):
				tell()
			}
		}
	})
	return ErrCopying(targets[0])
}

// WhileReading keeps the sources from being deleted, fenced or swapped during work.
func (b *Builder) WhileReading(ctx context.Context, sources []pool.Item, work func() error) error {
	for _, source := range sources {
		if err := b.beginReading(ctx, source); err != nil {
			return err
		}
		defer b.Index.TellItem(source.Ref)
		defer b.countCopies(source.Ref, -1)
	}
	return work()
}

func (b *Builder) beginReading(ctx context.Context, source pool.Item) error {
	// Under the source's lock, a deletion has either finished or will see the reading.
	unlock, err := b.Keeper.Lock(ctx, source.Ref)
	if err != nil {
		return err
	}
	defer unlock()

	now, found := b.Index.LookUp(source.Ref)
	if !found || now.Incarnation != source.Incarnation {
		return cmp.Or(source.Pool.CheckCurrent(), volume.Errorf(volume.ErrNotFound, "the source, %s, has been deleted", source.Ref))
	}
	if now.Rollback != nil && now.Rollback.IsCommitted() {
		return now.CheckNotHeld()
	}
	// The pods are down by now, and the move would have to wait for the copy.
	if err := b.CheckSource(source); err != nil {
		return err
	}
	b.countCopies(source.Ref, +1)
	return nil
}

// NewCopy returns a copy from items of this node, which counts its progress in the task.
func (b *Builder) NewCopy(t *Task, sources []pool.Item, targets []backend.Data) copies.Copy {
	refs := make([]record.Ref, len(sources))
	for i, source := range sources {
		refs[i] = source.Ref
	}
	return copies.Copy{
		Patience: b.Index.CurrentWatcher().Patience,
		Lock:     func(ctx context.Context) ([]copies.Source, func(), error) { return b.LockSources(ctx, refs) },
		Targets:  targets,
		Pauser:   b.Pauser,
		Copied:   &t.Copied,
		Log:      b.Keeper.Log,
	}
}

// LockSources takes the sources' locks, and looks at them afresh.
func (b *Builder) LockSources(ctx context.Context, refs []record.Ref) (sources []copies.Source, unlock func(), err error) {
	unlock, err = b.Keeper.Lock(ctx, refs...)
	if err != nil {
		return nil, nil, err
	}

	for _, ref := range refs {
		source, err := b.lookAtSource(ref)
		if err != nil {
			unlock()
			return nil, nil, err
		}
		sources = append(sources, source)
	}
	return sources, unlock, nil
}

func (b *Builder) lookAtSource(ref record.Ref) (copies.Source, error) {
	// Mending or freezing a source writes in its pool.
	i, err := b.Keeper.FindData(ref, keeper.ToWrite)
	if err != nil {
		return copies.Source{}, err
	}
	live, err := i.Live()
	if err != nil {
		return copies.Source{}, err
	}

	writes := b.readingOf(ref).writes
	disturbed := func() bool { return b.readingOf(ref).writes != writes }
	watch := func() changes.Source { return b.Watch(i.Pool, i.Dir()) }
	return copies.Source{Data: i.Data(), Ref: ref, Kind: i.Backend(), Live: live, Disturbed: disturbed, Watch: watch}, nil
}

// Watch returns the source of the changes below a directory in a pool.
func (b *Builder) Watch(p *pool.Pool, dir string) changes.Source {
	return b.Tracker.Watch(dir, track.Pool{Path: p.Path, Scratch: func() (string, func()) { return b.scratchIn(p) }})
}

// scratchIn returns a new path in staging, which no sweep removes until it is released.
func (b *Builder) scratchIn(p *pool.Pool) (path string, release func()) {
	name := record.NewIncarnation()
	return p.Join(record.StagingDir, name), b.Index.HoldScratch(name)
}

// CopyOfArchive is NewCopy for a source that is an archive.
func (b *Builder) CopyOfArchive(ctx context.Context, t *Task, from *archive.Archive, source pool.Item, staged backend.Data) copies.Copy {
	t.Total.Store(from.Bytes)
	fill := func(dir string) (*record.Record, error) {
		staged.Atomic, staged.Torn, staged.Instant = from.Torn == "", from.Torn, from.Instant
		return source.Record, from.Fetch(ctx, staged.Mounter, dir, t.Copied.Store)
	}
	return copies.Copy{Targets: []backend.Data{staged}, Afar: &copies.Afar{Ref: source.Ref, Holds: from.Holds(), Fill: fill}}
}
