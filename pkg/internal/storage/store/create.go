package store

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Create makes a volume, or returns the one that an earlier call made. It is refused unless the companions,
// the other new volumes of the same pod, fit too; their room is then held for their own calls.
// A volume with a source is copied in the background, and the error is ErrBusy until it is whole.
func (s *Store) Create(ctx context.Context, spec volume.Spec, companions ...volume.Spec) (Info, error) {
	unlock, err := s.locks.Lock(ctx, Ref{ID: spec.ID()})
	if err != nil {
		return Info{}, err
	}
	defer unlock()

	i, err := s.create(ctx, spec, companions)
	if err != nil {
		return Info{}, err
	}
	return s.index.infoOf(i), nil
}

func (s *Store) create(ctx context.Context, spec volume.Spec, companions []volume.Spec) (item, error) {
	earlier, err := s.findEarlier(Ref{ID: spec.ID()})
	if err != nil {
		return item{}, err
	}
	if earlier != nil {
		return *earlier, earlier.checkMatches(spec)
	}

	if spec.SourceAfar {
		s.jobs.expect(Ref{ID: spec.ID()}, &expectation{spec: spec, companions: companions})
		return item{}, errCopying(Ref{ID: spec.ID()})
	}
	p, err := s.planVolume(spec)
	if err != nil {
		return item{}, err
	}
	p.room, err = s.keeper.reserve(p.need, s.needsOf(companions), p.record.Incarnation)
	if err != nil {
		return item{}, err
	}

	switch {
	case p.settled:
		err = s.takeOver(p)
	case p.source != nil:
		err = s.startCopy([]Ref{p.ref}, []item{*p.source}, func(ctx context.Context, j *job) error { return s.restore(ctx, j, p) })
	default:
		err = s.build(p, func(staged backend.Data) error { return s.backendFor(p).Make(ctx, staged, p.owner) })
	}
	return p.item(), err
}

// needsOf leaves out a companion that cannot be planned, which its own call refuses.
func (s *Store) needsOf(companions []volume.Spec) (needs []need) {
	for _, companion := range companions {
		p, err := s.planVolume(companion)
		if err == nil {
			needs = append(needs, p.need)
		}
	}
	return needs
}

func (i item) checkMatches(spec volume.Spec) error {
	mismatch := func(what, has, asked string) error {
		return volume.Errorf(volume.ErrExists, "%s exists with %s %s, but %s is asked: use another name", i.ref, what, has, asked)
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
	case !spec.Allows(i.pool.name):
		return mismatch("pool", i.pool.name, strings.Join(spec.Pools, " or "))
	case i.Source != spec.Source:
		return mismatch("source", fmt.Sprint(i.Source), fmt.Sprint(spec.Source))
	case i.Inline != spec.Inline:
		return mismatch("inline", strconv.FormatBool(i.Inline), strconv.FormatBool(spec.Inline))
	}
	return nil
}

// plan is a volume or snapshot that is about to be made.
type plan struct {
	need

	record *record.Record
	owner  volume.Owner
	// source is nil for an empty volume, and has no pool if it is on another node.
	source *item
	room   *reservation
}

// item is what the plan makes, once it has its room.
func (p *plan) item() item { return item{Record: p.record, ref: p.ref, pool: p.room.pool} }

func (s *Store) backendFor(p *plan) backend.Backend {
	return kinds.ForNew(p.record, s.index.statusOf(p.room.pool).quota)
}

func needOf(ref Ref, rec *record.Record) need {
	return need{ref: ref, kind: rec.Kind, size: rec.Size, footprint: rec.Footprint, inline: rec.Inline, path: rec.Path}
}

func (s *Store) planVolume(spec volume.Spec) (*plan, error) {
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
func (s *Store) planFrom(spec volume.Spec, source *item) (*plan, error) {
	from := cmp.Or(source, &item{})

	ref, rec := Ref{ID: spec.ID()}, record.New(spec.Name)
	rec.Path = cmp.Or(spec.Path, volume.DirectoryName(ref.ID, spec.Claim))
	rec.Claim, rec.Source, rec.Inline, rec.Recipe = spec.Claim, spec.Source, spec.Inline, spec.Recipe
	if err := kinds.Shape(rec, spec, from.Record); err != nil {
		return nil, err
	}
	if err := cmp.Or(rec.Validate(ref), kinds.Validate(rec)); err != nil {
		return nil, volume.Errorf(volume.ErrInvalid, "%w", err)
	}
	if err := s.checkForLostOwner(spec, rec.Path); err != nil {
		return nil, err
	}

	p := &plan{need: needOf(ref, rec), record: rec, owner: spec.Owner, source: source}
	p.pools, p.favourite = spec.Pools, from.pool
	return p, s.planReuse(p, spec)
}
