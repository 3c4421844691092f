package store

import (
	"cmp"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func (s *Store) planVolume(spec volume.Spec) (*builder.Plan, error) {
	if spec.Undelete != "" {
		return s.planUndelete(spec)
	}
	if err := kinds.CheckPlatform(spec); err != nil {
		return nil, err
	}
	source, err := s.findSource(spec)
	if err != nil {
		return nil, err
	}
	return s.planFrom(spec, source)
}

// planFrom takes nil for an empty volume.
func (s *Store) planFrom(spec volume.Spec, source *pool.Item) (*builder.Plan, error) {
	from := cmp.Or(source, &pool.Item{})

	ref, rec := Ref{ID: spec.ID()}, record.New(spec.Name)
	rec.Path = cmp.Or(spec.Path, volume.DirectoryName(ref.ID, spec.Claim))
	rec.Claim, rec.Source, rec.Inline, rec.Recipe = spec.Claim, spec.Source, spec.Inline, spec.Recipe
	if err := kinds.Shape(rec, spec, from.Record); err != nil {
		return nil, err
	}
	if err := kinds.Validate(rec, ref); err != nil {
		return nil, volume.Errorf(volume.ErrInvalid, "%w", err)
	}
	if err := s.checkForLostOwner(spec, rec.Path); err != nil {
		return nil, err
	}

	p := &builder.Plan{Need: index.NeedOf(ref, rec), Record: rec, Owner: spec.Owner, Source: source}
	p.Pools, p.Favourite = spec.Pools, from.Pool
	return p, s.planReuse(p, spec)
}

// planFromOutside sets the room aside for a volume whose source is not on this node.
func (s *Store) planFromOutside(spec volume.Spec, companions []volume.Spec, source pool.Item, holds tree.Usage) (*builder.Plan, error) {
	if err := checkCanFill(source, spec); err != nil {
		return nil, err
	}
	p, err := s.planFrom(spec, &source)
	if err != nil {
		return nil, err
	}

	p.Holds = holds.Bytes
	p.Room, err = s.keeper.Reserve(p.Need, s.needsOf(companions), p.Record.Incarnation)
	if err != nil {
		return nil, err
	}
	if !kinds.IsPlain(source.Record) {
		return p, nil
	}
	return p, s.builder.ExplainFailure(p, copies.CheckFits(source.Ref, holds, s.backendFor(p), p.Item().Data()))
}

// needsOf leaves out a companion that cannot be planned, which its own call refuses.
func (s *Store) needsOf(companions []volume.Spec) (needs []index.Need) {
	for _, companion := range companions {
		p, err := s.planVolume(companion)
		if err == nil {
			needs = append(needs, p.Need)
		}
	}
	return needs
}

func (s *Store) backendFor(p *builder.Plan) backend.Backend {
	return kinds.ForNew(p.Record, s.index.StatusOf(p.Room.Pool).Quota)
}

func sourceRef(spec volume.Spec) Ref {
	if spec.Source.Snapshot != "" {
		return Ref{ID: spec.Source.Snapshot, Snapshot: true}
	}
	return Ref{ID: spec.Source.Volume}
}

// findSource returns what a new volume is to be filled from, or nil.
func (s *Store) findSource(spec volume.Spec) (*pool.Item, error) {
	ref := sourceRef(spec)
	if ref.ID == "" {
		return nil, nil
	}

	source, err := s.keeper.FindData(ref, keeper.ToRead)
	switch {
	case err != nil && s.builder.HasTask(ref):
		return nil, volume.Errorf(volume.ErrOffline, "the source, %s, is not ready yet", ref)
	case err != nil:
		return nil, err
	}
	return &source, checkCanFill(source, spec)
}

func checkCanFill(i pool.Item, spec volume.Spec) error {
	switch {
	case spec.Block != i.IsDevice():
		return volume.Errorf(volume.ErrInvalid, "the source, %s, has volume mode %s, but %s is asked: ask for the same",
			i.Ref, volume.ModeName(i.IsDevice()), volume.ModeName(spec.Block))
	case !spec.Holds(i.Size):
		return volume.Errorf(volume.ErrOutOfRange, "the source, %s, has size %s, but %s is asked: ask for at least as much",
			i.Ref, volume.FormatSize(i.Size), volume.FormatSize(spec.Size))
	}
	return nil
}
