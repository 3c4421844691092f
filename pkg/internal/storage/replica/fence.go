package replica

import (
	"cmp"
	"context"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// findServing returns the very record that a replica names. Its data may be missing.
func (m *Manager) findServing(r Replica) (pool.Item, error) {
	i, err := m.keeper.Find(r.Ref, "", keeper.ToWrite)
	if err != nil {
		return pool.Item{}, err
	}
	poolUUID := m.index.StatusOf(i.Pool).UUID
	if i.Incarnation != r.Incarnation || poolUUID != r.PoolUUID || i.Epoch > r.Epoch {
		return pool.Item{}, volume.Errorf(volume.ErrExists,
			"incarnation %s of %s at epoch %d in pool %s is asked for, but the data on disk is %s at %d in pool %s: ask again",
			r.Incarnation, r.Ref, r.Epoch, r.PoolUUID, i.Incarnation, i.Epoch, poolUUID)
	}
	return i, nil
}

// HandOver fences a replica whose follower has all of it. With ErrBusy it is too early for that.
func (f *Feed) HandOver(ctx context.Context) error {
	return f.fence(ctx, func(i pool.Item) bool { return !f.Progress().Instant.IsZero() && i.CheckData() == nil })
}

// Supersede fences a replica that another has taken over from without it, even if its data is missing. With ErrBusy it is still in use.
func (f *Feed) Supersede(ctx context.Context) error {
	return f.fence(ctx, func(pool.Item) bool { return true })
}

func (f *Feed) fence(ctx context.Context, isDue func(pool.Item) bool) error {
	m, r := f.manager, f.source()
	unlock, err := m.keeper.Lock(ctx, r.Ref)
	if err != nil {
		return err
	}
	defer unlock()

	i, err := m.findServing(r)
	if err != nil {
		return err
	}
	live, err := i.Live()
	if err != nil {
		return err
	}
	if !isDue(i) || !f.holds() || len(live) > 0 || m.builder.IsRead(r.Ref) {
		return volume.Errorf(volume.ErrBusy, "%s is mounted, is being copied, or has not been sent whole", r.Ref)
	}
	if err := cmp.Or(i.Pool.MakeMovesDir(), i.DetachUnused()); err != nil {
		return err
	}

	r.Unchecked = !f.Progress().Instant.IsZero() && f.needsCheck()
	fenced := i.As(r.spare(record.Fenced))
	fenced.Record = i.With(func(rec *record.Record) {
		rec.Replica, rec.Publications, rec.Rollback = r.showing(time.Now()), nil, nil
	})
	if err := m.renameRecord(i, fenced); err != nil {
		return err
	}
	if err := m.FinishFence(r); err != nil {
		return err
	}
	if r.Unchecked {
		f.startCheck(fenced)
	}
	return nil
}

func (m *Manager) renameRecord(served, fenced pool.Item) error {
	defer served.Pool.HoldRecords()()
	err := durable.Move(served.RecordPath(), fenced.RecordPath())
	// A rename whose sync has failed may last, so the volume is served no more.
	if there, _ := pool.Exists(served.RecordPath()); there {
		return err
	}
	m.index.Rename(served.Ref, fenced)
	m.state.DropNotedPublications(fenced.Record)
	_ = durable.Save(fenced.RecordPath(), *fenced.Record) // The rename is the fence, and the disk may be full.
	return err
}

// FinishFence returns nil once a fence is durable, and its data put away. No follower may serve before that.
func (m *Manager) FinishFence(r Replica) error {
	fenced, err := m.keeper.Find(r.spare(record.Fenced), r.PoolUUID, keeper.ToWrite)
	if err != nil {
		return err
	}
	defer fenced.Pool.HoldRecords()()
	for _, dir := range []string{record.VolumesDir, record.SnapshotsDir, record.MovesDir} {
		if err := durable.SyncDir(fenced.Pool.Join(dir)); err != nil {
			return err
		}
	}

	if m.index.OwnerOf(fenced.Pool, fenced.Path) != nil {
		return nil
	}
	if err := fenced.FinishFence(); err != nil {
		return err
	}
	m.keeper.RemoveEmptyParents(fenced.As(r.Ref))
	return nil
}
