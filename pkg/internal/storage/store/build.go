package store

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// build makes the data in the staging directory, writes the record, and only then moves the data to its place.
// After a crash, staged data with a record is moved on, and staged data without one is removed.
func (s *Store) build(p *plan, fill func(staged backend.Data) error) error {
	return s.buildAll([]*plan{p}, func(staged []backend.Data) error { return fill(staged[0]) })
}

// buildAll is build for data that is filled in one go.
func (s *Store) buildAll(plans []*plan, fill func(staged []backend.Data) error) error {
	usages, err := s.stage(plans, fill)
	for n := 0; err == nil && n < len(plans); n++ {
		err = s.place(plans[n].item(), usages[n])
	}

	explained := err
	for _, p := range plans {
		explained = s.explainFailure(p, err)
	}
	return explained
}

// explainFailure also clears up after a plan that has failed.
func (s *Store) explainFailure(p *plan, err error) error {
	if err == nil {
		return nil
	}

	i := p.item()
	s.index.release(i.ref)
	// If the pool has been renamed, what was staged is now its heir's to remove.
	for _, other := range s.index.allPools() {
		if other.site == i.pool.site {
			other.trashDue.send()
		}
	}
	if isFull(err) {
		return volume.Errorf(volume.ErrNoRoom, "pool %s ran out of room for %s (%w): free some", i.pool.name, i.ref, err)
	}
	return err
}

// stage returns what each plan's data takes.
func (s *Store) stage(plans []*plan, fill func(staged []backend.Data) error) ([]tree.Usage, error) {
	staged := make([]backend.Data, len(plans))
	for n, p := range plans {
		i := p.item()
		if err := s.prepare(i); err != nil {
			return nil, err
		}
		staged[n] = i.dataAt(i.stagedDir())
		staged[n].Allocated = func() { s.index.locked(func() { p.room.allocated = p.footprint }) }
	}
	if err := fill(staged); err != nil {
		return nil, err
	}

	usages := make([]tree.Usage, len(plans))
	for n, p := range plans {
		var err error
		usages[n], err = s.seal(p)
		if err != nil {
			return nil, err
		}
	}
	return usages, nil
}

// seal comes after the last write of new data.
func (s *Store) seal(p *plan) (tree.Usage, error) {
	i := p.item()
	usage, err := tree.Measure(i.stagedDir(), s.background.Err)
	if err != nil {
		return tree.Usage{}, err
	}
	if i.ref.Snapshot {
		i.Footprint, i.Created = usage.Bytes, i.Instant
	}
	i.Shared = min(i.Shared, usage.Bytes)

	// Either pool may have gone offline, or been renamed, during a long copy.
	if err := s.keeper.check(i.pool, toWatch, fully); err != nil {
		return tree.Usage{}, err
	}
	if p.source != nil && p.source.pool != nil {
		return usage, s.checkStillThere(*p.source)
	}
	return usage, nil
}

// syncStaged must succeed before any record names the staged data.
func (i item) syncStaged() error {
	return errors.Join(durable.SyncDir(i.stagedDir()), durable.SyncDir(filepath.Dir(i.stagedDir())))
}

// prepare comes before the first write of new data.
func (s *Store) prepare(i item) error {
	if err := s.keeper.check(i.pool, toWatch, fully); err != nil {
		return err
	}

	taken, err := exists(i.dir())
	if err != nil {
		return err
	}
	if taken {
		return volume.Errorf(volume.ErrExists, "%s exists, but is not of %s: move it away, or use a class with reuseExisting",
			i.dir(), i.ref)
	}
	if err := s.keeper.markHeld(i.pool); err != nil {
		return err
	}

	// Filling may rightly take long, so it is not timed. This small write is, and shows a stall that no probe could see.
	call := i.pool.monitor.Begin()
	defer call.End()
	_ = os.Chtimes(i.pool.join(record.StagingDir), time.Time{}, time.Now())
	return nil
}

// holdPlace makes the directories above a new item's, and keeps them and the pool's records from other work until release.
func (i item) holdPlace() (release func(), err error) {
	releaseRecords := i.pool.holdRecords()
	i.pool.parents.RLock()
	release = func() {
		i.pool.parents.RUnlock()
		releaseRecords()
	}

	if err := i.pool.checkCurrent(); err != nil {
		return release, err
	}
	return release, i.makeParents()
}

func (s *Store) place(i item, usage tree.Usage) error {
	release, err := i.holdPlace()
	defer release()
	if err != nil {
		return err
	}

	err = durable.SaveAfter(i.recordPath(), *i.Record, i.syncStaged)
	if err == nil {
		err = durable.Move(i.stagedDir(), i.dir())
	}
	if err != nil {
		// Data that may have reached its place keeps its record.
		if staged, _ := exists(i.stagedDir()); staged {
			_ = durable.Remove(i.recordPath())
		}
		return err
	}

	s.index.enter(i.ref, &entry{pool: i.pool, record: i.Record, usage: usage, sampled: time.Now(), enforced: i.isEnforced()})
	return nil
}
