package index

import (
	"crypto/rand"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
)

// Orders are all that an admin asks of a node's pools now. The first three name episodes.
type Orders struct {
	// AcceptedOutages let their pools start afresh. The volumes are lost.
	AcceptedOutages []string
	// AcceptedFilesystems let their pools serve their volumes from where they are now.
	AcceptedFilesystems []string
	// Forgotten are removals whose pools the node forgets, once they hold nothing. Nothing on their disks is touched.
	Forgotten []string
	// Closed keeps new volumes out of the named pools, and AllClosed out of all.
	Closed    []string
	AllClosed bool
}

// Obey replaces the orders that were given before.
func (x *Index) Obey(orders Orders) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, p := range x.pools {
		ps := x.states[p]
		ps.outage.order(orders.AcceptedOutages)
		if ps.change.order(orders.AcceptedFilesystems) {
			p.CheckDue.Send()
		}
		if ps.removal.order(orders.Forgotten) {
			p.CheckDue.Send()
		}
	}

	if orders.AllClosed != x.allClosed || !slices.Equal(orders.Closed, x.closed) {
		x.allClosed, x.closed = orders.AllClosed, orders.Closed
		x.watcher.Room()
	}
}

// episode is one stretch of time in which a pool needs an admin's word. It is never stored, and its name is random,
// so that an order cannot reach a later episode. The zero value is none.
type episode struct {
	name string
	// ordered is set while an admin's order names the episode.
	ordered bool
}

func newEpisode() episode { return episode{name: rand.Text()} }

func (e *episode) isOn() bool { return e.name != "" }

// order reports whether the names have just come to include the episode's.
func (e *episode) order(names []string) (isNew bool) {
	before := e.ordered
	e.ordered = e.isOn() && slices.Contains(names, e.name)
	return e.ordered && !before
}

// outage is an episode of a pool's disk being away. It ends when the disk is seen again.
type outage struct {
	episode

	poolUUID string
}

// NoteOutage reports whether an admin has given the missing disk up for lost.
func (x *Index) NoteOutage(p *pool.Pool, poolUUID string) (accepted bool) {
	x.mu.Lock()
	defer x.mu.Unlock()

	o := &x.states[p].outage
	if !o.isOn() || o.poolUUID != poolUUID {
		*o = outage{episode: newEpisode(), poolUUID: poolUUID}
	}
	return o.ordered
}

// EndOutage takes in that the pool's disk is back.
func (x *Index) EndOutage(p *pool.Pool) { x.locked(func() { x.states[p].outage = outage{} }) }

// IsRemoved reports whether the pool is no longer configured.
func (s *Status) IsRemoved() bool { return s.removal.isOn() }

func (s *Status) setRemoved(removed bool) {
	if !removed {
		s.removal = episode{}
	} else if !s.IsRemoved() {
		s.removal = newEpisode()
	}
}

// MayBeForgotten needs an order. A pool that is offline with its marker in place may hold what the index has never seen.
func (s *Status) MayBeForgotten() bool {
	return s.removal.ordered && (s.Offline == nil || s.outage.isOn())
}

// RetireIfRemoved retires a pool that is no longer configured, and reports whether it has.
func (x *Index) RetireIfRemoved(p *pool.Pool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.states[p].IsRemoved() && x.retireLocked(p)
}

// RetireIfEmpty retires a pool that is to be forgotten and holds nothing, and reports whether it has.
func (x *Index) RetireIfEmpty(p *pool.Pool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.states[p].removal.ordered && x.contentsLocked(p) == Contents{} && x.retireLocked(p)
}

// Contents counts what a pool is known to hold. Of a pool whose disk has been away since the start, nothing is known.
type Contents struct {
	Volumes, Snapshots int
	// Trash is deleted data that is kept, or is not yet removed.
	Trash int
}

func (x *Index) contentsLocked(p *pool.Pool) Contents {
	contents := Contents{Trash: x.states[p].trash.Count}
	add := func(ref record.Ref) {
		if ref.Snapshot {
			contents.Snapshots++
		} else {
			contents.Volumes++
		}
	}

	for ref, e := range x.entries {
		if e.Pool == p {
			add(ref)
		}
	}
	for ref, r := range x.reservations {
		if r.Pool == p {
			add(ref)
		}
	}
	return contents
}
