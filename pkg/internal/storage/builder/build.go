// Package builder makes new data by stage, record and rename, and runs the copies that fill it in the background.
// It never removes or replaces data that has a record, and leaves it to its callers what to make.
//
// After a crash, staged data with a record is moved on, and without one it is removed.
package builder

import (
	"os"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Build makes the data in the staging directory, writes the record, and only then moves the data to its place.
// After a crash, staged data with a record is moved on, and staged data without one is removed.
func (b *Builder) Build(p *Plan, fill func(staged backend.Data) error) error {
	return b.BuildAll([]*Plan{p}, func(staged []backend.Data) error { return fill(staged[0]) })
}

// BuildAll is Build for data that is filled in one go.
func (b *Builder) BuildAll(plans []*Plan, fill func(staged []backend.Data) error) error {
	usages, err := b.Stage(plans, fill)
	for n := 0; err == nil && n < len(plans); n++ {
		err = b.place(plans[n].Item(), usages[n])
	}

	explained := err
	for _, p := range plans {
		explained = b.ExplainFailure(p, err)
	}
	return explained
}

// ExplainFailure also clears up after a plan that has failed.
func (b *Builder) ExplainFailure(p *Plan, err error) error {
	if err == nil {
		return nil
	}

	i := p.Item()
	b.Index.Release(i.Ref)
	// If the pool has been renamed, what was staged is now its heir's to remove.
	for _, other := range b.Index.AllPools() {
		if other.Location == i.Pool.Location {
			other.TrashDue.Send()
		}
	}
	if pool.IsFull(err) {
		return volume.Errorf(volume.ErrNoRoom, "pool %s ran out of room for %s (%w): free some", i.Pool.Name, i.Ref, err)
	}
	return err
}

// Stage returns what each plan's data takes.
func (b *Builder) Stage(plans []*Plan, fill func(staged []backend.Data) error) ([]tree.Usage, error) {
	staged := make([]backend.Data, len(plans))
	for n, p := range plans {
		i := p.Item()
		if err := b.Prepare(i); err != nil {
			return nil, err
		}
		staged[n] = i.DataAt(i.StagedDir())
		staged[n].Allocated = func() { b.Index.NoteAllocated(p.Room, p.Footprint) }
	}
	if err := fill(staged); err != nil {
		return nil, err
	}

	usages := make([]tree.Usage, len(plans))
	for n, p := range plans {
		var err error
		usages[n], err = b.seal(p)
		if err != nil {
			return nil, err
		}
	}
	return usages, nil
}

// seal comes after the last write of new data.
func (b *Builder) seal(p *Plan) (tree.Usage, error) {
	i := p.Item()
	usage, err := tree.Measure(i.StagedDir(), b.Background.Err)
	if err != nil {
		return tree.Usage{}, err
	}
	if i.Ref.Snapshot {
		i.Footprint, i.Created = usage.Bytes, i.Instant
	}
	i.Shared = min(i.Shared, usage.Bytes)

	// Either pool may have gone offline, or been renamed, during a long copy.
	if err := b.Keeper.Check(i.Pool, keeper.ToWatch, keeper.Fully); err != nil {
		return tree.Usage{}, err
	}
	if p.Source != nil && p.Source.Pool != nil {
		return usage, b.Keeper.CheckStillThere(*p.Source)
	}
	return usage, nil
}

// Prepare comes before the first write of new data.
func (b *Builder) Prepare(i pool.Item) error {
	if err := b.Keeper.Check(i.Pool, keeper.ToWatch, keeper.Fully); err != nil {
		return err
	}

	taken, err := pool.Exists(i.Dir())
	if err != nil {
		return err
	}
	if taken {
		return volume.Errorf(volume.ErrExists, "%s exists, but is not of %s: move it away, or use a class with reuseExisting",
			i.Dir(), i.Ref)
	}
	if err := b.Keeper.MarkHeld(i.Pool); err != nil {
		return err
	}

	// Filling may rightly take long, so it is not timed. This small write is, and shows a stall that no probe could see.
	call := i.Pool.Monitor.Begin()
	defer call.End()
	_ = os.Chtimes(i.Pool.Join(record.StagingDir), time.Time{}, time.Now())
	return nil
}

func (b *Builder) place(i pool.Item, usage tree.Usage) error {
	release, err := i.HoldPlace()
	defer release()
	if err != nil {
		return err
	}

	err = durable.SaveAfter(i.RecordPath(), *i.Record, i.SyncStaged)
	if err == nil {
		err = durable.Move(i.StagedDir(), i.Dir())
	}
	if err != nil {
		// Data that may have reached its place keeps its record.
		if staged, _ := pool.Exists(i.StagedDir()); staged {
			_ = durable.Remove(i.RecordPath())
		}
		return err
	}

	b.Index.Enter(index.Entry{Item: i, Usage: usage, Sampled: time.Now(), Enforced: i.IsEnforced()})
	return nil
}

// Plan is a volume or snapshot that is about to be made.
type Plan struct {
	index.Need

	Record *record.Record
	Owner  volume.Owner
	// Source is nil for an empty volume, and has no pool if it is on another node.
	Source *pool.Item
	Room   *index.Reservation
}

// Item is what the plan makes, once it has its room.
func (p *Plan) Item() pool.Item { return pool.Item{Record: p.Record, Ref: p.Ref, Pool: p.Room.Pool} }
