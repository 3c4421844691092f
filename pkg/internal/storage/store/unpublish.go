package store

import (
	"context"
	"errors"

	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Unpublish takes a volume from a target. It works whatever has become of the volume, so that a pod can always end.
// Only a volume that is a file must wait for a stalled pool, since its last unmount writes to that file.
func (s *Store) Unpublish(ctx context.Context, id volume.ID, target string) error {
	ref := Ref{ID: id}
	unlock, err := s.keeper.Lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()

	if known, found := s.index.LookUp(ref); found && known.IsFile() {
		if err := s.keeper.Check(known.Pool, keeper.ToWrite, keeper.Fully); pool.IsWaiting(err) {
			return err
		}
	}
	if err := s.mounter.Unpublish(target); err != nil {
		return err
	}

	i, err := s.keeper.Find(ref, "", keeper.ToWrite)
	if err != nil {
		return nil // The sampler drops the publication once the pool is back.
	}
	return s.forget(&i, target)
}

// forget drops a publication that is no longer mounted, with its pin and whatever else lived for it.
func (s *Store) forget(i *pool.Item, target string) error {
	if _, known := i.PublicationAt(target); known {
		next := i.Without(target)
		err := s.keeper.Save(i, next)
		if err != nil && !pool.CannotWrite(err) {
			return err
		}
		// One that stays on a full disk does no harm, as the kernel is asked too.
		s.index.Adopt(i, next)
	}
	if isSpent(*i) {
		return s.discard(*i)
	}

	s.index.NoteWritten(*i)
	s.index.TellItem(i.Ref)
	s.Replicas.NoteUnmount(i.Ref)
	return i.DetachUnused()
}

// isSpent reports whether the item is an inline volume that has outlived its pod.
func isSpent(i pool.Item) bool { return i.Inline && len(i.Publications) == 0 }

// endedTargets returns the targets of the publications whose pods are gone.
func endedTargets(i pool.Item) (targets []string, err error) {
	for _, p := range i.Publications {
		lives, err := pool.Exists(p.PodDir())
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
	unlock, free := s.keeper.TryLock(ref)
	if !free {
		return nil
	}
	defer unlock()

	i, found := s.index.LookUp(ref)
	if !found {
		return nil
	}
	ended, err := endedTargets(i)
	if err != nil || (len(ended) == 0 && !isSpent(i)) {
		return err
	}

	i, err = s.keeper.Find(ref, "", keeper.ToWrite)
	if err != nil {
		return err
	}
	if isSpent(i) {
		return s.discard(i)
	}
	for _, target := range ended {
		err = errors.Join(err, s.forget(&i, target))
	}
	return err
}
