package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lock"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const trashInterval = time.Minute

// trashStatus is what the janitor last left in a pool.
type trashStatus struct {
	// kept is the deleted data that can still be brought back, and count is that with all that is not yet removed.
	kept  []Info
	count int
	// failing holds, by path, what could not be removed. It takes stuck bytes, which count against the pool.
	failing map[string]streak
	stuck   int64
}

// Trash returns the deleted volumes that can be brought back.
func (s *Store) Trash() (kept []Info) {
	s.index.locked(func() {
		for _, p := range s.index.pools {
			kept = append(kept, p.trash.kept...)
		}
	})
	return kept
}

// Purge ends the time of the deleted volumes with these incarnations. It only renames, so it works on a full disk.
func (s *Store) Purge(ctx context.Context, incarnations []string) (err error) {
	for _, p := range s.index.allPools() {
		var kept []Info
		s.index.locked(func() { kept = p.trash.kept })
		for _, info := range kept {
			if slices.Contains(incarnations, info.Incarnation) {
				err = errors.Join(err, s.purgeNow(ctx, p, info))
			}
		}
	}
	return err
}

func (s *Store) purgeNow(ctx context.Context, p *pool, info Info) error {
	// An undelete holds this lock too, so it finds the data whole or not at all.
	unlock, err := s.locks.Lock(ctx, info.Ref)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.keeper.check(p, toWrite, briefly); err != nil {
		return err
	}
	i, err := findKept(p, info.Ref, info.Incarnation)
	if i == nil {
		return err
	}

	defer p.trashDue.send()
	if err := i.setAside(i.trashedDir()); err != nil {
		return err
	}
	return removeIfThere(i.trashedDir() + record.Suffix)
}

// janitor removes a pool's deleted data once its time is over, and staged data that nothing is working on.
type janitor struct {
	pool   *pool
	keeper *keeper
	index  *index
	locks  *lock.Set[Ref]
	log    *slog.Logger

	// before is the outcome of the last pass, and now that of the running one.
	before, now trashStatus
}

func (j *janitor) run(ctx context.Context) time.Duration {
	if j.keeper.check(j.pool, toWatch, fully) != nil {
		return trashInterval
	}
	j.now = trashStatus{failing: map[string]streak{}}

	expired, leftovers := j.listTrash(ctx), j.listLeftovers()
	// A long purge must not hide what can be brought back.
	j.report(trashStatus{kept: j.now.kept, count: j.now.count, failing: j.before.failing, stuck: j.before.stuck})

	for _, i := range expired {
		if !j.mayWrite(ctx) {
			return firstRetry
		}
		err := j.purge(ctx, i)
		if err == nil {
			j.now.count--
		}
		j.note(ctx, "remove deleted "+i.ref.String(), i.trashedDir(), err)
	}
	for _, path := range leftovers {
		if !j.mayWrite(ctx) {
			return firstRetry
		}
		leftover := item{Record: kinds.OfLeftover(path), pool: j.pool}
		j.note(ctx, "remove unfinished data", path, j.removeData(ctx, leftover, path))
	}

	j.report(j.now)
	j.before = j.now
	for _, s := range j.now.failing {
		if s.count == 1 {
			return firstRetry
		}
	}
	return trashInterval
}

func (j *janitor) mayWrite(ctx context.Context) bool {
	return ctx.Err() == nil && j.keeper.check(j.pool, toWrite, fully) == nil
}

func (j *janitor) report(status trashStatus) {
	j.index.locked(func() {
		old := j.pool.trash
		j.pool.trash = status
		if !slices.Equal(old.kept, status.kept) || old.count != status.count || len(old.failing)+len(status.failing) > 0 {
			j.index.watcher.Room()
		}
	})
}

// note takes the outcome of removing a path, and counts what is left there.
func (j *janitor) note(ctx context.Context, work, path string, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}

	left, _ := tree.Measure(path, ctx.Err) // As much as can be measured is counted.
	j.now.stuck += left.Bytes
	j.fail(path, Failure{Work: work, Err: err, Fix: fixFor(err, path), Bytes: left.Bytes})
}

func (j *janitor) fail(path string, failure Failure) {
	j.now.failing[path] = j.before.failing[path].extended(failure)
	j.log.Warn("Cannot "+failure.Work+"; will try again", "pool", j.pool.name, "err", failure.Err)
}

