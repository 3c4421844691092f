package store

import (
	"errors"
	"fmt"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// load reads a pool's records, finishes what a crash left half done, and takes the pool online.
func (k *keeper) load(p *pool, seen sighting, call *stall.Call) error {
	place, err := disk.PlaceOf(p.path)
	if err != nil {
		return err
	}

	p.records.Lock()
	defer p.records.Unlock()
	entries, err := k.readEntries(p, call)
	if err != nil {
		return err
	}

	poolUUID := seen.marker.UUID
	err = k.changeMemory(p, func(memory *state.Pool) {
		memory.Held = len(entries) > 0 || (memory.Held && memory.UUID == poolUUID)
		memory.Path, memory.UUID = p.path, poolUUID
	})
	if err != nil {
		return err
	}
	k.rememberFilesystem(p, seen, place)

	facts := poolFacts{
		uuid: poolUUID, disk: place.Disk, filesystem: seen.filesystem,
		quota: kinds.HasQuotas(p.path), reflinks: copies.CanShare(p.join(record.StagingDir)),
	}
	if err := k.sampleSpace(p); err != nil {
		return err
	}
	if err := k.index.install(p, facts, entries); err != nil {
		return err
	}
	p.resumed.Store(true)

	k.log.Info("Pool is online", "pool", p.name, "path", p.path, "items", len(entries),
		"quota", facts.quota, "reflinks", facts.reflinks)
	p.trashDue.send()
	p.sampleDue.send()
	return nil
}

func (k *keeper) readEntries(p *pool, call *stall.Call) (map[Ref]*entry, error) {
	refs, err := record.List(p.path)
	if err != nil {
		return nil, err
	}
	record.RemoveUnfinished(p.path)

	entries := map[Ref]*entry{}
	for _, ref := range refs {
		call.Progress()
		e, err := k.readEntry(p, ref)
		if err != nil {
			k.log.Warn("Cannot serve "+ref.String(), "err", err)
			damage := volume.Errorf(volume.ErrDamaged, "%s is left untouched, because its record cannot be used: %w", ref, err)
			e = &entry{pool: p, record: &record.Record{}, damage: damage}
		}
		if e != nil {
			entries[ref] = e
		}
	}
	return entries, k.readSpares(p, entries)
}

func loadRecord(p *pool, ref Ref) (*record.Record, error) {
	path := ref.PathIn(p.path)
	rec, err := record.Load(path, ref)
	if err != nil {
		return nil, err
	}
	if err := kinds.Validate(rec); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rec, nil
}

// readEntry returns nil for an item whose deletion a crash cut short, and finishes that.
func (k *keeper) readEntry(p *pool, ref Ref) (*entry, error) {
	rec, err := loadRecord(p, ref)
	if err != nil {
		return nil, err
	}
	i := item{Record: rec, ref: ref, pool: p}

	trashed, err := exists(i.trashedDir())
	if err != nil {
		return nil, err
	}
	if trashed {
		return nil, i.trashRecord()
	}

	if err := i.finishPromotion(); err != nil {
		return nil, err
	}
	if err := i.finishUndelete(); err != nil {
		return nil, err
	}
	if err := moveIfThere(i.stagedDir(), i.dir()); err != nil {
		return nil, err
	}

	// Between a swap's two moves, the volume would seem to have lost its data.
	if i.Rollback != nil && i.Rollback.Stage == record.Committed {
		if err := i.swapData(); err != nil {
			return nil, err
		}
	}

	if i.Published {
		i.Record, err = k.state.AddNotedPublications(i.Record)
		if err != nil {
			return nil, err
		}
		k.resume(i)
	}
	return &entry{pool: p, record: i.Record, enforced: i.isEnforced()}, nil
}

func moveIfThere(from, to string) error {
	found, err := exists(from)
	if !found {
		return err
	}
	return durable.Move(from, to)
}

// resume looks after what a killed process left in the kernel.
func (k *keeper) resume(i item) {
	// After a rename, a freeze or a loop device is this process's own.
	if i.pool.resumed.Load() {
		return
	}

	var err error
	if resumer, ok := i.backend().(backend.Resumer); ok {
		err = resumer.Resume(i.data())
	}
	if err := errors.Join(err, i.detachUnused(), i.guardPins()); err != nil {
		k.log.Warn("Cannot tidy up after an earlier run", "item", i.ref.String(), "err", err)
	}
}
