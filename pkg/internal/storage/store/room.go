package store

import (
	"errors"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// The default reserves, in percent. Kubelet evicts pods once less than 15% of its image filesystem is free.
const (
	kubeletReserve = 20
	otherReserve   = 5
)

// spaceSample is a pool's filesystem as it was last seen. It is taken outside the index's lock.
type spaceSample struct {
	disk.Stat

	err error
	// used is how much of the promises on that filesystem had been written when the sample was taken.
	used  int64
	begun time.Time
}

// sampleSpace touches the disk.
func (k *keeper) sampleSpace(p *pool) error {
	call := p.monitor.Begin()
	defer call.End()

	sample := spaceSample{begun: time.Now()}
	k.index.locked(func() { _, sample.used = k.index.promisedOnLocked(p.disk) })
	sample.Stat, sample.err = disk.Statfs(p.path)

	k.index.locked(func() {
		if !sample.begun.Before(p.space.begun) {
			p.space = sample
		}
	})
	return sample.err
}

// measure takes a new sample of an online pool.
func (k *keeper) measure(p *pool, wait patience) error {
	online := k.index.statusOf(p).offline == nil
	if !online {
		return nil
	}
	return k.await(p, wait, func() error { return k.sampleSpace(p) })
}

// describeLocked works out a pool's room. Reservations that are not written yet are taken from what the
// filesystem has free, so whatever else fills the disk counts, and pools on one filesystem share it.
func (x *index) describeLocked(p *pool) PoolInfo {
	info := PoolInfo{
		Disk: p.disk, Offline: p.problem(), Outage: p.outage.name, Unread: errors.Is(p.problem(), errUnread),
		Schedulable: p.config.Schedulable && !x.isClosedLocked(p),
		Quota:       p.quota, Reflinks: p.reflinks, Promised: p.promised + p.trash.stuck,
	}
	if info.Offline == nil && p.space.err != nil {
		info.Offline = volume.Errorf(volume.ErrOffline, "pool %s is offline: %w", p.name, p.space.err)
	}
	if info.Offline != nil {
		return info
	}

	promised, used := x.promisedOnLocked(p.disk)
	for _, r := range x.reservations {
		if r.pool == p {
			info.Promised += r.footprint
		}
	}

	// What has been written since the sample is still in its free room, and must not count twice.
	used = min(used, p.space.used)
	free := p.space.Available - reserveOf(p.config, p.disk == x.kubeletDisk).Of(p.space.Total)
	info.Total, info.Used, info.Available = p.space.Total, p.space.Used, p.space.Available
	info.Capacity = max(int64(min(float64(free+used)*p.config.Overcommit, float64(volume.MaxSize))), 0)
	if free > 0 && !p.space.ReadOnly {
		info.Room = volume.Room{Free: free, Reservable: max(info.Capacity-promised, 0)}
	}
	return info
}

func reserveOf(config volume.PoolConfig, onKubeletDisk bool) volume.Amount {
	switch {
	case config.Reserved != nil:
		return *config.Reserved
	case onKubeletDisk:
		return volume.Amount{Percent: kubeletReserve}
	}
	return volume.Amount{Percent: otherReserve}
}

// promisedOnLocked returns what is set aside on a filesystem, and how much of that is written already.
func (x *index) promisedOnLocked(diskID string) (promised, used int64) {
	for _, p := range x.pools {
		if p.offline == nil && p.disk == diskID {
			promised += p.promised + p.trash.stuck
			used += p.used + p.trash.stuck
		}
	}

	for ref, r := range x.reservations {
		if r.hasLapsed() {
			delete(x.reservations, ref)
		} else if r.pool.disk == diskID {
			promised += r.footprint
			used += r.allocated
		}
	}
	return promised, used
}

// pendingOnLocked returns what the copies that run on a filesystem may yet write.
func (x *index) pendingOnLocked(diskID string) (pending int64) {
	for _, r := range x.reservations {
		if r.pool.disk == diskID && r.heldUntil.IsZero() {
			pending += r.footprint - r.allocated
		}
	}
	return pending
}

// ClosePools keeps new volumes out of the named pools, or out of all.
func (s *Store) ClosePools(all bool, names []string) {
	s.index.locked(func() {
		if all != s.index.allClosed || !slices.Equal(names, s.index.closed) {
			s.index.allClosed, s.index.closed = all, names
			s.index.watcher.Room()
		}
	})
}

func (x *index) isClosedLocked(p *pool) bool { return x.allClosed || slices.Contains(x.closed, p.name) }
