package index

import (
	"errors"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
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

// SampleSpace has the caller's statfs look at the pool's disk, while the index is not locked.
func (x *Index) SampleSpace(p *pool.Pool, statfs func(path string) (disk.Stat, error)) error {
	call := p.Monitor.Begin()
	defer call.End()

	sample := spaceSample{begun: time.Now()}
	x.locked(func() { _, sample.used = x.promisedOnLocked(x.states[p].Disk) })
	sample.Stat, sample.err = statfs(p.Path)

	x.locked(func() {
		if ps := x.states[p]; !sample.begun.Before(ps.space.begun) {
			ps.space = sample
		}
	})
	return sample.err
}

// describeLocked works out a pool's room. Reservations that are not written yet are taken from what the
// filesystem has free, so whatever else fills the disk counts, and pools on one filesystem share it.
func (x *Index) describeLocked(p *pool.Pool) PoolInfo {
	ps := x.states[p]
	info := PoolInfo{
		Disk: ps.Disk, Offline: ps.problem(), Outage: ps.outage.name, Unread: errors.Is(ps.problem(), errUnread),
		Schedulable: ps.Config.Schedulable && !x.allClosed && !slices.Contains(x.closed, p.Name),
		Quota:       ps.Quota, Reflinks: ps.Reflinks, Encrypted: ps.Encrypted, Promised: ps.promised + ps.trash.Stuck,
	}
	if info.Offline == nil && ps.space.err != nil {
		info.Offline = volume.Errorf(volume.ErrOffline, "pool %s is offline: %w", p.Name, ps.space.err)
	}
	if info.Offline != nil {
		return info
	}

	promised, used := x.promisedOnLocked(ps.Disk)
	for _, r := range x.reservations {
		if r.Pool == p {
			info.Promised += r.Footprint
		}
	}

	// What has been written since the sample is still in its free room, and must not count twice.
	used = min(used, ps.space.used)
	free := ps.space.Available - reserveOf(ps.Config, ps.Disk == x.kubeletDisk).Of(ps.space.Total)
	info.Total, info.Used, info.Available = ps.space.Total, ps.space.Used, ps.space.Available
	info.Capacity = max(int64(min(float64(free+used)*ps.Config.Overcommit, float64(volume.MaxSize))), 0)
	if free > 0 && !ps.space.ReadOnly {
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
func (x *Index) promisedOnLocked(diskID string) (promised, used int64) {
	for _, p := range x.pools {
		if ps := x.states[p]; ps.Offline == nil && ps.Disk == diskID {
			promised += ps.promised + ps.trash.Stuck
			used += ps.used + ps.trash.Stuck
		}
	}

	for ref, r := range x.reservations {
		if r.hasLapsed() {
			delete(x.reservations, ref)
		} else if x.states[r.Pool].Disk == diskID {
			promised += r.Footprint
			used += r.allocated
		}
	}
	return promised, used
}

// pendingOnLocked returns what the copies that run on a filesystem may yet write.
func (x *Index) pendingOnLocked(diskID string) (pending int64) {
	for _, r := range x.reservations {
		if x.states[r.Pool].Disk == diskID && r.heldUntil.IsZero() {
			pending += r.Footprint - r.allocated
		}
	}
	return pending
}
