package store

import (
	"context"
	"errors"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Unpublish takes a volume from a target. It works whatever has become of the volume, so that a pod can always end.
// Only a volume that is a file must wait for a stalled pool, since its last unmount writes to that file.
func (s *Store) Unpublish(ctx context.Context, id volume.ID, target string) error {
	ref := Ref{ID: id}
	unlock, err := s.locks.Lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()

	if known, found := s.index.lookUp(ref); found && known.isFile() {
		if err := s.keeper.check(known.pool, toWrite, fully); isWaiting(err) {
			return err
		}
	}
	if err := s.mounter.Unpublish(target); err != nil {
		return err
	}

	i, err := s.find(ref, "", toWrite)
	if err != nil {
		return nil // The sampler drops the publication once the pool is back.
	}
	return s.forget(&i, target)
}

// forget drops a publication that is no longer mounted, with its pin and whatever else lived for it.
func (s *Store) forget(i *item, target string) error {
	if _, known := i.PublicationAt(target); known {
		next := i.Without(target)
		err := s.save(i, next)
		if err != nil && !cannotWrite(err) {
			return err
		}
		// One that stays on a full disk does no harm, as the kernel is asked too.
		s.index.adopt(i, next)
	}
	if i.isSpent() {
		return s.discard(*i)
	}

	s.index.edit(*i, func(e *entry) { e.stale = true })
	s.index.tellItem(i.ref)
	for _, feed := range s.jobs.feedsOf(i.ref) {
		feed.wake.send()
		feed.changed()
	}
	return i.detachUnused()
}

// isSpent reports whether the item is an inline volume that has outlived its pod.
func (i item) isSpent() bool { return i.Inline && len(i.Publications) == 0 }

// endedTargets returns the targets of the publications whose pods are gone.
func (i item) endedTargets() (targets []string, err error) {
	for _, p := range i.Publications {
		lives, err := exists(p.PodDir())
		if err != nil {
			return nil, err
		}
		if !lives {
			targets = append(targets, p.Target)
		}
	}
	return targets, nil
}

// forgetEndedPods drops the publications of pods that ended while the driver was down, or their pool offline.
func (s *Store) forgetEndedPods(ref Ref) error {
	unlock, free := s.locks.TryLock(ref)
	if !free {
		return nil
	}
	defer unlock()

	i, found := s.index.lookUp(ref)
	if !found {
		return nil
	}
	ended, err := i.endedTargets()
	if err != nil || (len(ended) == 0 && !i.isSpent()) {
		return err
	}

	i, err = s.find(ref, "", toWrite)
	if err != nil {
		return err
	}
	if i.isSpent() {
		return s.discard(i)
	}
	for _, target := range ended {
		err = errors.Join(err, s.forget(&i, target))
	}
	return err
}
