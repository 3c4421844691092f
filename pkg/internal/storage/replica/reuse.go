package replica

import (
	"context"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Follow makes a spare of an earlier epoch the standby of the replica that serves at r.Epoch. It keeps its data and its instant.
// The caller must know that the one that serves descends from it.
func (m *Manager) Follow(ctx context.Context, r Replica) error {
	unlock, err := m.keeper.Lock(ctx, r.spare(record.Following), r.spare(record.Fenced))
	if err != nil {
		return err
	}
	defer unlock()

	i, found, err := m.findReplica(r, keeper.ToWrite)
	_, isBeingChecked := m.checks.Load(i.Ref)
	switch {
	case err != nil || !found || !i.Ref.IsSpare() || i.Epoch >= r.Epoch:
		return err
	case isBeingChecked:
		return volume.Errorf(volume.ErrBusy, "%s is being checked against its successor", i.Ref)
	case i.Replica.Diverged:
		return volume.Errorf(volume.ErrExists, "%s may have writes that the volume lacks, so it is kept as it is", i.Ref)
	}
	if err := i.CheckData(); err != nil {
		return err
	}

	if i.Ref.IsFenced() {
		if i, err = m.unfence(i, r); err != nil {
			return err
		}
	}
	return m.keeper.Save(&i, i.With(func(rec *record.Record) { rec.Epoch, rec.Replica = r.Epoch, r.showing(i.Replica.Instant) }))
}

// unfence makes a follower of a fenced replica. That sets its room aside again, even if others have been promised it since.
func (m *Manager) unfence(fenced pool.Item, r Replica) (pool.Item, error) {
	if m.index.IsTaken(fenced.Pool, fenced.Path) {
		return fenced, volume.Errorf(volume.ErrExists, "another volume has taken the directory %s", fenced.Path)
	}
	defer fenced.Pool.HoldRecords()()

	follower := fenced.As(r.spare(record.Following))
	if err := durable.Move(fenced.RecordPath(), follower.RecordPath()); err != nil {
		return fenced, err
	}
	err := follower.FinishUnfencing()
	m.index.Rename(fenced.Ref, follower)
	return follower, err
}

// SetApart makes a fenced replica a volume of its own, under a new name. It copies nothing.
func (m *Manager) SetApart(ctx context.Context, r Replica, name string) error {
	ref := record.Ref{ID: volume.IDFor(name)}
	unlock, err := m.keeper.Lock(ctx, ref, r.spare(record.Fenced))
	if err != nil {
		return err
	}
	defer unlock()

	fenced, err := m.keeper.Find(r.spare(record.Fenced), r.PoolUUID, keeper.ToWrite)
	if err != nil {
		return err
	}
	if _, isMade := m.index.LookUp(ref); !isMade {
		if err := m.makeVolumeOf(fenced, ref, name); err != nil {
			return err
		}
	}
	if isLeft, err := pool.Exists(fenced.Dir()); isLeft || err != nil {
		return volume.Errorf(volume.ErrExists, "%s exists, and the data of %s has not gone there (%v)", ref, fenced.Ref, err)
	}

	defer fenced.Pool.HoldRecords()()
	defer m.index.Remove(fenced.Ref)
	return fenced.SetAside(fenced.RecordPath())
}

// makeVolumeOf writes the record first. It names the replica, so loading the pool finishes the rest as it does a promotion.
func (m *Manager) makeVolumeOf(fenced pool.Item, ref record.Ref, name string) error {
	if err := fenced.CheckData(); err != nil {
		return err
	}
	made := fenced.As(ref)
	made.Record = fenced.With(func(rec *record.Record) {
		rec.Name, rec.Incarnation, rec.Undeleted, rec.Epoch = name, record.NewIncarnation(), "", 0
		rec.Path, rec.Replica = volume.DirectoryName(ref.ID, rec.Claim), &record.Replica{ID: fenced.Ref.Spare.ID}
	})

	defer made.Pool.HoldRecords()()
	if err := durable.Save(made.RecordPath(), *made.Record); err != nil {
		return err
	}
	if err := made.FinishPromotion(); err != nil {
		return err
	}
	m.index.Enter(index.Entry{Item: made, Enforced: made.IsEnforced()})
	return nil
}
