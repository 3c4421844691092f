package index

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/track"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Info describes a volume or snapshot.
type Info struct {
	record.Ref

	Incarnation    string
	Epoch          int64
	Pool, PoolUUID string
	Path           string
	Kind           volume.Kind
	Size           int64
	Created        time.Time
	Claim          volume.Claim
	Source         volume.Source
	Inline         bool
	Recipe         volume.Recipe
	// Replica is set on a spare.
	Replica *record.Replica
	// KeepUntil is set on deleted data that can be brought back.
	KeepUntil time.Time
	// Enforced reports whether anything holds the volume to its size.
	Enforced bool
	// Stopped means that the volume's pods are frozen, so that it takes no room that is promised to others.
	Stopped bool
	// Growing means that Size is reserved but cannot be stored yet.
	Growing bool
	// Atomic is set on a copy that shows its source at one instant. On any other copy, Torn says why not.
	Atomic bool
	Torn   string
	// Paused is how long the writers of a copy's source were held still.
	Paused time.Duration
	// Group is set on a snapshot that was taken together with others.
	Group     volume.ID
	GroupSize int
	// Used is what the data takes in its pool, and Stored what its user has put there, or 0 if that is unknown. Both are samples.
	Used, Stored int64
	// Footprint is the room that is set aside.
	Footprint int64
	// Problem is why the data could not be served when last looked at, or nil.
	Problem error
}

// OverSize reports whether a volume that nothing holds to its size has outgrown it.
func (i Info) OverSize() bool {
	return !i.Snapshot && !i.Enforced && i.Used > i.Size
}

// OverSizeMessage says what to do about a volume that has outgrown its size.
func (i Info) OverSizeMessage() string {
	if i.Stopped {
		return fmt.Sprintf("%s holds %s, but its size is %s, and the rest of pool %s is promised to others, so its pods are STOPPED. "+
			"They go on by themselves once you grow its claim, or free room on that disk. Or move it with localpath move, or delete the pod and remove data",
			i.Ref, volume.FormatSize(i.Used), volume.FormatSize(i.Size), i.Pool)
	}
	return fmt.Sprintf("%s holds %s, but its size is %s and nothing enforces that: grow its claim, or remove data",
		i.Ref, volume.FormatSize(i.Used), volume.FormatSize(i.Size))
}

func (x *Index) infoLocked(e *Entry) Info {
	r, ps := e.Record, x.states[e.Pool]
	info := Info{
		Ref: e.Ref, Incarnation: r.Incarnation, Pool: e.Pool.Name, PoolUUID: ps.UUID, Path: e.Dir(),
		Kind: r.Kind, Size: r.Size, Created: r.Created, Claim: r.Claim, Source: r.Source, Inline: r.Inline, Recipe: r.Recipe,
		Epoch: r.Epoch, Replica: r.Replica,
		Enforced: e.Enforced, Stopped: e.stopped, Growing: r.Growing,
		Atomic: r.Atomic, Torn: r.Torn, Paused: r.Paused, Group: r.Group.ID, GroupSize: len(r.Group.Sources),
		Footprint: r.Footprint, Used: e.Usage.Bytes, Stored: e.inside, Problem: cmp.Or(ps.problem(), e.Damage, e.missing),
	}
	if r.Source != (volume.Source{}) && !r.Atomic {
		info.Torn = r.WhyTorn()
	}
	if kinds.IsPlain(r) {
		info.Stored = info.Used
	}
	return info
}

// InfoOf describes an item, even one that has just left the index.
func (x *Index) InfoOf(i pool.Item) Info {
	x.mu.Lock()
	defer x.mu.Unlock()

	e := x.entries[i.Ref]
	if e == nil {
		e = &Entry{Item: i}
	}
	return x.infoLocked(e)
}

// List returns the volumes, or the snapshots, in order of id. It touches no disk.
func (x *Index) List(snapshots bool) []Info {
	return x.Select(func(ref record.Ref) bool { return ref.Snapshot == snapshots })
}

// Count returns how many volumes, snapshots and replicas there are.
func (x *Index) Count() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.entries)
}

// Select is List for the items that wanted picks, which must not block or call the store.
func (x *Index) Select(wanted func(record.Ref) bool) (infos []Info) {
	x.locked(func() {
		var picked []*Entry
		for ref, e := range x.entries {
			if !ref.IsSpare() && wanted(ref) {
				picked = append(picked, e)
			}
		}
		infos = make([]Info, len(picked))
		for i, e := range picked {
			infos[i] = x.infoLocked(e)
		}
	})

	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.ID, b.ID) })
	return infos
}

// PoolInfo describes a pool.
type PoolInfo struct {
	state.Pool
	volume.Room

	// Disk is equal for pools that draw on the same room.
	Disk string
	// Filesystem is the identity of the one that the pool was last served from.
	Filesystem string
	// Offline says why the pool cannot be used, or is nil. Unread means that this is only because it is being read.
	Offline error
	Unread  bool
	// Outage is set while the pool's disk is away, and names that episode for Orders.
	Outage string
	Change *FilesystemChange
	// Removal is set while the pool is no longer configured, and names that episode for Orders.
	// Contents is filled in only then.
	Removal  string
	Contents Contents

	Schedulable                bool
	Quota, Reflinks, Encrypted bool
	Tracking                   track.Verdict
	// Total, Used and Available are the filesystem's own figures.
	Total, Used, Available int64
	// Capacity is what the pool could promise if it had no volumes, and Promised what it has set aside.
	Capacity, Promised int64
	Failures           []Failure
}

// Describe leaves out what only the state directory knows.
func (x *Index) Describe(p *pool.Pool) PoolInfo {
	x.mu.Lock()
	defer x.mu.Unlock()

	info, ps := x.describeLocked(p), x.states[p]
	info.Change, info.Failures, info.Removal = ps.change.report(), ps.failures(), ps.removal.name
	if ps.IsRemoved() {
		info.Contents = x.contentsLocked(p)
	}
	return info
}
