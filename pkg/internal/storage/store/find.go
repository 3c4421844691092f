package store

import (
	"cmp"
	"errors"
	"slices"
	"syscall"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// find returns an item whose pool is online. ErrNotFound means that it surely is not on this node:
// if it could be on an offline pool, the error is ErrOffline. A pool UUID, if known, narrows that.
func (s *Store) find(ref Ref, poolUUID string, purpose access) (item, error) {
	pools := s.index.allPools()

	var offline error
	if known, found := s.index.lookUp(ref); found {
		if err := s.keeper.check(known.pool, purpose, fully); err != nil {
			return item{}, err
		}
	} else {
		for _, p := range pools {
			offline = cmp.Or(s.keeper.checkCandidate(p, poolUUID), offline)
		}
	}

	// Checking may have read a pool anew.
	i, found := s.index.lookUp(ref)
	switch {
	case found:
		return i, i.damage
	case !ref.IsSpare() && s.index.hasSpareOf(ref):
		return item{}, s.index.explainSpare(ref)
	case offline != nil:
		return item{}, offline
	case !slices.Equal(pools, s.index.allPools()) || slices.ContainsFunc(pools, (*pool).isRetired):
		return item{}, errRetired
	}
	return item{}, volume.Errorf(volume.ErrNotFound, "%s is in no pool of this node (id %s), and no empty one is made in its place: "+
		"restore its pool; or, %s", ref, s.options.State.ID(), startAfresh(ref))
}

// findData is find for an item whose data must be there too.
func (s *Store) findData(ref Ref, purpose access) (item, error) {
	i, err := s.find(ref, "", purpose)
	if err != nil {
		return item{}, err
	}
	return i, i.checkData()
}

// findEarlier returns what an earlier call has made, or nil if it is for this call to make it.
// An offline pool does not keep the other pools from taking something new.
func (s *Store) findEarlier(ref Ref) (*item, error) {
	if err := s.jobs.outcome(ref); err != nil {
		return nil, err
	}

	i, err := s.findData(ref, toRead)
	if err == nil {
		return &i, nil
	}
	if _, known := s.index.lookUp(ref); known || s.index.hasSpareOf(ref) || errors.Is(err, errRetired) {
		return nil, err
	}
	return nil, nil
}

// save stores a changed record. The caller holds the item's lock.
func (s *Store) save(i *item, next *record.Record) error {
	defer i.pool.holdRecords()()

	if err := durable.Save(i.recordPath(), *next); err != nil {
		return err
	}
	s.options.State.DropNotedPublications(next)
	s.index.adopt(i, next)
	i.pool.overrunDue.send()
	return nil
}

func cannotWrite(err error) bool { return isFull(err) || errors.Is(err, syscall.EROFS) }

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
