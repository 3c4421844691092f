// Package pool is a pool's directory and the items in it: their paths, their locks, and the steps on disk that can be
// repeated after a crash. It decides nothing, and knows neither which pools are online nor what else they hold.
package pool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

var (
	// ErrSlow marks a pool that has not answered yet, but does not count as stalled.
	ErrSlow = fmt.Errorf("%w: slow", volume.ErrOffline)
	// ErrHeld marks a refusal that ends with a rollback or a move.
	ErrHeld = fmt.Errorf("%w: held for a rollback or a move", volume.ErrOffline)
	// ErrRetired refuses work on a pool that has left the index.
	ErrRetired = volume.Errorf(volume.ErrOffline, "the pool's configuration has just changed")
)

// Location is a directory that pools lie at. A pool is retired for a new one when its name changes, and calls may still
// be at work on the old one, so the two share what keeps them apart.
type Location struct {
	Records sync.RWMutex
	Parents sync.RWMutex
	Monitor stall.Monitor
	// Resumed is set once what an earlier process left in the kernel is looked after.
	Resumed atomic.Bool
}

// Pool holds no descriptor open, so its disk can be unmounted.
type Pool struct {
	*Location

	Name, Path string
	Mounter    *mount.Mounter
	Checking   sync.Mutex
	// Retired is closed by the index, when the pool leaves it.
	Retired                                   chan struct{}
	CheckDue, TrashDue, SampleDue, OverrunDue Signal
}

// New touches no disk.
func New(config volume.PoolConfig, at *Location, mounter *mount.Mounter) *Pool {
	return &Pool{
		Location: at, Name: config.Name, Path: config.Path, Mounter: mounter, Retired: make(chan struct{}),
		CheckDue: NewSignal(), TrashDue: NewSignal(), SampleDue: NewSignal(), OverrunDue: NewSignal(),
	}
}

// Join returns a path in the pool.
func (p *Pool) Join(names ...string) string {
	return filepath.Join(append([]string{p.Path}, names...)...)
}

// IsRetired reports whether the pool has left the index.
func (p *Pool) IsRetired() bool {
	select {
	case <-p.Retired:
		return true
	default:
		return false
	}
}

// CheckCurrent refuses a pool that is retired.
func (p *Pool) CheckCurrent() error {
	if p.IsRetired() {
		return ErrRetired
	}
	return nil
}

// HoldRecords keeps the pool from being loaded during a change to both a record and the index.
// Such a change is small, so it also shows whether the disk answers. Its holder must not check a pool.
func (p *Pool) HoldRecords() (release func()) {
	p.Records.RLock()
	call := p.Monitor.Begin()
	return func() {
		call.End()
		p.Records.RUnlock()
	}
}

// Exists is a variable so that a test can make it fail as a bad disk does.
var Exists = durable.Exists

// IsWaiting reports whether an error is that of a pool that is there, but slow or stalled.
func IsWaiting(err error) bool { return errors.Is(err, ErrSlow) || errors.Is(err, volume.ErrStalled) }

// CannotWrite reports whether an error is that of a full or read-only disk.
func CannotWrite(err error) bool { return IsFull(err) || errors.Is(err, syscall.EROFS) }

// IsFull reports whether an error is that of a full disk or quota.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// MakeMovesDir makes the directory of the spare replicas, if it is missing.
func (p *Pool) MakeMovesDir() error {
	err := os.Mkdir(p.Join(record.MovesDir), 0o700)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return durable.SyncDir(p.Join(volume.OwnDir))
}

// MoveIfThere is a move that can be repeated.
func MoveIfThere(from, to string) error {
	found, err := Exists(from)
	if !found {
		return err
	}
	return durable.Move(from, to)
}

// Signal wakes a worker. Signals that come while it works merge into one.
type Signal chan struct{}

// NewSignal returns a signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
