package keeper

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Find returns an item whose pool is online. ErrNotFound means that it surely is not on this node:
// if it could be on an offline pool, the error is ErrOffline. A pool UUID, if known, narrows that.
func (k *Keeper) Find(ref record.Ref, poolUUID string, purpose Access) (pool.Item, error) {
	pools := k.Index.AllPools()

	var offline error
	if known, found := k.Index.LookUp(ref); found {
		if err := k.Check(known.Pool, purpose, Fully); err != nil {
			return pool.Item{}, err
		}
	} else {
		for _, p := range pools {
			offline = cmp.Or(k.checkCandidate(p, poolUUID), offline)
		}
	}

	// Checking may have read a pool anew.
	i, found := k.Index.LookUp(ref)
	switch {
	case found:
		return i, i.Damage
	case !ref.IsSpare() && k.Index.HasSpareOf(ref):
		return pool.Item{}, k.Index.ExplainSpare(ref)
	case offline != nil:
		return pool.Item{}, offline
	case !slices.Equal(pools, k.Index.AllPools()) || slices.ContainsFunc(pools, (*pool.Pool).IsRetired):
		return pool.Item{}, pool.ErrRetired
	}
	return pool.Item{}, volume.Errorf(volume.ErrNotFound, "%s is in no pool of this node (id %s), and no empty one is made in its place: "+
		"restore its pool; or, %s", ref, k.State.ID(), pool.StartAfresh(ref))
}

// FindData is find for an item whose data must be there too.
func (k *Keeper) FindData(ref record.Ref, purpose Access) (pool.Item, error) {
	i, err := k.Find(ref, "", purpose)
	if err != nil {
		return pool.Item{}, err
	}
	return i, i.CheckData()
}

// Save stores a changed record. The caller holds the item's lock.
func (k *Keeper) Save(i *pool.Item, next *record.Record) error {
	defer i.Pool.HoldRecords()()

	if err := durable.Save(i.RecordPath(), *next); err != nil {
		return err
	}
	k.State.DropNotedPublications(next)
	k.Index.Adopt(i, next)
	i.Pool.OverrunDue.Send()
	return nil
}

// RemoveEmptyParents leaves any directory that a volume needs, even one that is still being made.
func (k *Keeper) RemoveEmptyParents(i pool.Item) {
	parents := pool.ParentsOf(i.Path)
	if i.Ref.Snapshot || len(parents) == 0 {
		return
	}
	i.Pool.Parents.Lock()
	defer i.Pool.Parents.Unlock()

	for _, parent := range parents {
		info, err := os.Lstat(i.Pool.Join(parent))
		if err != nil || !info.IsDir() {
			return
		}
		if k.Index.IsTaken(i.Pool, parent) || os.Remove(i.Pool.Join(parent)) != nil {
			return
		}
	}
}

// NoteData checks that an item's data and its limit are there, and tells the watcher if that has changed.
func (k *Keeper) NoteData(i pool.Item) error {
	err := i.CheckData()
	if err != nil && !errors.Is(err, volume.ErrDataLost) {
		return err
	}
	k.Index.NoteData(i, err, err == nil && i.IsEnforced())
	return err
}

// CheckStillThere catches a source whose pool was moved away during its copy, which skips the files that vanish.
func (k *Keeper) CheckStillThere(source pool.Item) error {
	seen, err := lookAt(source.Pool.Path)
	served := k.Index.StatusOf(source.Pool)
	if err != nil || seen.marker.UUID != served.UUID || seen.filesystem != served.Filesystem {
		return volume.Errorf(volume.ErrOffline, "pool %s, which holds the source, left %s during the copy: "+
			"it starts over once the pool is back", source.Pool.Name, source.Pool.Path)
	}
	return source.CheckData()
}

// Lock takes items' locks, in the one order that all goroutines keep.
func (k *Keeper) Lock(ctx context.Context, refs ...record.Ref) (unlock func(), err error) {
	return k.locks.LockAll(ctx, refs)
}

// TryLock takes an item's lock if it is free.
func (k *Keeper) TryLock(ref record.Ref) (unlock func(), ok bool) { return k.locks.TryLock(ref) }
