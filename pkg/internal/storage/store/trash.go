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
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const trashInterval = time.Minute

// Purge ends the time of the deleted volumes with these incarnations. It only renames, so it works on a full disk.
func (s *Store) Purge(ctx context.Context, incarnations []string) (err error) {
	for _, p := range s.index.AllPools() {
		for _, info := range s.index.KeptIn(p) {
			if slices.Contains(incarnations, info.Incarnation) {
				err = errors.Join(err, s.purgeNow(ctx, p, info))
			}
		}
	}
	return err
}

func (s *Store) purgeNow(ctx context.Context, p *pool.Pool, info Info) error {
	// An undelete holds this lock too, so it finds the data whole or not at all.
	unlock, err := s.keeper.Lock(ctx, info.Ref)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.keeper.Check(p, keeper.ToWrite, keeper.Briefly); err != nil {
		return err
	}
	i, err := findKept(p, info.Ref, info.Incarnation)
	if i == nil {
		return err
	}

	defer p.TrashDue.Send()
	if err := i.SetAside(i.TrashedDir()); err != nil {
		return err
	}
	return durable.Remove(i.TrashedDir() + record.Suffix)
}

// janitor removes a pool's deleted data once its time is over, and staged data that nothing is working on.
type janitor struct {
	pool   *pool.Pool
	keeper *keeper.Keeper
	index  *index.Index
	log    *slog.Logger

	// before is the outcome of the last pass, and now that of the running one.
	before, now index.TrashStatus
}

func (j *janitor) run(ctx context.Context) time.Duration {
	if j.keeper.Check(j.pool, keeper.ToWatch, keeper.Fully) != nil {
		return trashInterval
	}
	j.now = index.TrashStatus{Failing: map[string]index.Streak{}}

	expired, leftovers := j.listTrash(ctx), j.listLeftovers()
	// A long purge must not hide what can be brought back.
	j.index.NoteTrash(j.pool, index.TrashStatus{Kept: j.now.Kept, Count: j.now.Count, Failing: j.before.Failing, Stuck: j.before.Stuck})

	for _, i := range expired {
		if !j.mayWrite(ctx) {
			return firstRetry
		}
		err := j.purge(ctx, i)
		if err == nil {
			j.now.Count--
		}
		j.note(ctx, "remove deleted "+i.Ref.String(), i.TrashedDir(), err)
	}
	for _, path := range leftovers {
		if !j.mayWrite(ctx) {
			return firstRetry
		}
		leftover := pool.Item{Record: kinds.OfLeftover(path), Pool: j.pool}
		j.note(ctx, "remove unfinished data", path, j.removeData(ctx, leftover, path))
	}

	j.index.NoteTrash(j.pool, j.now)
	j.before = j.now
	for _, s := range j.now.Failing {
		if s.Count == 1 {
			return firstRetry
		}
	}
	return trashInterval
}

func (j *janitor) mayWrite(ctx context.Context) bool {
	return ctx.Err() == nil && j.keeper.Check(j.pool, keeper.ToWrite, keeper.Fully) == nil
}

// note takes the outcome of removing a path, and counts what is left there.
func (j *janitor) note(ctx context.Context, work, path string, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}

	left, _ := tree.Measure(path, ctx.Err) // As much as can be measured is counted.
	j.now.Stuck += left.Bytes
	j.fail(path, index.Failure{Work: work, Err: err, Fix: fixFor(err, path), Bytes: left.Bytes})
}

func (j *janitor) fail(path string, failure index.Failure) {
	j.now.Failing[path] = j.before.Failing[path].Extended(failure)
	j.log.Warn("Cannot "+failure.Work+"; will try again", "pool", j.pool.Name, "err", failure.Err)
}

func (j *janitor) list(dir string) []os.DirEntry {
	path := j.pool.Join(dir)
	files, err := os.ReadDir(path)
	if err != nil {
		j.fail(path, index.Failure{Work: "list " + dir, Err: err, Fix: fixFor(err, path)})
	}
	return files
}

