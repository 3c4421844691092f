// Package rollback puts snapshots' data in the place of their volumes'. It neither takes snapshots nor stops pods.
//
// Each volume goes through the stages of record.Rollback, and takes no new mount until EndRollback. That never lets go
// of a group that is half swapped, so a pod sees wholly the old data or wholly the new.
//
// No member is committed until all are staged, and each has a snapshot that was taken since it was held. Once one is
// committed, all go forward, whether or not the request still exists.
package rollback

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/archive"
	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Runner carries out a node's rollbacks. Its methods may be called concurrently.
type Runner struct {
	index   *index.Index
	keeper  *keeper.Keeper
	builder *builder.Builder
	// isMoving reports whether a volume is being sent to another replica.
	isMoving func(record.Ref) bool
}

// New touches no disk.
func New(x *index.Index, k *keeper.Keeper, b *builder.Builder, isMoving func(record.Ref) bool) *Runner {
	return &Runner{index: x, keeper: k, builder: b, isMoving: isMoving}
}

// Spec is a request to roll volumes back together.
type Spec struct {
	ID      string
	Members []Member
}

// Member is one volume of a rollback.
type Member struct {
	Volume, Snapshot volume.ID
	// Archive, if set, is the snapshot. The caller must know that it is of this volume's claim.
	Archive *archive.Archive
	// Kept is a snapshot of the volume's present data. Nothing is swapped until every member has one.
	Kept volume.ID
}

// State is how far a rollback has come.
type State struct {
	// Stage is that of the member that is furthest behind, and Progress that of its copy.
	Stage    record.RollbackStage
	Progress int32
	// Users are the UIDs of the pods that have a member mounted.
	Users []string
}

func refsOf(volumes []volume.ID) []record.Ref {
	refs := make([]record.Ref, len(volumes))
	for i, id := range volumes {
		refs[i] = record.Ref{ID: id}
	}
	return refs
}

// Rollback takes a rollback as far as it can go for now. The state is valid with an error too.
func (r *Runner) Rollback(ctx context.Context, spec Spec) (State, error) {
	refs := refsOf(spec.volumes())
	unlock, err := r.keeper.Lock(ctx, refs...)
	if err != nil {
		return State{}, err
	}
	defer unlock()

	members := make([]pool.Item, len(refs))
	for i, ref := range refs {
		members[i], err = r.keeper.Find(ref, "", keeper.ToWrite)
		if err != nil {
			return State{}, err
		}
		if other := members[i].Rollback; other != nil && other.ID != spec.ID {
			return State{}, volume.Errorf(volume.ErrBusy, "%s is in another rollback", ref)
		}
	}

	if !anyCommitted(members) {
		state, err := r.prepareRollback(spec, members)
		allKept := !slices.ContainsFunc(spec.Members, func(m Member) bool { return m.Kept == "" })
		if err != nil || state.Stage != record.Staged || len(state.Users) > 0 || !allKept {
			return state, err
		}
		if err := r.checkCommit(spec, members); err != nil {
			return state, err
		}
	}

	if err := r.swapAll(members); err != nil {
		return State{Stage: record.Committed}, err
	}
	return State{Stage: record.Swapped}, nil
}

// prepareRollback holds the members, and stages their snapshots' copies in the background.
func (r *Runner) prepareRollback(spec Spec, members []pool.Item) (State, error) {
	state := State{Stage: record.Staged}
	for n := range members {
		i := &members[n]
		if err := r.hold(i, spec); err != nil {
			return State{}, err
		}

		if i.Rollback.Stage == record.Held {
			err := r.startStaging(*i, spec.Members[n])
			if err != nil && !errors.Is(err, volume.ErrBusy) {
				return State{}, err
			}
			state.Stage, state.Progress = record.Held, r.builder.Progress(stagingRef(i.Ref.ID))
		}

		users, err := i.Users()
		if err != nil {
			return State{}, err
		}
		state.Users = append(state.Users, users...)
	}

	slices.Sort(state.Users)
	state.Users = slices.Compact(state.Users)
	return state, nil
}

