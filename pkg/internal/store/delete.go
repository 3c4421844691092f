package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/localpath-csi/localpath/pkg/internal/backend/quota"
	"github.com/localpath-csi/localpath/pkg/internal/durable"
	"github.com/localpath-csi/localpath/pkg/internal/tree"
	"github.com/localpath-csi/localpath/pkg/internal/volume"
)

// Order is an explicit order to delete. Nothing else removes a user's data.
type Order struct {
	// Incarnation, if set, must be that of the data.
	Incarnation string
	// PoolUUID, if set, is the only pool that must be online to show that the data is gone.
	PoolUUID string
	// Abandon limits the order to a volume that was never published.
	Abandon bool
}

// Delete moves a volume or snapshot to the trash, which is emptied in the background.
// It succeeds if the data surely is not on this node.
func (s *Store) Delete(ctx context.Context, ref Ref, order Order) error {
	unlock, err := s.locks.lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.cancelJob(ctx, ref); err != nil {
		return err
	}
	s.release(ref)
	i, err := s.find(ref, order.PoolUUID)
	switch {
	case errors.Is(err, volume.ErrNotFound):
		return nil
	case err != nil:
		return err
	case order.Incarnation != "" && order.Incarnation != i.Incarnation:
		return volume.Errorf(volume.ErrExists, "the order to delete %s is for incarnation %s, but the data on disk is %s, so it is kept",
			ref, order.Incarnation, i.Incarnation)
	case order.Abandon && i.Published:
		return volume.Errorf(volume.ErrExists, "%s has been used by a pod, so it is kept although it has no PV", ref)
	}
	return s.discard(i)
}

// discard needs only renames, so it works on a full disk. The first one is the point of no return.
func (s *Store) discard(i item) error {
	live, err := s.livePublications(i.record)
	if err != nil {
		return err
	}
	if len(live) > 0 {
		return volume.Errorf(volume.ErrInUse, "%s is still mounted at %s: end that pod first", i.ref, live[0].Target)
	}
	var readers int
	s.edit(i, func(e *entry) { readers = e.readers })
	if readers > 0 {
		return volume.Errorf(volume.ErrInUse, "%s is being copied, and can be deleted when the copy is done", i.ref)
	}
	if err := i.checkData(); err == nil || (errors.Is(err, volume.ErrDataLost) && exists(i.dir()) && !strings.Contains(i.Path, "/")) {
		if err := errors.Join(s.detachUnused(i), durable.Move(i.dir(), i.pool.join(trashDir, i.Incarnation))); err != nil {
			return err
		}
	} else if !errors.Is(err, volume.ErrDataLost) {
		return err
	}
	if err := i.pool.trashRecord(i.ref, i.record); err != nil {
		return err
	}
	s.locked(func() {
		s.setEntry(i.ref, nil)
		s.watcher.Room()
	})
	s.trashFull.send()
	return nil
}

func (p *pool) trashRecord(ref Ref, rec *record) error {
	return durable.Move(p.recordPath(ref), p.join(trashDir, rec.Incarnation+recordSuffix))
}

func (s *Store) emptyTrash() {
	for _, p := range s.allPools() {
		if s.check(p) != nil {
			continue
		}
		if err := errors.Join(s.emptyPoolTrash(p), s.removeLeftovers(p)); err != nil && s.background.Err() == nil {
			s.options.Log.Warn("Cannot remove deleted data; will try again", "pool", p.name, "err", err)
		}
	}
}

func (s *Store) emptyPoolTrash(p *pool) error {
	files, err := os.ReadDir(p.join(trashDir))
	errs := []error{err}
	for _, file := range files {
		incarnation, isRecord := strings.CutSuffix(file.Name(), recordSuffix)
		if !isRecord || !incarnationForm.MatchString(incarnation) {
			continue
		}
		path := p.join(trashDir, file.Name())
		rec, err := durable.Load[record](path)
		if err == nil {
			err = s.removeData(p, p.join(trashDir, incarnation), rec.Project)
		}
		if err == nil {
			err = os.Remove(path)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// removeLeftovers removes staged data that has no record and that nothing is working on.
func (s *Store) removeLeftovers(p *pool) error {
	files, err := os.ReadDir(p.join(stagingDir))
	errs := []error{err}
	for _, file := range files {
		if path := p.join(stagingDir, file.Name()); !s.isStaging(p, file.Name()) {
			errs = append(errs, s.removeData(p, path, quota.ProjectOf(path)))
		}
	}
	return errors.Join(errs...)
}

func (s *Store) isStaging(p *pool, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.reservations {
		if r.pool == p && r.staging == name {
			return true
		}
	}
	return false
}

func (s *Store) removeData(p *pool, path string, project uint32) error {
	// The limit goes first: once the tree is gone, nothing else may remember the id.
	if project != 0 && quota.Enforced(p.path) {
		if err := quota.SetLimit(p.path, project, 0); err != nil {
			return err
		}
	}
	if err := tree.Remove(path, s.background.Err); err != nil {
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	s.locked(func() { s.watcher.Room() })
	return durable.SyncDir(filepath.Dir(path))
}
