package store

import (
	"context"
	"errors"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// SnapshotSpec is a request for snapshots of one instant.
type SnapshotSpec struct {
	// Group is "" for a snapshot that is taken alone.
	Group   volume.ID
	Members []SnapshotMember
	// AllowTorn takes snapshots that do not show their sources at one instant. Without it, they are refused.
	AllowTorn bool
	// ShortLived snapshots may borrow room that is promised to others, and still free.
	ShortLived bool
}

// SnapshotMember is one snapshot.
type SnapshotMember struct {
	Name   string
	Source volume.ID
}

// Ref returns what the snapshot is known by.
func (m SnapshotMember) Ref() Ref { return Ref{ID: volume.IDFor(m.Name), Snapshot: true} }

func (s SnapshotSpec) refs() []Ref {
	refs := make([]Ref, len(s.Members))
	for i, member := range s.Members {
		refs[i] = member.Ref()
	}
	return refs
}

func (s SnapshotSpec) group() record.Group {
	if s.Group == "" {
		return record.Group{}
	}

	group := record.Group{ID: s.Group}
	for _, member := range s.Members {
		group.Sources = append(group.Sources, member.Source)
	}
	slices.Sort(group.Sources)
	return group
}

// Snapshot copies volumes, each within its pool, in the background. The error is ErrBusy until all copies are whole.
// It returns one Info for each member.
func (s *Store) Snapshot(ctx context.Context, spec SnapshotSpec) ([]Info, error) {
	unlock, err := s.keeper.Lock(ctx, spec.refs()...)
	if err != nil {
		return nil, err
	}
	defer unlock()

	earlier, err := s.findEarlierSnapshots(spec)
	if err != nil {
		return nil, err
	}
	if len(earlier) == len(spec.Members) {
		infos := make([]Info, len(earlier))
		for n, i := range earlier {
			infos[n] = s.index.InfoOf(i)
		}
		return infos, nil
	}

	sources, err := s.findSources(spec)
	if err != nil {
		return nil, err
	}
	// A crash has left part of a group, which was never reported. Its instant cannot be had again.
	for _, member := range earlier {
		if err := s.discard(member); err != nil {
			return nil, err
		}
	}
	return nil, s.builder.StartCopy(spec.refs(), sources, func(ctx context.Context, t *builder.Task) error {
		return s.takeSnapshots(ctx, t, sources, spec)
	})
}

// findEarlierSnapshots returns the members that an earlier call has made.
func (s *Store) findEarlierSnapshots(spec SnapshotSpec) (found []pool.Item, err error) {
	if err := s.builder.Outcome(spec.refs()...); err != nil {
		return nil, err
	}
	if err := s.index.CheckGroup(spec.group()); err != nil {
		return nil, err
	}

	for _, member := range spec.Members {
		earlier, err := s.findEarlier(member.Ref())
		switch {
		case err != nil:
			return nil, err
		case earlier == nil:
			continue
		case earlier.Name != member.Name || earlier.Source.Volume != member.Source:
			return nil, volume.Errorf(volume.ErrExists, "%s exists and is of volume %s, but volume %s is asked: use another name",
				earlier.Ref, earlier.Source.Volume, member.Source)
		case earlier.Group.ID != spec.Group:
			return nil, volume.Errorf(volume.ErrExists, "%s exists in group %q, but group %q is asked: use another name",
				earlier.Ref, earlier.Group.ID, spec.Group)
		}
		found = append(found, *earlier)
	}
	return found, nil
}

func (s *Store) findSources(spec SnapshotSpec) (sources []pool.Item, err error) {
	for _, member := range spec.Members {
		if err := kinds.CheckPlatform(volume.Spec{Source: volume.Source{Volume: member.Source}}); err != nil {
			return nil, err
		}
		source, err := s.keeper.FindData(Ref{ID: member.Source}, keeper.ToWrite)
		// To wait would be to wait for the tool that froze the pool, which waits for this snapshot.
		if errors.Is(err, stall.ErrFrozen) {
			return nil, volume.Errorf(volume.ErrNotAtomic, "the filesystem of volume %s's whole pool is frozen, so no copy can be written: "+
				"take fsfreeze out of the backup tool's hooks, since localpath pauses the pod itself", member.Source)
		}
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(sources, func(other pool.Item) bool { return other.Ref == source.Ref }) {
			return nil, volume.Errorf(volume.ErrInvalid, "the group names %s twice: name it once", source.Ref)
		}
		sources = append(sources, source)
	}
	return sources, nil
}

func (s *Store) takeSnapshots(ctx context.Context, t *builder.Task, sources []pool.Item, spec SnapshotSpec) error {
	plans := make([]*builder.Plan, len(sources))
	for i, source := range sources {
		var err error
		plans[i], err = s.planSnapshot(ctx, source, spec.Members[i], spec.ShortLived)
		if err != nil {
			return err
		}
		plans[i].Record.Group = spec.group()
		t.Total.Add(plans[i].Size)
	}

	return s.builder.BuildAll(plans, func(staged []backend.Data) error {
		c := s.builder.NewCopy(t, sources, staged)
		c.AllowTorn = spec.AllowTorn
		return c.Snapshots(ctx)
	})
}

func (s *Store) planSnapshot(ctx context.Context, source pool.Item, member SnapshotMember, borrows bool) (*builder.Plan, error) {
	usage, err := tree.Measure(source.Dir(), ctx.Err)
	if err != nil {
		return nil, err
	}

	rec := record.New(member.Name)
	rec.Path = record.SnapshotPath(rec.Incarnation)
	rec.Source, rec.Claim = volume.Source{Volume: member.Source}, source.Claim

	// A snapshot is written out like an image, so overcommit does not apply.
	n := index.Need{Ref: member.Ref(), Kind: volume.Image, Size: usage.Bytes, Footprint: usage.Bytes, Only: source.Pool, Borrows: borrows}
	room, err := s.keeper.Reserve(n, nil, rec.Incarnation)
	return &builder.Plan{Need: n, Record: rec, Source: &source, Room: room}, err
}

// DeleteGroup deletes the snapshots of a group, and refuses any that is not of it.
func (s *Store) DeleteGroup(ctx context.Context, group volume.ID, snapshots []volume.ID) (err error) {
	for _, id := range snapshots {
		known, found := s.index.LookUp(Ref{ID: id, Snapshot: true})
		if found && known.Damage == nil && known.Group.ID != group {
			return volume.Errorf(volume.ErrInvalid, "%s is not of group %s: leave it out", known.Ref, group)
		}
	}
	for _, member := range s.List(true) {
		if member.Group == group && !slices.Contains(snapshots, member.ID) {
			return volume.Errorf(volume.ErrInvalid, "%s is of group %s too: name it", member.Ref, group)
		}
	}

	for _, id := range snapshots {
		err = errors.Join(err, s.Delete(ctx, Ref{ID: id, Snapshot: true}, Order{}))
	}
	return err
}
