package replica

import (
	"context"
	"errors"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Promote makes a whole follower, or a fenced replica, the one that serves at r.Epoch.
// Its caller must know that no other replica can be written to.
func (m *Manager) Promote(ctx context.Context, r Replica) error {
	unlock, err := m.keeper.Lock(ctx, r.Ref, r.spare(record.Following), r.spare(record.Fenced))
	if err != nil {
		return err
	}
	defer unlock()

	i, found, err := m.findReplica(r, keeper.ToWrite)
	switch {
	case err != nil || (found && !i.Ref.IsSpare()):
		return err
	case !found || i.Replica.Instant.IsZero() || i.CheckData() != nil:
		return volume.Errorf(volume.ErrDataLost, "the replica of %s here is missing or not whole, so it is not served: see localpath doctor", r.Ref)
	case r.Epoch <= i.Epoch:
		return volume.Errorf(volume.ErrExists, "%s has epoch %d, so an order to serve at %d is out of date", i.Ref, i.Epoch, r.Epoch)
	}
	if other, found := m.index.LookUp(r.Ref); found {
		return volume.Errorf(volume.ErrBusy, "%s is not served until that in pool %s is fenced", i.Ref, other.Pool.Name)
	}

	if isStandby(i) {
		if err := m.finishStandby(ctx, &i); err != nil {
			return err
		}
	}

	// The epoch counts only from the rename on. A spare that had it already would refuse this order after a crash.
	next := *i.Replica
	next.NextEpoch = r.Epoch
	if err := m.keeper.Save(&i, i.With(func(rec *record.Record) { rec.Replica = &next })); err != nil {
		return err
	}
	served, err := m.putInPlace(i)
	if err != nil {
		return err
	}
	served.Pool.SampleDue.Send()
	return m.keeper.NoteData(served)
}

func (m *Manager) putInPlace(spare pool.Item) (pool.Item, error) {
	served := spare.As(spare.Ref.Served())
	defer served.Pool.HoldRecords()()
	served.Pool.Parents.RLock()
	defer served.Pool.Parents.RUnlock()

	if err := served.MakeParents(); err != nil {
		return served, err
	}
	taken, err := pool.Exists(served.Dir())
	if err != nil {
		return served, err
	}
	if taken {
		return served, volume.Errorf(volume.ErrExists, "%s has appeared in the place of %s: move it away", served.Dir(), served.Ref)
	}

	if err := durable.Move(spare.RecordPath(), served.RecordPath()); err != nil {
		return served, err
	}
	err = served.FinishPromotion()
	if stuck, _ := pool.Exists(spare.Dir()); stuck {
		return served, errors.Join(err, durable.Move(served.RecordPath(), spare.RecordPath()))
	}
	m.index.Rename(spare.Ref, served)
	return served, err
}

// Discard removes a spare that has this role. It never touches a replica that serves.
func (m *Manager) Discard(ctx context.Context, r Replica, role record.Role) error {
	ref := r.spare(role)
	if err := ref.Spare.Validate(); err != nil {
		return err
	}
	unlock, err := m.keeper.Lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()

	p, err := m.poolOf(r, keeper.ToWrite)
	if errors.Is(err, volume.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}

	defer p.HoldRecords()()
	// The record goes first. Without its data, it would pass for a fence that was cut short.
	spare := pool.Item{Ref: ref, Pool: p}
	if err := spare.SetAside(spare.RecordPath()); err != nil {
		return err
	}
	m.index.Remove(ref)
	return errors.Join(durable.Remove(ref.Spare.JournalIn(p.Path)), spare.SetAside(spare.Dir()))
}