// listTrash notes what is kept, and returns what has expired.
func (j *janitor) listTrash(ctx context.Context) (expired []pool.Item) {
	for _, file := range j.list(record.TrashDir) {
		incarnation, isRecord := strings.CutSuffix(file.Name(), record.Suffix)
		if !isRecord {
			continue
		}
		j.now.Count++

		i, err := j.sort(ctx, incarnation)
		if i != nil {
			expired = append(expired, *i)
		}
		// A record that has gone meanwhile was undeleted.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			path := j.pool.Join(record.TrashDir, incarnation)
			fix := "if the data is not wanted, remove " + path + " and its " + record.Suffix + " file on the node"
			j.fail(path, index.Failure{Work: "read a record in the trash", Err: err, Fix: fix})
		}
	}
	return expired
}

// sort returns deleted data if its time is over, and otherwise notes it as kept.
func (j *janitor) sort(ctx context.Context, incarnation string) (*pool.Item, error) {
	rec, err := record.LoadTrashed(j.pool.Path, incarnation)
	if err != nil {
		return nil, err
	}

	ref := Ref{ID: volume.IDFor(rec.Name), Snapshot: rec.Path == record.SnapshotPath(incarnation)}
	i := pool.Item{Record: rec, Ref: ref, Pool: j.pool}
	if time.Now().After(rec.KeepUntil) {
		return &i, nil
	}

	found, err := pool.Exists(i.TrashedDir())
	if found {
		j.now.Kept = append(j.now.Kept, Info{
			Ref: ref, Incarnation: incarnation, Pool: j.pool.Name, Path: i.TrashedDir(), Created: rec.Created,
			Kind: rec.Kind, Size: rec.Size, Used: j.measureKept(ctx, i), Claim: rec.Claim, Recipe: rec.Recipe, KeepUntil: rec.KeepUntil,
		})
	}
	return nil, err
}

// measureKept walks deleted data only once, since that does not change.
func (j *janitor) measureKept(ctx context.Context, i pool.Item) int64 {
	for _, known := range j.before.Kept {
		if known.Incarnation == i.Incarnation {
			return known.Used
		}
	}
	usage, _ := i.Backend().Measure(i.DataAt(i.TrashedDir()), ctx.Err) // As much as can be measured is counted.
	return usage.Bytes
}

// listLeftovers returns the staged data that nothing is working on.
func (j *janitor) listLeftovers() (paths []string) {
	for _, file := range j.list(record.StagingDir) {
		if !j.index.IsStaging(strings.TrimSuffix(file.Name(), copies.ScratchSuffix)) {
			paths = append(paths, j.pool.Join(record.StagingDir, file.Name()))
		}
	}
	return paths
}

func (j *janitor) purge(ctx context.Context, i pool.Item) error {
	recordPath := i.TrashedDir() + record.Suffix
	if !i.KeepUntil.IsZero() {
		// An undelete that began in time ends first. One that begins later finds the time over.
		unlock, err := j.keeper.Lock(ctx, i.Ref)
		if err != nil {
			return err
		}
		unlock()

		stillDeleted, err := pool.Exists(recordPath)
		if !stillDeleted {
			return err
		}
	}

	if err := j.removeData(ctx, i, i.TrashedDir()); err != nil {
		return err
	}
	return durable.Remove(recordPath)
}

func (j *janitor) removeData(ctx context.Context, i pool.Item, path string) error {
	// This goes first: once the tree is gone, nothing else may lead to what the backend has registered.
	if err := i.Unregister(); err != nil {
		return err
	}

	err := tree.Remove(path, func() error { return cmp.Or(ctx.Err(), j.pool.CheckCurrent()) })
	j.index.TellRoom()
	if err != nil {
		return err
	}
	return durable.SyncDir(filepath.Dir(path))
}
