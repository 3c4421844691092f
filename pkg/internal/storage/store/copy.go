package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// lockAll takes several items' locks, in the one order that all goroutines keep.
func (s *Store) lockAll(ctx context.Context, refs []Ref) (unlock func(), err error) {
	refs = slices.Clone(refs)
	slices.SortFunc(refs, func(a, b Ref) int { return cmp.Compare(a.String(), b.String()) })

	var unlocks []func()
	unlockAll := func() {
		for _, unlock := range unlocks {
			unlock()
		}
	}
	for _, ref := range slices.Compact(refs) {
		unlock, err := s.locks.Lock(ctx, ref)
		if err != nil {
			unlockAll()
			return nil, err
		}
		unlocks = append(unlocks, unlock)
	}
	return unlockAll, nil
}

// startCopy runs work in the background as the one job of all its targets. It keeps the sources from being deleted meanwhile.
func (s *Store) startCopy(targets []Ref, sources []item, work func(context.Context, *job) error) error {
	ctx, cancel := context.WithCancel(s.background)
	j := &job{cancel: cancel, done: make(chan struct{})}
	s.jobs.add(targets, j)
	tell := func() {
		for _, ref := range targets {
			s.index.tellItem(ref)
		}
	}

	s.workers.Go(func() {
		defer cancel()
		err := s.whileReading(ctx, sources, func() error { return work(ctx, j) })
		for _, ref := range targets {
			s.index.release(ref)
		}
		s.jobs.finish(targets, j, err)
		tell()
	})
	s.workers.Go(func() {
		for {
			select {
			case <-j.done:
				return
			case <-time.After(progressInterval):
				tell()
			}
		}
	})
	return errCopying(targets[0])
}

func (s *Store) whileReading(ctx context.Context, sources []item, work func() error) error {
	for _, source := range sources {
		if err := s.beginReading(ctx, source); err != nil {
			return err
		}
		defer s.index.tellItem(source.ref)
		defer s.jobs.countCopies(source.ref, -1)
	}
	return work()
}

func (s *Store) beginReading(ctx context.Context, source item) error {
	// Under the source's lock, a deletion has either finished or will see the reading.
	unlock, err := s.locks.Lock(ctx, source.ref)
	if err != nil {
		return err
	}
	defer unlock()

	now, found := s.index.lookUp(source.ref)
	if !found || now.Incarnation != source.Incarnation {
		return cmp.Or(source.pool.checkCurrent(), volume.Errorf(volume.ErrNotFound, "the source, %s, has been deleted", source.ref))
	}
	if now.isCommitted() {
		return now.checkNotHeld()
	}
	// The pods are down by now, and the move would have to wait for the copy.
	if err := s.checkNotLeaving(source); err != nil {
		return err
	}
	s.jobs.countCopies(source.ref, +1)
	return nil
}

func (s *Store) newCopy(j *job, sources []item, targets []backend.Data) copies.Copy {
	refs := make([]Ref, len(sources))
	for i, source := range sources {
		refs[i] = source.ref
	}
	var watcher Watcher
	s.index.locked(func() { watcher = s.index.watcher })
	return copies.Copy{
		Patience: watcher.Patience,
		Lock:     func(ctx context.Context) ([]copies.Source, func(), error) { return s.lockSources(ctx, refs) },
		Targets:  targets,
		Pauser:   s.pauser,
		Copied:   &j.copied,
	}
}

func (s *Store) lockSources(ctx context.Context, refs []Ref) (sources []copies.Source, unlock func(), err error) {
	unlock, err = s.lockAll(ctx, refs)
	if err != nil {
		return nil, nil, err
	}

	for _, ref := range refs {
		source, err := s.lookAtSource(ref)
		if err != nil {
			unlock()
			return nil, nil, err
		}
		sources = append(sources, source)
	}
	return sources, unlock, nil
}

func (s *Store) lookAtSource(ref Ref) (copies.Source, error) {
	// Mending or freezing a source writes in its pool.
	i, err := s.findData(ref, toWrite)
	if err != nil {
		return copies.Source{}, err
	}
	live, err := i.live()
	if err != nil {
		return copies.Source{}, err
	}

	writes := s.jobs.readingOf(ref).writes
	disturbed := func() bool { return s.jobs.readingOf(ref).writes != writes }
	return copies.Source{Data: i.data(), Ref: ref, Kind: i.backend(), Live: live, Disturbed: disturbed}, nil
}

func sourceRef(spec volume.Spec) Ref {
	if spec.Source.Snapshot != "" {
		return Ref{ID: spec.Source.Snapshot, Snapshot: true}
	}
	return Ref{ID: spec.Source.Volume}
}

// findSource returns what a new volume is to be filled from, or nil.
func (s *Store) findSource(spec volume.Spec) (*item, error) {
	ref := sourceRef(spec)
	if ref.ID == "" {
		return nil, nil
	}

	source, err := s.findData(ref, toRead)
	switch {
	case err != nil && s.jobs.get(ref) != nil:
		return nil, volume.Errorf(volume.ErrOffline, "the source, %s, is not ready yet", ref)
	case err != nil:
		return nil, err
	}
	return &source, source.checkCanFill(spec)
}

func (i item) checkCanFill(spec volume.Spec) error {
	switch {
	case spec.Block != i.isDevice():
		return volume.Errorf(volume.ErrInvalid, "the source, %s, has volume mode %s, but %s is asked: ask for the same",
			i.ref, volume.ModeName(i.isDevice()), volume.ModeName(spec.Block))
	case !spec.Holds(i.Size):
		return volume.Errorf(volume.ErrOutOfRange, "the source, %s, has size %s, but %s is asked: ask for at least as much",
			i.ref, volume.FormatSize(i.Size), volume.FormatSize(spec.Size))
	}
	return nil
}

// restore makes a volume from its source.
func (s *Store) restore(ctx context.Context, j *job, p *plan) error {
	source, kind := *p.source, s.backendFor(p)
	j.total.Store(s.index.infoOf(source).Used)

	// Nothing need hold a directory to its size, so it may hold more than a volume of that size can take.
	if _, limited := kind.(backend.Limited); limited && kinds.IsPlain(source.Record) {
		holds, err := source.backend().Measure(source.data(), ctx.Err)
		if err != nil {
			return cmp.Or(s.checkStillThere(source), err)
		}
		if err := copies.CheckFits(source.ref, holds, kind, p.item().data()); err != nil {
			return err
		}
		j.total.Store(holds.Bytes)
	}

	return s.build(p, func(staged backend.Data) error {
		return s.newCopy(j, []item{source}, []backend.Data{staged}).Volume(ctx, source.backend(), kind, p.owner)
	})
}

// checkStillThere catches a source whose pool was moved away during its copy, which skips the files that vanish.
func (s *Store) checkStillThere(source item) error {
	seen, err := lookAt(source.pool.path)
	served := s.index.statusOf(source.pool)
	if err != nil || seen.marker.UUID != served.uuid || seen.filesystem != served.filesystem {
		return volume.Errorf(volume.ErrOffline, "pool %s, which holds the source, left %s during the copy: "+
			"it starts over once the pool is back", source.pool.name, source.pool.path)
	}
	return source.checkData()
}
