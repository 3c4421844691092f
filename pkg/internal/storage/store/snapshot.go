package store

import (
	"context"
	"errors"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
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
	unlock, err := s.lockAll(ctx, spec.refs())
	if err != nil {
		return nil, err
	}
	defer unlock()

	earlier, err := s.findEarlierSnapshots(spec)
	if err != nil {
		return nil, err
	}
	if len(earlier) == len(spec.Members) {
		return s.index.infosOf(earlier), nil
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
	return nil, s.startCopy(spec.refs(), sources, func(ctx context.Context, j *job) error {
		return s.takeSnapshots(ctx, j, sources, spec)
	})
}

// findEarlierSnapshots returns the members that an earlier call has made.
func (s *Store) findEarlierSnapshots(spec SnapshotSpec) (found []item, err error) {
	if err := s.jobs.outcome(spec.refs()...); err != nil {
		return nil, err
	}
	if err := s.index.checkGroup(spec.group()); err != nil {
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
				earlier.ref, earlier.Source.Volume, member.Source)
		case earlier.Group.ID != spec.Group:
			return nil, volume.Errorf(volume.ErrExists, "%s exists in group %q, but group %q is asked: use another name",
				earlier.ref, earlier.Group.ID, spec.Group)
		}
		found = append(found, *earlier)
	}
	return found, nil
}

// checkGroup refuses a group whose namesake is of other volumes.
func (x *index) checkGroup(group record.Group) error {
	if group.ID == "" {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()

	for _, e := range x.entries {
		other := e.record.Group
		if other.ID == group.ID && !slices.Equal(other.Sources, group.Sources) {
			return volume.Errorf(volume.ErrExists, "group %s exists and is of volumes %v, but %v are asked: use another name",
				group.ID, other.Sources, group.Sources)
		}
	}
	return nil
}

func (s *Store) findSources(spec SnapshotSpec) (sources []item, err error) {
	for _, member := range spec.Members {
		if err := kinds.CheckPlatform(volume.Spec{Source: volume.Source{Volume: member.Source}}); err != nil {
			return nil, err
		}
		source, err := s.findData(Ref{ID: member.Source}, toWrite)
		// To wait would be to wait for the tool that froze the pool, which waits for this snapshot.
		if errors.Is(err, stall.ErrFrozen) {
			return nil, volume.Errorf(volume.ErrNotAtomic, "the filesystem of volume %s's whole pool is frozen, so no copy can be written: "+
				"take fsfreeze out of the backup tool's hooks, since localpath pauses the pod itself", member.Source)
		}
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(sources, func(other item) bool { return other.ref == source.ref }) {
			return nil, volume.Errorf(volume.ErrInvalid, "the group names %s twice: name it once", source.ref)
		}
		sources = append(sources, source)
	}
	return sources, nil
}

func (s *Store) takeSnapshots(ctx context.Context, j *job, sources []item, spec SnapshotSpec) error {
	plans := make([]*plan, len(sources))
	for i, source := range sources {
		var err error
		plans[i], err = s.planSnapshot(ctx, source, spec.Members[i], spec.ShortLived)
		if err != nil {
			return err
		}
		plans[i].record.Group = spec.group()
		j.total.Add(plans[i].size)
	}

	return s.buildAll(plans, func(staged []backend.Data) error {
		c := s.newCopy(j, sources, staged)
		c.AllowTorn = spec.AllowTorn
		return c.Snapshots(ctx)
	})
}

func (s *Store) planSnapshot(ctx context.Context, source item, member SnapshotMember, borrows bool) (*plan, error) {
	usage, err := tree.Measure(source.dir(), ctx.Err)
	if err != nil {
		return nil, err
	}

	rec := record.New(member.Name)
	rec.Path = record.SnapshotPath(rec.Incarnation)
	rec.Source, rec.Claim = volume.Source{Volume: member.Source}, source.Claim

	// A snapshot is written out like an image, so overcommit does not apply.
	n := need{ref: member.Ref(), kind: volume.Image, size: usage.Bytes, footprint: usage.Bytes, only: source.pool, borrows: borrows}
	room, err := s.keeper.reserve(n, nil, rec.Incarnation)
	return &plan{need: n, record: rec, source: &source, room: room}, err
}

// DeleteGroup deletes the snapshots of a group, and refuses any that is not of it.
func (s *Store) DeleteGroup(ctx context.Context, group volume.ID, snapshots []volume.ID) (err error) {
	for _, id := range snapshots {
		known, found := s.index.lookUp(Ref{ID: id, Snapshot: true})
		if found && known.damage == nil && known.Group.ID != group {
			return volume.Errorf(volume.ErrInvalid, "%s is not of group %s: leave it out", known.ref, group)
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
