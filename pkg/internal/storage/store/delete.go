package store

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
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
	// Claim, if set, is the last that the volume has had. The trash shows the data under that one, and to its namespace.
	Claim volume.Claim
}

// Delete moves a volume or snapshot to the trash, which is emptied in the background.
// It succeeds if the data surely is not on this node.
func (s *Store) Delete(ctx context.Context, ref Ref, order Order) error {
	unlock, err := s.keeper.Lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()

	if err := s.builder.Cancel(ctx, ref); err != nil {
		return err
	}
	s.expected.Delete(ref)
	s.index.Release(ref)

	i, err := s.keeper.Find(ref, order.PoolUUID, keeper.ToWrite)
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
func (s *Store) setKeepUntil(i *pool.Item, order Order) error {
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
	return s.keeper.Save(i, i.With(func(r *record.Record) {
		r.KeepUntil, r.Recipe.ClaimManifest = keepUntil, order.ClaimManifest
		r.Claim = cmp.Or(order.Claim, r.Claim)
	}))
}

func (s *Store) checkUnused(i pool.Item) error {
	live, err := i.Live()
	switch {
	case err != nil:
		return err
	case len(live) > 0:
		return volume.Errorf(volume.ErrInUse, "%s is still mounted at %s: end that pod first", i.Ref, live[0].Target)
	case s.builder.IsRead(i.Ref):
		return volume.Errorf(volume.ErrInUse, "%s is being copied, and can be deleted when the copy is done", i.Ref)
	}
	return s.checkStaying(i)
}

// disown makes a volume a plain directory.
func (s *Store) disown(i pool.Item) error {
	if err := s.checkUnused(i); err != nil {
		return err
	}
	defer i.Pool.HoldRecords()()

	if err := i.Unregister(); err != nil {
		return err
	}
	if err := durable.Remove(i.RecordPath()); err != nil {
		return err
	}
	if err := durable.SyncDir(filepath.Dir(i.RecordPath())); err != nil {
		return err
	}

	s.index.Remove(i.Ref)
	s.options.State.DropNotedPublications(i.Record)
	return nil
}

// discard needs only renames, so it works on a full disk. The first one is the point of no return.
func (s *Store) discard(i pool.Item) error {
	if err := s.checkUnused(i); err != nil {
		return err
	}
	defer i.Pool.HoldRecords()()

	if err := trashData(i); err != nil {
		return err
	}
	if err := i.TrashRecord(); err != nil {
		return err
	}

	s.index.NoteTrashed(i.Pool)
	s.index.Remove(i.Ref)
	s.options.State.DropNotedPublications(i.Record)
	s.keeper.RemoveEmptyParents(i)
	i.Pool.TrashDue.Send()
	return nil
}

// trashData moves the item's directory to the trash, or whatever is left in its place.
func trashData(i pool.Item) error {
	err := i.CheckData()
	lost := errors.Is(err, volume.ErrDataLost)
	switch {
	case lost && strings.Contains(i.Path, "/"):
		return nil // The path may lead through a link, to somebody else's data.
	case err != nil && !lost:
		return err
	}

	if err := i.DetachUnused(); err != nil {
		return err
	}
	return pool.MoveIfThere(i.Dir(), i.TrashedDir())
}

// checkStaying refuses a change to data that is being rolled back, or is about to be fenced.
func (s *Store) checkStaying(i pool.Item) error {
	return cmp.Or(s.Replicas.CheckNotLeaving(i), i.CheckNotHeld())
}
