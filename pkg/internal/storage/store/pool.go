package store

import (
	"cmp"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/stall"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

var (
	// errSlow marks a pool that has not answered yet, but does not count as stalled.
	errSlow    = fmt.Errorf("%w: slow", volume.ErrOffline)
	errUnread  = volume.Errorf(errSlow, "the pool has not been read yet")
	errHeld    = fmt.Errorf("%w: held for a rollback or a move", volume.ErrOffline)
	errRetired = volume.Errorf(volume.ErrOffline, "the pool's configuration has just changed")
)

// site is a directory that pools lie at. A pool is retired for a new one when its name changes, and calls may still
// be at work on the old one, so the two share what keeps them apart.
type site struct {
	records sync.RWMutex
	parents sync.RWMutex
	monitor stall.Monitor
	// resumed is set once what an earlier process left in the kernel is looked after.
	resumed atomic.Bool
}

// pool holds no descriptor open, so its disk can be unmounted.
type pool struct {
	*site

	name, path string
	mounter    *mount.Mounter
	checking   sync.Mutex
	// retired is closed, under index.mu, when the pool leaves the index.
	retired                                   chan struct{}
	checkDue, trashDue, sampleDue, overrunDue signal

	// index.mu guards the rest.
	poolStatus
	// promised is the sum of all footprints, and used the part of it that is on the disk already.
	promised, used int64
	directories    directories
	trash          trashStatus
	// failing has the items whose upkeep failed when it was last tried.
	failing map[Ref]streak
	// unenforced has the volumes that overrunWatch looks after.
	unenforced map[Ref]struct{}
}

// poolStatus is the part of a pool that is copied out of the index to be looked at.
type poolStatus struct {
	poolFacts

	config volume.PoolConfig
	// offline says why the index does not show what the pool holds, or is nil.
	offline error
	// stalled is set while the filesystem does not answer. The index then stays true, so no reload follows.
	stalled error
	// bare is set if there was no marker at the path when it was last looked at.
	bare    bool
	probed  time.Time
	space   spaceSample
	outage  outage
	change  filesystemChange
	removal removal
}

// poolFacts are found out when a pool comes online.
type poolFacts struct {
	uuid, disk, filesystem string
	quota, reflinks        bool
}

func newPool(config volume.PoolConfig, at *site, mounter *mount.Mounter) *pool {
	return &pool{
		site: at, name: config.Name, path: config.Path, mounter: mounter,
		retired: make(chan struct{}), checkDue: newSignal(), trashDue: newSignal(), sampleDue: newSignal(), overrunDue: newSignal(),
		poolStatus: poolStatus{offline: errUnread}, directories: newDirectories(), failing: map[Ref]streak{},
		unenforced: map[Ref]struct{}{},
	}
}

// problem says why the pool cannot be used, or is nil.
func (s *poolStatus) problem() error { return cmp.Or(s.stalled, s.offline) }

func (p *pool) join(names ...string) string {
	return filepath.Join(append([]string{p.path}, names...)...)
}

func (p *pool) isRetired() bool {
	select {
	case <-p.retired:
		return true
	default:
		return false
	}
}

func (p *pool) checkCurrent() error {
	if p.isRetired() {
		return errRetired
	}
	return nil
}

// holdRecords keeps the pool from being loaded during a change to both a record and the index.
// Such a change is small, so it also shows whether the disk answers. Its holder must not check a pool.
func (p *pool) holdRecords() (release func()) {
	p.records.RLock()
	call := p.monitor.Begin()
	return func() {
		call.End()
		p.records.RUnlock()
	}
}

// exists is a variable so that a test can make it fail as a bad disk does.
var exists = durable.Exists
