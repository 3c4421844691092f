package store

import (
	"context"
	"errors"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Promote makes a whole follower, or a fenced replica, the one that serves at r.Epoch.
// Its caller must know that no other replica can be written to.
func (s *Store) Promote(ctx context.Context, r Replica) error {
	unlock, err := s.lockAll(ctx, []Ref{r.Ref, r.spare(record.Following), r.spare(record.Fenced)})
	if err != nil {
		return err
	}
	defer unlock()

	i, found, err := s.findReplica(r, toWrite)
	switch {
	case err != nil || (found && !i.ref.IsSpare()):
		return err
	case !found || i.Replica.Instant.IsZero() || i.checkData() != nil:
		return volume.Errorf(volume.ErrDataLost, "the replica of %s here is missing or not whole, so it is not served: see localpath doctor", r.Ref)
	case r.Epoch <= i.Epoch:
		return volume.Errorf(volume.ErrExists, "%s has epoch %d, so an order to serve at %d is out of date", i.ref, i.Epoch, r.Epoch)
	}
	if other, found := s.index.lookUp(r.Ref); found {
		return volume.Errorf(volume.ErrBusy, "%s is not served until that in pool %s is fenced", i.ref, other.pool.name)
	}

	// The epoch counts only from the rename on. A spare that had it already would refuse this order after a crash.
	next := *i.Replica
	next.NextEpoch = r.Epoch
	if err := s.save(&i, i.With(func(rec *record.Record) { rec.Replica = &next })); err != nil {
		return err
	}
	served, err := s.putInPlace(i)
	if err != nil {
		return err
	}
	served.pool.sampleDue.send()
	return s.noteData(served)
}

func (s *Store) putInPlace(spare item) (item, error) {
	served := spare.as(spare.ref.Served())
	defer served.pool.holdRecords()()
	served.pool.parents.RLock()
	defer served.pool.parents.RUnlock()

	if err := served.makeParents(); err != nil {
		return served, err
	}
	taken, err := exists(served.dir())
	if err != nil {
		return served, err
	}
	if taken {
		return served, volume.Errorf(volume.ErrExists, "%s has appeared in the place of %s: move it away", served.dir(), served.ref)
	}

	if err := durable.Move(spare.recordPath(), served.recordPath()); err != nil {
		return served, err
	}
	err = served.finishPromotion()
	if stuck, _ := exists(spare.dir()); stuck {
		return served, errors.Join(err, durable.Move(served.recordPath(), spare.recordPath()))
	}
	s.index.rename(spare.ref, served)
	return served, err
}

// finishPromotion puts a promoted replica's data where its record now says that it is.
func (i *item) finishPromotion() error {
	if i.Replica == nil {
		return nil
	}
	for _, role := range []record.Role{record.Following, record.Fenced} {
		spare := record.Spare{ID: i.Replica.ID, Role: role}
		if err := spare.Validate(); err != nil {
			return err
		}
		if err := moveIfThere(spare.DirIn(i.pool.path), i.dir()); err != nil {
			return err
		}
	}

	i.Record = i.With(func(r *record.Record) { r.Epoch, r.Replica = max(r.Epoch, r.Replica.NextEpoch), nil })
	// A record that stays as it was on a full disk is read in this same way again.
	if err := durable.Save(i.recordPath(), *i.Record); !cannotWrite(err) {
		return err
	}
	return nil
}

// Discard removes a spare that has this role. It never touches a replica that serves.
func (s *Store) Discard(ctx context.Context, r Replica, role record.Role) error {
	ref := r.spare(role)
	if err := ref.Spare.Validate(); err != nil {
		return err
	}
	unlock, err := s.locks.Lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()

	p, err := s.poolOf(r, toWrite)
	if errors.Is(err, volume.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}

	defer p.holdRecords()()
	// The record goes first. Without its data, it would pass for a fence that was cut short.
	spare := item{ref: ref, pool: p}
	if err := spare.setAside(spare.recordPath()); err != nil {
		return err
	}
	s.index.remove(ref)
	return spare.setAside(spare.dir())
}
