package backups

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

type deletionKey struct{ store, volume string }

// joinDeletions counts a deletion until it leaves. Of those in one repository, only the last to leave prunes it.
func (s *Service) joinDeletions(spec api.StoreTaskSpec) (leave func() (isLast bool)) {
	key := deletionKey{spec.Store, spec.Volume}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deletions[key]++

	return sync.OnceValue(func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.deletions[key]--
		if s.deletions[key] > 0 {
			return false
		}
		delete(s.deletions, key)
		return true
	})
}

// forget also removes what the backup's failed tries have left.
func (o opened) forget(ctx context.Context, spec api.StoreTaskSpec, leave func() (isLast bool)) error {
	err := o.write(ctx, spec.Volume, func(r restic.Repository) error {
		if err := removeSnapshots(ctx, r, backup.SnapshotTag(spec.Snapshot)); err != nil {
			return err
		}
		if !leave() {
			return nil
		}
		return freeRoom(ctx, r)
	})
	if !errors.Is(err, restic.ErrNoRepository) {
		return err
	}
	// That there is nothing to delete is known only if this is the store, and not a place at which it is not mounted.
	if _, err := o.readCatalogue(ctx); !errors.Is(err, volume.ErrBadBackup) {
		return err
	}
	return nil
}

// removeSnapshots looks afterwards, since restic reports no error if the store refuses.
func removeSnapshots(ctx context.Context, r restic.Repository, tag string) error {
	snapshots, err := r.Snapshots(ctx, tag)
	if err != nil || len(snapshots) == 0 {
		return err
	}
	var ids []string
	for _, snapshot := range snapshots {
		ids = append(ids, snapshot.ID)
	}
	refusal := r.Forget(ctx, ids)
	if refusal != nil && !errors.Is(refusal, restic.ErrRefused) {
		return refusal
	}

	left, err := r.Snapshots(ctx, tag)
	if err != nil || len(left) == 0 {
		return err
	}
	return volume.Errorf(volume.ErrUnsupported, "the backup is NOT deleted, since the store lets nothing be deleted, as an append-only one does: "+
		"to free its room, run restic forget --prune %s on that repository, from a machine that may delete", strings.Join(ids, " "))
}

func freeRoom(ctx context.Context, r restic.Repository) error {
	err := r.Prune(ctx)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, volume.ErrBadBackup):
		return fmt.Errorf("the backup is deleted, but its room is freed only with the last damaged backup of its volume: "+
			"check the others, and delete those that fail: %w", err)
	}
	// A store that is too full to repack in has room after this, for the next try.
	_ = r.PruneInPlace(ctx)
	return fmt.Errorf("free the backup's room: %w", err)
}
