// Package keeper takes pools online and offline, and waits for their disks only so long. It keeps the index true to the
// disks, so all other work locks, finds and saves its items here. It neither makes, copies nor deletes a user's data.
//
// A thread that writes to a frozen filesystem cannot be killed, and keeps its process from ending. So a pool is probed with
// disk.Frozen before it is written to, and is checked in a goroutine that its caller can leave. A stall keeps the pool's
// index, so nothing is read again when it ends.
package keeper

import (
	"log/slog"
	"os"
	"sync"

	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lock"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Keeper takes pools online and offline.
type Keeper struct {
	State   *state.State
	Index   *index.Index
	Mounter *mount.Mounter
	Refusal func(path string) string
	Limits  stall.Limits
	Log     *slog.Logger
	// Tend starts a new pool's background work.
	Tend func(*pool.Pool)

	locks  lock.Set[record.Ref]
	naming sync.RWMutex
}

// NamePools gives the pools and their memories the names of a new configuration. It reads no pool.
func (k *Keeper) NamePools(configs []volume.PoolConfig) error {
	k.naming.Lock()
	defer k.naming.Unlock()

	if err := k.State.Configure(configs); err != nil {
		return err
	}
	k.followState()
	return nil
}

// followState makes the index's pools those of the state. The caller holds naming for writing.
func (k *Keeper) followState() {
	var removed []volume.PoolConfig
	for _, memory := range k.State.Removed() {
		removed = append(removed, volume.PoolConfig{Name: memory.Name, Path: memory.Path, Overcommit: 1})
	}

	for _, p := range k.Index.SetPools(k.State.Config(), removed, k.Mounter) {
		k.Tend(p)
	}
}

// memoryOf fails for a retired pool, whose name may now mean another pool or none.
func (k *Keeper) memoryOf(p *pool.Pool) (state.Pool, error) {
	k.naming.RLock()
	defer k.naming.RUnlock()
	return k.State.Pool(p.Name), p.CheckCurrent()
}

func (k *Keeper) changeMemory(p *pool.Pool, change func(*state.Pool)) error {
	k.naming.RLock()
	defer k.naming.RUnlock()

	if err := p.CheckCurrent(); err != nil {
		return err
	}
	memory := k.State.Pool(p.Name)
	change(&memory)
	return k.State.Remember(memory)
}

// MarkHeld must succeed before anything of a user's is written to the pool.
func (k *Keeper) MarkHeld(p *pool.Pool) error {
	p.Checking.Lock()
	defer p.Checking.Unlock()
	return k.changeMemory(p, func(memory *state.Pool) { memory.Held = true })
}

// CouldHold reports whether data may lie in a pool. A pool UUID, if known, narrows that.
func (k *Keeper) CouldHold(p *pool.Pool, poolUUID string) bool {
	memory, err := k.memoryOf(p)
	return err != nil || (memory.Held && (poolUUID == "" || poolUUID == memory.UUID))
}

func (k *Keeper) forgetIfOrdered(p *pool.Pool) {
	status := k.Index.StatusOf(p)
	if !status.MayBeForgotten() {
		return
	}
	p.Records.Lock()
	defer p.Records.Unlock()
	if status.Offline == nil {
		trashed, err := os.ReadDir(p.Join(record.TrashDir))
		if err != nil || len(trashed) > 0 {
			return
		}
	}

	if err := k.forget(p, k.Index.RetireIfEmpty); err != nil {
		k.Log.Warn("Cannot forget the pool", "pool", p.Name, "err", err)
	}
}

// forget drops a pool from the state, if retire takes it out of the index.
func (k *Keeper) forget(p *pool.Pool, retire func(*pool.Pool) bool) error {
	k.naming.Lock()
	defer k.naming.Unlock()

	if !retire(p) {
		return nil
	}

	// If the state cannot be written, following it brings the pool back.
	defer k.followState()
	if err := k.State.Forget(p.Name); err != nil {
		return err
	}
	k.Log.Info("Pool is forgotten", "pool", p.Name, "path", p.Path)
	return nil
}
