package index

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A companion's room is held this long for its own call to come.
const holdTime = 30 * time.Second

// Need is what a new volume or snapshot asks of a pool.
type Need struct {
	Ref       record.Ref
	Kind      volume.Kind
	Size      int64
	Footprint int64
	// Holds is what is about to be written, whatever is reserved.
	Holds  int64
	inline bool
	Pools  []string
	// Path leads from the pool to the directory, which no other volume may share, hold or lie in.
	Path string
	// Only, if set, is the one pool that will do. Its name may come to mean another.
	Only *pool.Pool
	// Settled means that the data is in that pool already, so it is admitted however full that is.
	Settled bool
	// Borrows means that the data is soon removed again, so it may take room that is promised to others and still free.
	Borrows bool
	// Favourite is tried first, since a copy there may share blocks with its source.
	Favourite *pool.Pool
}

// Allows reports whether the need may be met in a pool.
func (n Need) Allows(p *pool.Pool) bool {
	if n.Only != nil {
		return p == n.Only
	}
	return len(n.Pools) == 0 || slices.Contains(n.Pools, p.Name)
}

func (n Need) describe() string {
	if n.Footprint > n.Size {
		return fmt.Sprintf("%s, which takes %s on disk,", volume.FormatSize(n.Size), volume.FormatSize(n.Footprint))
	}
	return volume.FormatSize(n.Size)
}

// Reservation is room set aside for something that has no record yet.
type Reservation struct {
	Need

	Pool *pool.Pool
	// allocated is the part that is on the disk already.
	allocated int64
	// heldUntil is set while the room waits for a companion's own call, and is zero once the work has begun.
	heldUntil time.Time
	// staging is the name of the work's directory, which must not be taken for a leftover.
	staging string
}

func (r *Reservation) hasLapsed() bool { return !r.heldUntil.IsZero() && time.Now().After(r.heldUntil) }

// Waiting holds why each pool that is slow or stalled has not answered.
type Waiting map[*pool.Pool]error

// Reserve returns the reservation of the first need.
func (x *Index) Reserve(needs []Need, slow Waiting, staging string) (*Reservation, error) {
	x.mu.Lock()
	defer x.mu.Unlock()

	own := needs[0]
	held := x.reservations[own.Ref]
	if held != nil && (held.Footprint != own.Footprint || cmp.Or(x.states[held.Pool].problem(), slow[held.Pool]) != nil) {
		delete(x.reservations, own.Ref)
	}

	if err := x.holdLocked(needs, slow); err != nil {
		if len(needs) > 1 {
			err = fmt.Errorf("the pod's %d new volumes must fit together, but %w", len(needs), err)
		}
		return nil, err
	}

	r := x.reservations[own.Ref]
	if r == nil {
		return nil, volume.Errorf(volume.ErrBusy, "%s has just come online with its pool: ask again", own.Ref)
	}
	r.heldUntil, r.staging = time.Time{}, staging
	x.watcher.Room()
	return r, nil
}

// holdLocked holds room for those of the needs that have none yet, the largest first.
func (x *Index) holdLocked(needs []Need, slow Waiting) error {
	needs = slices.Clone(needs)
	slices.SortStableFunc(needs, func(a, b Need) int { return cmp.Compare(b.Footprint, a.Footprint) })

	var made []record.Ref
	for _, n := range needs {
		held := x.reservations[n.Ref]
		if held != nil && !held.heldUntil.IsZero() {
			held.heldUntil = time.Now().Add(holdTime)
		}
		if held != nil || x.entries[n.Ref] != nil {
			continue
		}

		p, err := x.choosePoolLocked(n, slow)
		if err == nil {
			err = x.checkDirectoryFreeLocked(p, n)
		}
		if err != nil {
			for _, ref := range made {
				delete(x.reservations, ref)
			}
			return err
		}
		x.reservations[n.Ref] = &Reservation{Need: n, Pool: p, heldUntil: time.Now().Add(holdTime)}
		made = append(made, n.Ref)
	}
	return nil
}

// Release gives up an item's reservation, if it has one.
func (x *Index) Release(ref record.Ref) {
	x.mu.Lock()
	defer x.mu.Unlock()

	if x.reservations[ref] != nil {
		delete(x.reservations, ref)
		x.watcher.Room()
	}
}

