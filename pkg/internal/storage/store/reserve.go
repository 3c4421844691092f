package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A companion's room is held this long for its own call to come.
const holdTime = 30 * time.Second

// need is what a new volume or snapshot asks of a pool.
type need struct {
	ref       Ref
	kind      volume.Kind
	size      int64
	footprint int64
	// holds is what is about to be written, whatever is reserved.
	holds  int64
	inline bool
	pools  []string
	// path leads from the pool to the directory, which no other volume may share, hold or lie in.
	path string
	// only, if set, is the one pool that will do. Its name may come to mean another.
	only *pool
	// settled means that the data is in that pool already, so it is admitted however full that is.
	settled bool
	// borrows means that the data is soon removed again, so it may take room that is promised to others and still free.
	borrows bool
	// favourite is tried first, since a copy there may share blocks with its source.
	favourite *pool
}

func (n need) allows(p *pool) bool {
	if n.only != nil {
		return p == n.only
	}
	return len(n.pools) == 0 || slices.Contains(n.pools, p.name)
}

func (n need) describe() string {
	if n.footprint > n.size {
		return fmt.Sprintf("%s, which takes %s on disk,", volume.FormatSize(n.size), volume.FormatSize(n.footprint))
	}
	return volume.FormatSize(n.size)
}

// reservation is room set aside for something that has no record yet.
type reservation struct {
	need

	pool *pool
	// allocated is the part that is on the disk already.
	allocated int64
	// heldUntil is set while the room waits for a companion's own call, and is zero once the work has begun.
	heldUntil time.Time
	// staging is the name of the work's directory, which must not be taken for a leftover.
	staging string
}

func (r *reservation) hasLapsed() bool { return !r.heldUntil.IsZero() && time.Now().After(r.heldUntil) }

// waiting holds why each pool that is slow or stalled has not answered.
type waiting map[*pool]error

// reserve sets room aside for a need and its companions: for all of them or for none.
// It waits for a slow pool only if no other will do.
func (k *keeper) reserve(own need, companions []need, staging string) (*reservation, error) {
	needs := append([]need{own}, companions...)
	r, err := k.index.reserve(needs, k.assess(needs, briefly), staging)
	if errors.Is(err, errSlow) {
		return k.index.reserve(needs, k.assess(needs, fully), staging)
	}
	return r, err
}

// assess checks and measures the pools that could meet the needs.
func (k *keeper) assess(needs []need, wait patience) waiting {
	slow := waiting{}
	for _, p := range k.index.allPools() {
		if !slices.ContainsFunc(needs, func(n need) bool { return n.allows(p) }) {
			continue
		}

		err := k.check(p, toWrite, wait)
		if err == nil {
			err = k.measure(p, wait)
		}
		if isWaiting(err) {
			slow[p] = err
		}
	}
	return slow
}

// reserve returns the reservation of the first need.
func (x *index) reserve(needs []need, slow waiting, staging string) (*reservation, error) {
	x.mu.Lock()
	defer x.mu.Unlock()

	own := needs[0]
	held := x.reservations[own.ref]
	if held != nil && (held.footprint != own.footprint || cmp.Or(held.pool.problem(), slow[held.pool]) != nil) {
		delete(x.reservations, own.ref)
	}

	if err := x.holdLocked(needs, slow); err != nil {
		if len(needs) > 1 {
			err = fmt.Errorf("the pod's %d new volumes must fit together, but %w", len(needs), err)
		}
		return nil, err
	}

	r := x.reservations[own.ref]
	if r == nil {
		return nil, volume.Errorf(volume.ErrBusy, "%s has just come online with its pool: ask again", own.ref)
	}
	r.heldUntil, r.staging = time.Time{}, staging
	x.watcher.Room()
	return r, nil
}

// holdLocked holds room for those of the needs that have none yet, the largest first.
func (x *index) holdLocked(needs []need, slow waiting) error {
	needs = slices.Clone(needs)
	slices.SortStableFunc(needs, func(a, b need) int { return cmp.Compare(b.footprint, a.footprint) })

	var made []Ref
	for _, n := range needs {
		held := x.reservations[n.ref]
		if held != nil && !held.heldUntil.IsZero() {
			held.heldUntil = time.Now().Add(holdTime)
		}
		if held != nil || x.entries[n.ref] != nil {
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
		x.reservations[n.ref] = &reservation{need: n, pool: p, heldUntil: time.Now().Add(holdTime)}
		made = append(made, n.ref)
	}
	return nil
}

func (x *index) release(ref Ref) {
	x.mu.Lock()
	defer x.mu.Unlock()

	if x.reservations[ref] != nil {
		delete(x.reservations, ref)
		x.watcher.Room()
	}
}

func (x *index) choosePoolLocked(n need, slow waiting) (*pool, error) {
	if err := x.checkInlineLimitLocked(n); err != nil {
		return nil, err
	}
	if n.only != nil && n.only.isRetired() {
		return nil, errRetired
	}

	var best *pool
	var most int64
	var reasons []string
	// A pool that has not answered may yet take the need, so while there is one there is no refusal.
	var unanswered error
	for _, p := range x.pools {
		if !n.allows(p) {
			continue
		}

		info := x.describeLocked(p)
		if n.borrows {
			info.Reservable = max(info.Reservable, info.Free-x.pendingOnLocked(p.disk))
		}
		problem := cmp.Or(info.Offline, slow[p])
		open := info.Schedulable || n.settled || n.ref.Snapshot
		switch {
		case info.Unread:
			return nil, errUnread // It may turn out to hold this very volume.
		case isWaiting(problem) && open:
			unanswered = problem
		case problem != nil:
			reasons = append(reasons, problem.Error())
		case n.settled:
			return p, nil
		case !open:
			reasons = append(reasons, fmt.Sprintf("pool %s has schedulable: false, or is being evacuated", p.name))
		case !info.Fits(n.kind, n.footprint):
			reasons = append(reasons, fmt.Sprintf("pool %s has %s free", p.name, volume.FormatSize(info.For(n.kind))))
		case n.holds > info.Free:
			reasons = append(reasons, fmt.Sprintf("pool %s has %s free for the %s of data", p.name,
				volume.FormatSize(info.Free), volume.FormatSize(n.holds)))
		case p == n.favourite:
			return p, nil
		case best == nil || info.For(n.kind) > most:
			best, most = p, info.For(n.kind)
		}
	}

	if best != nil {
		return best, nil
	}
	return nil, cmp.Or(unanswered, x.explainNoRoomLocked(n, reasons))
}

func (x *index) explainNoRoomLocked(n need, reasons []string) error {
	if len(reasons) > 0 {
		return volume.Errorf(volume.ErrNoRoom, "%s does not fit (%s): %s",
			n.describe(), strings.Join(reasons, "; "), volume.RoomAdvice)
	}

	var names []string
	for _, p := range x.pools {
		names = append(names, p.name)
	}
	return volume.Errorf(volume.ErrNoRoom, "the class asks for pools %v, and this node has %v: add the pool, or change the class",
		n.pools, names)
}

func (x *index) checkInlineLimitLocked(n need) error {
	if !n.inline {
		return nil
	}

	taken := x.inlineBytes
	for _, r := range x.reservations {
		if r.inline {
			taken += r.size
		}
	}
	if taken+n.size <= x.inlineLimit {
		return nil
	}
	return volume.Errorf(volume.ErrNoRoom, "an inline volume of %s does not fit: this node allows them %s together (--inline-limit), "+
		"and %s is taken", volume.FormatSize(n.size), volume.FormatSize(x.inlineLimit), volume.FormatSize(taken))
}
