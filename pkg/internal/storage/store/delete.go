package store

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Order is an explicit order to delete. Nothing else removes a user's data.
type Order struct {
	// Incarnation, if set, must be that of the data.
	Incarnation string
	// PoolUUID, if set, is the only pool that must be online to show that the data is gone.
	PoolUUID string
	// Abandon limits the order to a volume that we made and never published.
	Abandon bool
	// Disown drops the record and leaves the data where it is.
	Disown bool
	// KeepFor is how long the data can be brought back. Nil means as the volume's class said.
	KeepFor *time.Duration
	// ClaimManifest is kept with the data, for as long as that can be brought back.
	ClaimManifest string
}

// Delete moves a volume or snapshot to the trash, which is emptied in the background.
// It succeeds if the data surely is not on this node.
func (s *Store) Delete(ctx context.Context, ref Ref, order Order) error {
	unlock, err := s.locks.Lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()

	if err := s.jobs.cancel(ctx, ref); err != nil {
		return err
	}
	s.jobs.expect(ref, nil)
	s.index.release(ref)

	i, err := s.find(ref, order.PoolUUID, toWrite)
	switch {
	case errors.Is(err, volume.ErrNotFound):
		return nil
	case err != nil:
		return err
	case order.Incarnation != "" && order.Incarnation != i.Incarnation:
		return volume.Errorf(volume.ErrExists, "the order to delete %s is for incarnation %s, but the data on disk is %s, "+
			"so it is kept", ref, order.Incarnation, i.Incarnation)
	case order.Abandon && i.Published:
		return volume.Errorf(volume.ErrExists, "%s has been used by a pod, so it is kept although it has no PV", ref)
	case order.Disown || (order.Abandon && i.Adopted):
		return s.disown(i)
	}

	if err := s.setKeepUntil(&i, order); err != nil {
		return err
	}
	return s.discard(i)
}

// setKeepUntil writes nothing for data that is not kept, so that it can be deleted from a full disk.
func (s *Store) setKeepUntil(i *item, order Order) error {
	keepFor := i.Recipe.KeepDeleted
	if order.KeepFor != nil {
		keepFor = *order.KeepFor
	}

	var keepUntil time.Time
	if keepFor > 0 && !order.Abandon {
		keepUntil = time.Now().Add(keepFor).UTC()
	}
	if keepUntil.Equal(i.KeepUntil) {
		return nil
	}

	if err := s.checkUnused(*i); err != nil {
		return err
	}
	return s.save(i, i.With(func(r *record.Record) { r.KeepUntil, r.Recipe.ClaimManifest = keepUntil, order.ClaimManifest }))
}

func (s *Store) checkUnused(i item) error {
	live, err := i.live()
	switch {
	case err != nil:
		return err
	case len(live) > 0:
		return volume.Errorf(volume.ErrInUse, "%s is still mounted at %s: end that pod first", i.ref, live[0].Target)
	case s.jobs.readingOf(i.ref).copies > 0:
		return volume.Errorf(volume.ErrInUse, "%s is being copied, and can be deleted when the copy is done", i.ref)
	}
	return s.checkStaying(i)
}

// disown makes a volume a plain directory.
func (s *Store) disown(i item) error {
	if err := s.checkUnused(i); err != nil {
		return err
	}
	defer i.pool.holdRecords()()

	if err := i.unregister(); err != nil {
		return err
	}
	if err := removeIfThere(i.recordPath()); err != nil {
		return err
	}
	if err := durable.SyncDir(filepath.Dir(i.recordPath())); err != nil {
		return err
	}

	s.index.remove(i.ref)
	s.options.State.DropNotedPublications(i.Record)
	return nil
}

// discard needs only renames, so it works on a full disk. The first one is the point of no return.
func (s *Store) discard(i item) error {
	if err := s.checkUnused(i); err != nil {
		return err
	}
	defer i.pool.holdRecords()()

	if err := i.trashData(); err != nil {
		return err
	}
	if err := i.trashRecord(); err != nil {
		return err
	}

	s.index.locked(func() { i.pool.trash.count++ })
	s.index.remove(i.ref)
	s.options.State.DropNotedPublications(i.Record)
	s.removeEmptyParents(i)
	i.pool.trashDue.send()
	return nil
}

// trashData moves the item's directory to the trash, or whatever is left in its place.
func (i item) trashData() error {
	err := i.checkData()
	lost := errors.Is(err, volume.ErrDataLost)
	switch {
	case lost && strings.Contains(i.Path, "/"):
		return nil // The path may lead through a link, to somebody else's data.
	case err != nil && !lost:
		return err
	}

	if err := i.detachUnused(); err != nil {
		return err
	}
	return moveIfThere(i.dir(), i.trashedDir())
}
