package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/localpath-csi/localpath/pkg/internal/storage/archive"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Create makes a volume, or returns the one that an earlier call made. It is refused unless the companions,
// the other new volumes of the same pod, fit too; their room is then held for their own calls.
// A volume with a source is copied in the background, and the error is ErrBusy until it is whole.
func (s *Store) Create(ctx context.Context, spec volume.Spec, companions ...volume.Spec) (Info, error) {
	return s.CreateFrom(ctx, nil, spec, companions...)
}

// CreateFrom is Create for a volume that is filled from an archive, unless that is nil.
func (s *Store) CreateFrom(ctx context.Context, from *archive.Archive, spec volume.Spec, companions ...volume.Spec) (Info, error) {
	unlock, err := s.keeper.Lock(ctx, Ref{ID: spec.ID()})
	if err != nil {
		return Info{}, err
	}
	defer unlock()

	i, err := s.create(ctx, from, spec, companions)
	if err != nil {
		return Info{}, err
	}
	return s.index.InfoOf(i), nil
}

func (s *Store) create(ctx context.Context, from *archive.Archive, spec volume.Spec, companions []volume.Spec) (pool.Item, error) {
	earlier, err := s.findEarlier(Ref{ID: spec.ID()})
	if err != nil {
		return pool.Item{}, err
	}
	if earlier != nil {
		return *earlier, checkMatches(*earlier, spec)
	}

	if from != nil {
		return pool.Item{}, s.startFetch(from, spec, companions)
	}
	if spec.SourceAfar {
		s.expected.Store(Ref{ID: spec.ID()}, &expectation{spec: spec, companions: companions})
		return pool.Item{}, builder.ErrCopying(Ref{ID: spec.ID()})
	}
	p, err := s.planVolume(spec)
	if err != nil {
		return pool.Item{}, err
	}
	p.Room, err = s.keeper.Reserve(p.Need, s.needsOf(companions), p.Record.Incarnation)
	if err != nil {
		return pool.Item{}, err
	}

	switch {
	case p.Settled:
		err = s.takeOver(p)
	case p.Source != nil:
		err = s.builder.StartCopy([]Ref{p.Ref}, []pool.Item{*p.Source}, func(ctx context.Context, t *builder.Task) error { return s.restore(ctx, t, p) })
	default:
		err = s.builder.Build(p, func(staged backend.Data) error { return s.backendFor(p).Make(ctx, staged, p.Owner) })
	}
	return p.Item(), err
}

func checkMatches(i pool.Item, spec volume.Spec) error {
	mismatch := func(what, has, asked string) error {
		return volume.Errorf(volume.ErrExists, "%s exists with %s %s, but %s is asked: use another name", i.Ref, what, has, asked)
	}

	switch {
	case spec.Undelete != "" && spec.Undelete == i.Undeleted:
		return nil
	case i.Name != spec.Name:
		return mismatch("name", i.Name, spec.Name)
	case i.Size < spec.Size || (spec.MaxSize > 0 && i.Size > spec.MaxSize):
		return mismatch("size", volume.FormatSize(i.Size), volume.FormatSize(spec.Size))
	case !kinds.Matches(i.Record, spec):
		return mismatch("kind", string(i.Kind), string(spec.Kind()))
	case !spec.Allows(i.Pool.Name):
		return mismatch("pool", i.Pool.Name, strings.Join(spec.Pools, " or "))
	case i.Source != spec.Source:
		return mismatch("source", fmt.Sprint(i.Source), fmt.Sprint(spec.Source))
	case i.Inline != spec.Inline:
		return mismatch("inline", strconv.FormatBool(i.Inline), strconv.FormatBool(spec.Inline))
	}
	return nil
}

// restore makes a volume from its source.
func (s *Store) restore(ctx context.Context, t *builder.Task, p *builder.Plan) error {
	source, kind := *p.Source, s.backendFor(p)
	t.Total.Store(s.index.InfoOf(source).Used)

	// Nothing need hold a directory to its size, so it may hold more than a volume of that size can take.
	if _, limited := kind.(backend.Limited); limited && kinds.IsPlain(source.Record) {
		holds, err := source.Backend().Measure(source.Data(), ctx.Err)
		if err != nil {
			return cmp.Or(s.keeper.CheckStillThere(source), err)
		}
		if err := copies.CheckFits(source.Ref, holds, kind, p.Item().Data()); err != nil {
			return err
		}
		t.Total.Store(holds.Bytes)
	}

	return s.builder.Build(p, func(staged backend.Data) error {
		return s.builder.NewCopy(t, []pool.Item{source}, []backend.Data{staged}).Volume(ctx, source.Backend(), kind, p.Owner)
	})
}

// expectation is a request for a volume whose source has yet to arrive.
type expectation struct {
	spec       volume.Spec
	companions []volume.Spec
}

// startFetch returns ErrBusy once a volume is being filled from an archive.
func (s *Store) startFetch(from *archive.Archive, spec volume.Spec, companions []volume.Spec) error {
	source, err := from.Item()
	if err != nil {
		return err
	}
	p, err := s.planFromOutside(spec, companions, source, from.Holds())
	if err != nil {
		return err
	}
	return s.builder.StartCopy([]Ref{p.Ref}, nil, func(ctx context.Context, t *builder.Task) error {
		return s.builder.Build(p, func(staged backend.Data) error {
			return s.builder.CopyOfArchive(ctx, t, from, source, staged).Volume(ctx, source.Backend(), s.backendFor(p), p.Owner)
		})
	})
}

// findEarlier returns what an earlier call has made, or nil if it is for this call to make it.
// An offline pool does not keep the other pools from taking something new.
func (s *Store) findEarlier(ref Ref) (*pool.Item, error) {
	if err := s.builder.Outcome(ref); err != nil {
		return nil, err
	}

	i, err := s.keeper.FindData(ref, keeper.ToRead)
	if err == nil {
		return &i, nil
	}
	if _, known := s.index.LookUp(ref); known || s.index.HasSpareOf(ref) || errors.Is(err, pool.ErrRetired) {
		return nil, err
	}
	return nil, nil
}
