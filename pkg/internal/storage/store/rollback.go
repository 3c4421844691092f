package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A rollback puts snapshots' data in the place of their volumes'. Each volume goes through the stages of record.Rollback,
// and takes no new mount until EndRollback. That never lets go of a group that is half swapped, so a pod sees wholly
// the old data or wholly the new.

// RollbackSpec is a request to roll volumes back together.
type RollbackSpec struct {
	ID      string
	Members []RollbackMember
}

// RollbackMember is one volume of a rollback.
type RollbackMember struct {
	Volume, Snapshot volume.ID
	// Archive, if set, is the snapshot. The caller must know that it is of this volume's claim.
	Archive *Archive
	// Kept is a snapshot of the volume's present data. Nothing is swapped until every member has one.
	Kept volume.ID
}

// RollbackState is how far a rollback has come.
type RollbackState struct {
	// Stage is that of the member that is furthest behind, and Progress that of its copy.
	Stage    record.RollbackStage
	Progress int32
	// Users are the UIDs of the pods that have a member mounted.
	Users []string
}

func (s RollbackSpec) volumes() []volume.ID {
	ids := make([]volume.ID, len(s.Members))
	for i, member := range s.Members {
		ids[i] = member.Volume
	}
	return ids
}

func refsOf(volumes []volume.ID) []Ref {
	refs := make([]Ref, len(volumes))
	for i, id := range volumes {
		refs[i] = Ref{ID: id}
	}
	return refs
}

// Rollback takes a rollback as far as it can go for now. The state is valid with an error too.
func (s *Store) Rollback(ctx context.Context, spec RollbackSpec) (RollbackState, error) {
	refs := refsOf(spec.volumes())
	unlock, err := s.lockAll(ctx, refs)
	if err != nil {
		return RollbackState{}, err
	}
	defer unlock()

	members := make([]item, len(refs))
	for i, ref := range refs {
		members[i], err = s.find(ref, "", toWrite)
		if err != nil {
			return RollbackState{}, err
		}
		if other := members[i].Rollback; other != nil && other.ID != spec.ID {
			return RollbackState{}, volume.Errorf(volume.ErrBusy, "%s is in another rollback", ref)
		}
	}

	if !slices.ContainsFunc(members, item.isCommitted) {
		state, err := s.prepareRollback(spec, members)
		allKept := !slices.ContainsFunc(spec.Members, func(m RollbackMember) bool { return m.Kept == "" })
		if err != nil || state.Stage != record.Staged || len(state.Users) > 0 || !allKept {
			return state, err
		}
		if err := s.checkCommit(spec, members); err != nil {
			return state, err
		}
	}

	if err := s.swapAll(members); err != nil {
		return RollbackState{Stage: record.Committed}, err
	}
	return RollbackState{Stage: record.Swapped}, nil
}

func (i item) isCommitted() bool {
	return i.Rollback != nil && i.Rollback.IsCommitted()
}

// prepareRollback holds the members, and stages their snapshots' copies in the background.
func (s *Store) prepareRollback(spec RollbackSpec, members []item) (RollbackState, error) {
	state := RollbackState{Stage: record.Staged}
	for n := range members {
		i := &members[n]
		if err := s.hold(i, spec); err != nil {
			return RollbackState{}, err
		}

		if i.Rollback.Stage == record.Held {
			err := s.startStaging(*i, spec.Members[n])
			if err != nil && !errors.Is(err, volume.ErrBusy) {
				return RollbackState{}, err
			}
			state.Stage, state.Progress = record.Held, s.Progress(i.stagingRef())
		}

		live, err := i.live()
		if err != nil {
			return RollbackState{}, err
		}
		for _, publication := range live {
			state.Users = append(state.Users, publication.PodUID)
		}
	}

	slices.Sort(state.Users)
	state.Users = slices.Compact(state.Users)
	return state, nil
}

