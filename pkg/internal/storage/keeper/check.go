package keeper

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	// CheckInterval is how often Watch checks a pool.
	CheckInterval = 2 * time.Second
	pollInterval  = 100 * time.Millisecond
)

// Access is what a caller is about to do in a pool.
type Access int

const (
	// ToWatch touches only the marker.
	ToWatch Access = iota
	// ToRead may read a quota, which the kernel counts as a write.
	ToRead
	// ToWrite first probes for a freeze.
	ToWrite
)

// patience is how long a caller waits for a pool that is not yet known to be stalled.
type patience int

const (
	// Briefly is for a pool that the caller can do without.
	Briefly patience = iota
	atStart
	// Fully waits until the pool counts as stalled.
	Fully
)

// Check reads the pool's marker, takes the pool online or offline to match, and returns why it cannot be used.
// Every operation calls it before it touches a pool. It never waits for a pool that is stalled.
func (k *Keeper) Check(p *pool.Pool, purpose Access, wait patience) error {
	for {
		err := k.await(p, wait, func() error { return k.inspect(p, purpose) })
		if stalled := k.noteStall(p); stalled != nil {
			return stalled
		}
		if !errors.Is(err, stall.ErrFrozen) {
			return err
		}
		if wait == Briefly {
			return slowError(p)
		}
		time.Sleep(pollInterval)
	}
}

// CheckAll checks all pools at once, and waits only so long for each.
func (k *Keeper) CheckAll() {
	var group sync.WaitGroup
	for _, p := range k.Index.AllPools() {
		group.Go(func() { _ = k.Check(p, ToWrite, atStart) })
	}
	group.Wait()
}

// checkCandidate checks a pool in the search for an item that the index lacks.
// It returns an error only if the item could lie there unseen.
func (k *Keeper) checkCandidate(p *pool.Pool, poolUUID string) error {
	// The index of a pool that has been read stays true while its disk is slow, so only a search for that very pool waits.
	indexed := k.Index.StatusOf(p).Offline == nil && poolUUID == ""
	wait := Fully
	if indexed || !k.CouldHold(p, poolUUID) {
		wait = Briefly
	}

	err := k.Check(p, ToWatch, wait)
	switch {
	case indexed && pool.IsWaiting(err):
		return nil
	case k.CouldHold(p, poolUUID):
		return err
	case pool.IsWaiting(err) || errors.Is(err, volume.ErrFilesystemChanged):
		// After the loss of the state directory, a pool that cannot be read yet may hold anything.
		unknown := k.State.Pool(p.Name).UUID == "" && !k.Index.StatusOf(p).Bare
		if unknown && k.Index.PoolServing(poolUUID) == "" {
			return err
		}
	}
	return nil
}

func slowError(p *pool.Pool) error {
	return volume.Errorf(pool.ErrSlow, "pool %s at %s has not answered yet", p.Name, p.Path)
}

// await runs work on a pool in a goroutine of its own, so that the caller can leave if the disk does not answer.
func (k *Keeper) await(p *pool.Pool, wait patience, work func() error) error {
	limit := time.Duration(math.MaxInt64)
	switch wait {
	case Briefly:
		limit = k.Limits.Brief
	case atStart:
		limit = k.Limits.Start
	case Fully:
	}

	silent := func() bool { return p.Monitor.Silence() > min(limit, k.Limits.Silent) }
	if silent() {
		return slowError(p)
	}

	done := make(chan error, 1)
	go func() { done <- work() }()

	for start := time.Now(); time.Since(start) <= limit && !silent(); {
		select {
		case err := <-done:
			return err
		case <-time.After(pollInterval):
		}
	}
	return slowError(p)
}

// noteStall brings the index up to date with the pool's monitor, and returns the stall, if there is one.
func (k *Keeper) noteStall(p *pool.Pool) error {
	changed, stalled := k.Index.NoteStall(p, k.Limits)
	if changed && stalled != nil {
		k.Log.Warn(stalled.Error())
	} else if changed {
		k.Log.Info("Pool answers again", "pool", p.Name)
		p.TrashDue.Send()
		p.SampleDue.Send()
	}
	return stalled
}

// probe returns stall.ErrFrozen if a write to the pool would hang.
func (k *Keeper) probe(p *pool.Pool) error {
	frozen := disk.Frozen(disk.Nearest(p.Join(volume.OwnDir)))
	p.Monitor.NoteProbe(frozen)
	k.Index.NoteProbe(p)
	if frozen {
		return stall.ErrFrozen
	}
	return nil
}

// inspect is the part of check that touches the disk.
func (k *Keeper) inspect(p *pool.Pool, purpose Access) error {
	p.Checking.Lock()
	defer p.Checking.Unlock()
	if err := p.CheckCurrent(); err != nil {
		return err
	}
	call := p.Monitor.Begin()
	defer call.End()

	// The kernel counts even the reading of a quota as a write.
	status := k.Index.StatusOf(p)
	writes := purpose == ToWrite || (purpose == ToRead && status.Quota)
	if p.Monitor.SeemsFrozen() || (writes && status.Offline == nil) {
		if err := k.probe(p); err != nil {
			return err
		}
	}

	err := k.bringOnline(p, call)
	if p.IsRetired() {
		return pool.ErrRetired
	}
	if err == nil || errors.Is(err, stall.ErrFrozen) {
		return err
	}
	return k.takeOffline(p, err)
}

func (k *Keeper) takeOffline(p *pool.Pool, cause error) error {
	err := volume.Errorf(volume.ErrOffline, "pool %s at %s is offline: %w", p.Name, p.Path, cause)
	p.Resumed.Store(false)
	if k.Index.NoteOffline(p, err) {
		k.Log.Warn(err.Error())
	}
	return err
}

// Watch is a pool's regular check. It also carries out the orders that are for the pool as a whole.
func (k *Keeper) Watch(ctx context.Context, p *pool.Pool) time.Duration {
	purpose := ToWatch
	if k.Index.IsProbeDue(p) {
		purpose = ToWrite
	}

	err := k.Check(p, purpose, Fully)
	if errors.Is(err, volume.ErrFilesystemChanged) {
		if accepted, err := k.Index.SurveyIfDue(ctx, p, surveyPool); err != nil {
			k.Log.Debug("Cannot survey the pool yet", "pool", p.Name, "err", err)
		} else if accepted {
			p.CheckDue.Send()
		}
	}
	if !pool.IsWaiting(err) {
		k.forgetIfOrdered(p)
	}
	return CheckInterval
}