func (x *Index) choosePoolLocked(n Need, slow Waiting) (*pool.Pool, error) {
	if err := x.checkInlineLimitLocked(n); err != nil {
		return nil, err
	}
	if n.Only != nil && n.Only.IsRetired() {
		return nil, pool.ErrRetired
	}

	var best *pool.Pool
	var most int64
	var reasons []string
	// A pool that has not answered may yet take the need, so while there is one there is no refusal.
	var unanswered error
	for _, p := range x.pools {
		if !n.Allows(p) {
			continue
		}

		info := x.describeLocked(p)
		if n.Borrows {
			info.Reservable = max(info.Reservable, info.Free-x.pendingOnLocked(info.Disk))
		}
		problem := cmp.Or(info.Offline, slow[p])
		open := info.Schedulable || n.Settled || n.Ref.Snapshot
		switch {
		case info.Unread:
			return nil, errUnread // It may turn out to hold this very volume.
		case pool.IsWaiting(problem) && open:
			unanswered = problem
		case problem != nil:
			reasons = append(reasons, problem.Error())
		case n.Settled:
			return p, nil
		case !open:
			reasons = append(reasons, fmt.Sprintf("pool %s has schedulable: false, or is being evacuated", p.Name))
		case !info.Fits(n.Kind, n.Footprint):
			reasons = append(reasons, fmt.Sprintf("pool %s has %s free", p.Name, volume.FormatSize(info.For(n.Kind))))
		case n.Holds > info.Free:
			reasons = append(reasons, fmt.Sprintf("pool %s has %s free for the %s of data", p.Name,
				volume.FormatSize(info.Free), volume.FormatSize(n.Holds)))
		case p == n.Favourite:
			return p, nil
		case best == nil || info.For(n.Kind) > most:
			best, most = p, info.For(n.Kind)
		}
	}

	if best != nil {
		return best, nil
	}
	return nil, cmp.Or(unanswered, x.explainNoRoomLocked(n, reasons))
}

func (x *Index) explainNoRoomLocked(n Need, reasons []string) error {
	if len(reasons) > 0 {
		return volume.Errorf(volume.ErrNoRoom, "%s does not fit (%s): %s",
			n.describe(), strings.Join(reasons, "; "), volume.RoomAdvice)
	}

	var names []string
	for _, p := range x.pools {
		names = append(names, p.Name)
	}
	return volume.Errorf(volume.ErrNoRoom, "the class asks for pools %v, and this node has %v: add the pool, or change the class",
		n.Pools, names)
}

func (x *Index) checkInlineLimitLocked(n Need) error {
	if !n.inline {
		return nil
	}

	taken := x.inlineBytes
	for _, r := range x.reservations {
		if r.inline {
			taken += r.Size
		}
	}
	if taken+n.Size <= x.inlineLimit {
		return nil
	}
	return volume.Errorf(volume.ErrNoRoom, "an inline volume of %s does not fit: this node allows them %s together (--inline-limit), "+
		"and %s is taken", volume.FormatSize(n.Size), volume.FormatSize(x.inlineLimit), volume.FormatSize(taken))
}

// NeedOf returns what the data of a record needs.
func NeedOf(ref record.Ref, rec *record.Record) Need {
	return Need{Ref: ref, Kind: rec.Kind, Size: rec.Size, Footprint: rec.Footprint, inline: rec.Inline, Path: rec.Path}
}

// ReserveGrowth takes only the room, so that no reader sees a size that may be undone.
func (x *Index) ReserveGrowth(i pool.Item, next *record.Record) error {
	x.mu.Lock()
	defer x.mu.Unlock()

	info := x.describeLocked(i.Pool)
	if info.Offline != nil {
		return info.Offline
	}
	// What a volume holds beyond its size is on the disk already.
	taken := i.Footprint
	if e := x.entries[i.Ref]; e != nil && kinds.IsPlain(i.Record) {
		taken = max(taken, e.Usage.Bytes)
	}
	more := next.Footprint - taken
	if more > 0 && !info.Fits(i.Kind, more) {
		return volume.Errorf(volume.ErrNoRoom, "growing from %s to %s takes %s more, but pool %s has %s free: "+
			"ask for less, free some room, lower the pool's reserved or raise its overcommit", volume.FormatSize(i.Size),
			volume.FormatSize(next.Size), volume.FormatSize(more), i.Pool.Name, volume.FormatSize(info.For(i.Kind)))
	}

	x.editLocked(i, func(e *Entry) { e.Record = i.With(func(r *record.Record) { r.Footprint = next.Footprint }) })
	x.watcher.Room()
	return nil
}

// NoteAllocated takes in that so much of a reservation is on the disk.
func (x *Index) NoteAllocated(r *Reservation, bytes int64) { x.locked(func() { r.allocated = bytes }) }