func (s *Store) hold(i *item, spec RollbackSpec) error {
	if i.Rollback != nil {
		return nil
	}
	if len(s.jobs.feedsOf(i.ref)) > 0 {
		return volume.Errorf(errHeld, "%s is being moved, and can be rolled back when that has ended: see kubectl get localpathmoves", i.ref)
	}
	if err := i.checkNotHeld(); err != nil {
		return err
	}
	if err := s.checkRenamable(*i, "restore the snapshot to a new claim"); err != nil {
		return err
	}

	return s.save(i, i.With(func(r *record.Record) {
		r.Rollback = &record.Rollback{ID: spec.ID, Members: spec.volumes(), Since: time.Now().UTC(), Stage: record.Held}
	}))
}

// checkRenamable refuses data that is missing, or whose directory is a mount point.
func (s *Store) checkRenamable(i item, cure string) error {
	if err := i.checkData(); err != nil {
		return err
	}
	isMount, err := s.mounter.IsPublished(i.dir())
	if isMount {
		return volume.Errorf(volume.ErrUnsupported, "a filesystem is mounted at %s, so that directory cannot be replaced: %s", i.dir(), cure)
	}
	return err
}

// checkCommit is the last look before the present data is given up.
func (s *Store) checkCommit(spec RollbackSpec, members []item) error {
	for n, i := range members {
		if s.jobs.readingOf(i.ref).copies > 0 {
			return volume.Errorf(volume.ErrBusy, "%s is being copied", i.ref)
		}

		kept, err := s.findData(Ref{ID: spec.Members[n].Kept, Snapshot: true}, toRead)
		if err != nil {
			return err
		}
		if kept.Source.Volume != i.ref.ID || !kept.Atomic || kept.Instant.Before(i.Rollback.Since) {
			return volume.Errorf(volume.ErrExists, "%s does not hold the present data of %s, so nothing is replaced", kept.ref, i.ref)
		}

		staged, err := exists(i.incomingDir())
		if err != nil {
			return err
		}
		if !staged {
			return volume.Errorf(volume.ErrDataLost, "the copy that was staged at %s has been removed", i.incomingDir())
		}
	}
	return nil
}

// EndRollback lets a volume, and all others of its rollback, be mounted again. It finishes a rollback that is
// committed, and drops any other.
func (s *Store) EndRollback(ctx context.Context, id volume.ID, rollbackID string) error {
	known, found := s.index.lookUp(Ref{ID: id})
	if !found || known.Rollback == nil {
		return nil
	}
	refs := refsOf(known.Rollback.Members)
	unlock, err := s.lockAll(ctx, refs)
	if err != nil {
		return err
	}
	defer unlock()

	var members []item
	for _, ref := range refs {
		i, err := s.find(ref, "", toWrite)
		if err != nil && !errors.Is(err, volume.ErrNotFound) {
			return err
		}
		if err == nil && i.Rollback != nil && i.Rollback.ID == rollbackID {
			members = append(members, i)
		}
	}

	if slices.ContainsFunc(members, item.isCommitted) {
		if err := s.swapAll(members); err != nil {
			return err
		}
	}
	for _, i := range members {
		if err := s.letGo(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) letGo(ctx context.Context, i item) error {
	if err := s.jobs.cancel(ctx, i.stagingRef()); err != nil {
		return err
	}
	if err := i.dropIncoming(); err != nil {
		return err
	}

	defer s.index.tellItem(i.ref)
	return s.save(&i, i.With(func(r *record.Record) { r.Rollback = nil }))
}

// RollbackOf returns a volume's part in a rollback, or nil. It touches no disk.
func (s *Store) RollbackOf(id volume.ID) *record.Rollback {
	i, found := s.index.lookUp(Ref{ID: id})
	if !found {
		return nil
	}
	return i.Rollback
}

// checkNotHeld refuses a change to a volume that is being rolled back.
func (i item) checkNotHeld() error {
	if i.Rollback == nil {
		return nil
	}
	return volume.Errorf(errHeld, "%s is being rolled back, and can be used when that has ended: see kubectl get localpathrollbacks", i.ref)
}
