package keeper

import (
	"errors"
	"fmt"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// load reads a pool's records, finishes what a crash left half done, and takes the pool online.
func (k *Keeper) load(p *pool.Pool, seen sighting, call *stall.Call) error {
	place, err := disk.PlaceOf(p.Path)
	if err != nil {
		return err
	}

	p.Records.Lock()
	defer p.Records.Unlock()
	entries, err := k.readEntries(p, call)
	if err != nil {
		return err
	}

	poolUUID := seen.marker.UUID
	err = k.changeMemory(p, func(memory *state.Pool) {
		memory.Held = len(entries) > 0 || (memory.Held && memory.UUID == poolUUID)
		memory.Path, memory.UUID = p.Path, poolUUID
	})
	if err != nil {
		return err
	}
	k.rememberFilesystem(p, seen, place)

	facts := index.Facts{
		UUID: poolUUID, Disk: place.Disk, Filesystem: seen.filesystem,
		Quota: kinds.HasQuotas(p.Path), Reflinks: disk.CanShare(p.Join(record.StagingDir)), Encrypted: disk.IsEncrypted(p.Path),
	}
	if err := k.Index.SampleSpace(p, disk.Statfs); err != nil {
		return err
	}
	if err := k.Index.Install(p, facts, entries); err != nil {
		return err
	}
	p.Resumed.Store(true)

	k.Log.Info("Pool is online", "pool", p.Name, "path", p.Path, "items", len(entries),
		"quota", facts.Quota, "reflinks", facts.Reflinks, "encrypted", facts.Encrypted)
	p.TrashDue.Send()
	p.SampleDue.Send()
	return nil
}

func (k *Keeper) readEntries(p *pool.Pool, call *stall.Call) (entries []index.Entry, err error) {
	refs, err := record.List(p.Path)
	if err != nil {
		return nil, err
	}
	record.RemoveUnfinished(p.Path)

	for _, ref := range refs {
		call.Progress()
		e, err := k.readEntry(p, ref)
		if err != nil {
			k.Log.Warn("Cannot serve "+ref.String(), "err", err)
			damage := volume.Errorf(volume.ErrDamaged, "%s is left untouched, because its record cannot be used: %w", ref, err)
			e = &index.Entry{Item: pool.Item{Record: &record.Record{}, Ref: ref, Pool: p, Damage: damage}}
		}
		if e != nil {
			entries = append(entries, *e)
		}
	}
	return k.readSpares(p, entries)
}

func loadRecord(p *pool.Pool, ref record.Ref) (*record.Record, error) {
	path := ref.PathIn(p.Path)
	rec, err := durable.Load[record.Record](path)
	if err != nil {
		return nil, err
	}
	if err := kinds.Validate(&rec, ref); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &rec, nil
}

// readEntry returns nil for an item whose deletion a crash cut short, and finishes that.
func (k *Keeper) readEntry(p *pool.Pool, ref record.Ref) (*index.Entry, error) {
	rec, err := loadRecord(p, ref)
	if err != nil {
		return nil, err
	}
	i := pool.Item{Record: rec, Ref: ref, Pool: p}

	trashed, err := pool.Exists(i.TrashedDir())
	if err != nil {
		return nil, err
	}
	if trashed {
		return nil, i.TrashRecord()
	}

	if err := i.FinishPromotion(); err != nil {
		return nil, err
	}
	if err := i.FinishUndelete(); err != nil {
		return nil, err
	}
	if err := pool.MoveIfThere(i.StagedDir(), i.Dir()); err != nil {
		return nil, err
	}

	// Between a swap's two moves, the volume would seem to have lost its data.
	if i.Rollback != nil && i.Rollback.Stage == record.Committed {
		if err := i.SwapData(); err != nil {
			return nil, err
		}
	}

	if i.Published {
		i.Record, err = k.State.AddNotedPublications(i.Record)
		if err != nil {
			return nil, err
		}
		k.resume(i)
	}
	return &index.Entry{Item: i, Enforced: i.IsEnforced()}, nil
}

// resume looks after what a killed process left in the kernel.
func (k *Keeper) resume(i pool.Item) {
	// After a rename, a freeze or a loop device is this process's own.
	if i.Pool.Resumed.Load() {
		return
	}

	var err error
	if file, ok := i.Backend().(backend.File); ok {
		err = file.Resume(i.Data())
	}
	if err := errors.Join(err, i.DetachUnused(), i.GuardPins()); err != nil {
		k.Log.Warn("Cannot tidy up after an earlier run", "item", i.Ref.String(), "err", err)
	}
}

// readSpares adds a pool's spare copies to its other entries.
func (k *Keeper) readSpares(p *pool.Pool, entries []index.Entry) ([]index.Entry, error) {
	// A move away from a full disk must find the directory there. If it cannot be made, that move says so.
	_ = p.MakeMovesDir()
	spares, err := record.ListSpares(p.Path)
	if err != nil {
		return nil, err
	}
	for _, spare := range spares {
		ref, rec, err := record.LoadSpare(p.Path, spare)
		if err == nil {
			err = kinds.Validate(rec, ref)
		}
		if err != nil {
			k.Log.Warn("Cannot read the record of a replica, which is left untouched", "err", err)
			continue
		}

		rec.Publications = nil
		i := pool.Item{Record: rec, Ref: ref, Pool: p}
		entries = append(entries, index.Entry{Item: i})
		if ref.IsFenced() && !ownsPath(entries, rec.Path) {
			if err := i.FinishFence(); err != nil {
				k.Log.Warn("Cannot put away "+ref.String(), "err", err)
			}
		}
		if !ref.IsFenced() {
			if err := i.FinishUnfencing(); err != nil {
				k.Log.Warn("Cannot put in place "+ref.String(), "err", err)
			}
		}
	}
	return entries, nil
}

func ownsPath(entries []index.Entry, path string) bool {
	return slices.ContainsFunc(entries, func(e index.Entry) bool { return !e.Ref.IsSpare() && pool.Nested(e.Path, path) })
}
