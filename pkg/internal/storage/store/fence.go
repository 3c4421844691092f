package store

import (
	"cmp"
	"context"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// findServing returns the very data that a replica names.
func (s *Store) findServing(r Replica) (item, error) {
	i, err := s.findData(r.Ref, toWrite)
	if err != nil {
		return item{}, err
	}
	poolUUID := s.index.statusOf(i.pool).uuid
	if i.Incarnation != r.Incarnation || poolUUID != r.PoolUUID || i.Epoch > r.Epoch {
		return item{}, volume.Errorf(volume.ErrExists,
			"incarnation %s of %s at epoch %d in pool %s is asked for, but the data on disk is %s at %d in pool %s: ask again",
			r.Incarnation, r.Ref, r.Epoch, r.PoolUUID, i.Incarnation, i.Epoch, poolUUID)
	}
	return i, nil
}

// HandOver fences a replica whose follower has all of it. With ErrBusy it is too early for that.
func (f *Feed) HandOver(ctx context.Context) error {
	return f.fence(ctx, func() bool { return !f.Progress().Instant.IsZero() })
}

// Supersede fences a replica that another has taken over from without it. With ErrBusy it is still in use.
func (f *Feed) Supersede(ctx context.Context) error {
	return f.fence(ctx, func() bool { return true })
}

func (f *Feed) fence(ctx context.Context, isDue func() bool) error {
	s, r := f.store, f.source()
	unlock, err := s.locks.Lock(ctx, r.Ref)
	if err != nil {
		return err
	}
	defer unlock()

	i, err := s.findServing(r)
	if err != nil {
		return err
	}
	live, err := i.live()
	if err != nil {
		return err
	}
	if !isDue() || !f.holds() || len(live) > 0 || s.jobs.readingOf(r.Ref).copies > 0 {
		return volume.Errorf(volume.ErrBusy, "%s is mounted, is being copied, or has not been sent whole", r.Ref)
	}
	if err := cmp.Or(makeMovesDir(i.pool), i.detachUnused()); err != nil {
		return err
	}

	fenced := i.as(r.spare(record.Fenced))
	fenced.Record = i.With(func(rec *record.Record) {
		rec.Replica, rec.Publications, rec.Rollback = r.showing(time.Now()), nil, nil
	})
	if err := s.renameRecord(i, fenced); err != nil {
		return err
	}
	return s.FinishFence(r)
}

func (s *Store) renameRecord(served, fenced item) error {
	defer served.pool.holdRecords()()
	err := durable.Move(served.recordPath(), fenced.recordPath())
	// A rename whose sync has failed may last, so the volume is served no more.
	if there, _ := exists(served.recordPath()); there {
		return err
	}
	s.index.rename(served.ref, fenced)
	s.options.State.DropNotedPublications(fenced.Record)
	_ = durable.Save(fenced.recordPath(), *fenced.Record) // The rename is the fence, and the disk may be full.
	return err
}

// FinishFence returns nil once a fence is durable, and its data put away. No follower may serve before that.
func (s *Store) FinishFence(r Replica) error {
	fenced, err := s.find(r.spare(record.Fenced), r.PoolUUID, toWrite)
	if err != nil {
		return err
	}
	defer fenced.pool.holdRecords()()
	for _, dir := range []string{record.VolumesDir, record.SnapshotsDir, record.MovesDir} {
		if err := durable.SyncDir(fenced.pool.join(dir)); err != nil {
			return err
		}
	}

	if s.index.ownerOf(fenced.pool, fenced.Path) != nil {
		return nil
	}
	if err := fenced.finishFence(); err != nil {
		return err
	}
	s.removeEmptyParents(fenced.as(r.Ref))
	return nil
}