func (j *janitor) list(dir string) []os.DirEntry {
	path := j.pool.join(dir)
	files, err := os.ReadDir(path)
	if err != nil {
		j.fail(path, Failure{Work: "list " + dir, Err: err, Fix: fixFor(err, path)})
	}
	return files
}

// listTrash notes what is kept, and returns what has expired.
func (j *janitor) listTrash(ctx context.Context) (expired []item) {
	for _, file := range j.list(record.TrashDir) {
		incarnation, isRecord := strings.CutSuffix(file.Name(), record.Suffix)
		if !isRecord {
			continue
		}
		j.now.count++

		i, err := j.sort(ctx, incarnation)
		if i != nil {
			expired = append(expired, *i)
		}
		// A record that has gone meanwhile was undeleted.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			path := j.pool.join(record.TrashDir, incarnation)
			fix := "if the data is not wanted, remove " + path + " and its " + record.Suffix + " file on the node"
			j.fail(path, Failure{Work: "read a record in the trash", Err: err, Fix: fix})
		}
	}
	return expired
}

// sort returns deleted data if its time is over, and otherwise notes it as kept.
func (j *janitor) sort(ctx context.Context, incarnation string) (*item, error) {
	rec, err := record.LoadTrashed(j.pool.path, incarnation)
	if err != nil {
		return nil, err
	}

	ref := Ref{ID: volume.IDFor(rec.Name), Snapshot: rec.Path == record.SnapshotPath(incarnation)}
	i := item{Record: rec, ref: ref, pool: j.pool}
	if time.Now().After(rec.KeepUntil) {
		return &i, nil
	}

	found, err := exists(i.trashedDir())
	if found {
		j.now.kept = append(j.now.kept, Info{
			Ref: ref, Incarnation: incarnation, Pool: j.pool.name, Path: i.trashedDir(),
			Kind: rec.Kind, Size: rec.Size, Used: j.measureKept(ctx, i), Claim: rec.Claim, Recipe: rec.Recipe, KeepUntil: rec.KeepUntil,
		})
	}
	return nil, err
}

// measureKept walks deleted data only once, since that does not change.
func (j *janitor) measureKept(ctx context.Context, i item) int64 {
	for _, known := range j.before.kept {
		if known.Incarnation == i.Incarnation {
			return known.Used
		}
	}
	usage, _ := i.backend().Measure(i.dataAt(i.trashedDir()), ctx.Err) // As much as can be measured is counted.
	return usage.Bytes
}

// listLeftovers returns the staged data that nothing is working on.
func (j *janitor) listLeftovers() (paths []string) {
	for _, file := range j.list(record.StagingDir) {
		if !j.index.isStaging(strings.TrimSuffix(file.Name(), copies.ScratchSuffix)) {
			paths = append(paths, j.pool.join(record.StagingDir, file.Name()))
		}
	}
	return paths
}

func (x *index) isStaging(name string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()

	for _, r := range x.reservations {
		if r.staging == name {
			return true
		}
	}
	return x.scratches[name]
}

func (j *janitor) purge(ctx context.Context, i item) error {
	recordPath := i.trashedDir() + record.Suffix
	if !i.KeepUntil.IsZero() {
		// An undelete that began in time ends first. One that begins later finds the time over.
		unlock, err := j.locks.Lock(ctx, i.ref)
		if err != nil {
			return err
		}
		unlock()

		stillDeleted, err := exists(recordPath)
		if !stillDeleted {
			return err
		}
	}

	if err := j.removeData(ctx, i, i.trashedDir()); err != nil {
		return err
	}
	return removeIfThere(recordPath)
}

func removeIfThere(path string) error {
	if err := durable.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (j *janitor) removeData(ctx context.Context, i item, path string) error {
	// This goes first: once the tree is gone, nothing else may lead to what the backend has registered.
	if err := i.unregister(); err != nil {
		return err
	}

	err := tree.Remove(path, func() error { return cmp.Or(ctx.Err(), j.pool.checkCurrent()) })
	j.index.tellRoom()
	if err != nil {
		return err
	}
	return durable.SyncDir(filepath.Dir(path))
}