func (r *Runner) hold(i *pool.Item, spec Spec) error {
	if i.Rollback != nil {
		return nil
	}
	if r.isMoving(i.Ref) {
		return volume.Errorf(pool.ErrHeld, "%s is being moved, and can be rolled back when that has ended: see kubectl get localpathmoves", i.Ref)
	}
	if err := i.CheckRenamable("restore the snapshot to a new claim"); err != nil {
		return err
	}

	return r.keeper.Save(i, i.With(func(rec *record.Record) {
		rec.Rollback = &record.Rollback{ID: spec.ID, Members: spec.volumes(), Since: time.Now().UTC(), Stage: record.Held}
	}))
}

// checkCommit is the last look before the present data is given up.
func (r *Runner) checkCommit(spec Spec, members []pool.Item) error {
	for n, i := range members {
		if r.builder.IsRead(i.Ref) {
			return builder.ErrCopying(i.Ref)
		}

		kept, err := r.keeper.FindData(record.Ref{ID: spec.Members[n].Kept, Snapshot: true}, keeper.ToRead)
		if err != nil {
			return err
		}
		if kept.Source.Volume != i.Ref.ID || !kept.Atomic || kept.Instant.Before(i.Rollback.Since) {
			return volume.Errorf(volume.ErrExists, "%s does not hold the present data of %s, so nothing is replaced", kept.Ref, i.Ref)
		}

		staged, err := pool.Exists(i.IncomingDir())
		if err != nil {
			return err
		}
		if !staged {
			return volume.Errorf(volume.ErrDataLost, "the copy that was staged at %s has been removed", i.IncomingDir())
		}
	}
	return nil
}

// EndRollback lets a volume, and all others of its rollback, be mounted again. It finishes a rollback that is
// committed, and drops any other.
func (r *Runner) EndRollback(ctx context.Context, id volume.ID, rollbackID string) error {
	known, found := r.index.LookUp(record.Ref{ID: id})
	if !found || known.Rollback == nil {
		return nil
	}
	refs := refsOf(known.Rollback.Members)
	unlock, err := r.keeper.Lock(ctx, refs...)
	if err != nil {
		return err
	}
	defer unlock()

	var members []pool.Item
	for _, ref := range refs {
		i, err := r.keeper.Find(ref, "", keeper.ToWrite)
		if err != nil && !errors.Is(err, volume.ErrNotFound) {
			return err
		}
		if err == nil && i.Rollback != nil && i.Rollback.ID == rollbackID {
			members = append(members, i)
		}
	}

	if anyCommitted(members) {
		if err := r.swapAll(members); err != nil {
			return err
		}
	}
	for _, i := range members {
		if err := r.letGo(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) letGo(ctx context.Context, i pool.Item) error {
	if err := r.builder.Cancel(ctx, stagingRef(i.Ref.ID)); err != nil {
		return err
	}
	if err := i.SetAside(i.IncomingDir()); err != nil {
		return err
	}

	defer r.index.TellItem(i.Ref)
	return r.keeper.Save(&i, i.With(func(rec *record.Record) { rec.Rollback = nil }))
}

// RollbackOf returns a volume's part in a rollback, or nil. It touches no disk.
func (r *Runner) RollbackOf(id volume.ID) *record.Rollback {
	i, found := r.index.LookUp(record.Ref{ID: id})
	if !found {
		return nil
	}
	return i.Rollback
}

func anyCommitted(members []pool.Item) bool {
	return slices.ContainsFunc(members, func(i pool.Item) bool { return i.Rollback != nil && i.Rollback.IsCommitted() })
}

func (spec Spec) volumes() []volume.ID {
	ids := make([]volume.ID, len(spec.Members))
	for i, member := range spec.Members {
		ids[i] = member.Volume
	}
	return ids
}
