package index

import (
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

const (
	// SampleInterval is how often an item that is in use is measured.
	SampleInterval = time.Minute
	// A call for stats asks for a new sample if the last is older than this.
	sampleFreshness = 5 * time.Second
)

// DueItem is an item that needs its upkeep.
type DueItem struct {
	pool.Item

	// Resting leaves the measuring out of it.
	Resting bool
}

func (e *Entry) isInUse() bool {
	return e.Damage == nil && (len(e.Publications) > 0 || e.Inline)
}

// DueSamples returns the items to keep up, and those of which it is enough to see that they are there.
func (x *Index) DueSamples(p *pool.Pool) (due []DueItem, idle []pool.Item) {
	x.mu.Lock()
	defer x.mu.Unlock()

	now, weights := time.Now(), 0.0
	for _, e := range x.entries {
		if e.isInUse() {
			weights += e.walked.weight()
		}
	}

	for ref, e := range x.entries {
		if e.Pool != p || e.Damage != nil || ref.IsSpare() {
			continue
		}

		old := now.Sub(e.Sampled) >= SampleInterval
		resting := !e.stale && !e.walked.mayRepeat(now, weights, x.states[p].space.Stat)
		_, failing := x.states[p].failing[ref]
		switch {
		case e.stale || e.asked || e.Sampled.IsZero() || (old && (e.isInUse() || failing)):
			due = append(due, DueItem{Item: e.Item, Resting: resting && !failing})
		case old:
			idle = append(idle, e.Item)
		}
	}
	return due, idle
}

// NoteUpkeep takes the outcome of an item's upkeep, and reports whether that is the first failure of a streak.
func (x *Index) NoteUpkeep(i pool.Item, failure *Failure) (first bool) {
	x.edit(i, func(e *Entry) {
		failing := x.states[e.Pool].failing
		before, wasFailing := failing[i.Ref]
		if failure == nil {
			delete(failing, i.Ref)
		} else {
			failing[i.Ref] = before.Extended(*failure)
			first = !wasFailing
			e.stale = e.stale || first
		}
		if wasFailing {
			x.watcher.Room()
		}
	})
	return first
}

// LastSample also asks for a new one, if that is old.
func (x *Index) LastSample(i pool.Item) (usage tree.Usage) {
	x.edit(i, func(e *Entry) {
		usage = e.Usage
		if time.Since(e.Sampled) > sampleFreshness {
			e.asked = true
			e.Pool.SampleDue.Send()
		}
	})
	return usage
}

// NoteInside takes what a volume's own filesystem holds.
func (x *Index) NoteInside(i pool.Item, bytes int64) {
	x.edit(i, func(e *Entry) {
		if e.inside != bytes {
			e.inside = bytes
			x.watcher.Item(i.Ref)
		}
	})
}

// BeginSample returns an item's last sample, and the walk that is about to take the next.
func (x *Index) BeginSample(d DueItem) (usage tree.Usage, next Walk) {
	x.edit(d.Item, func(e *Entry) {
		e.stale, e.asked, e.Sampled = e.stale && d.Resting, false, time.Now()
		usage, next.diskUsed = e.Usage, x.states[e.Pool].space.Used
	})
	return usage, next
}

// EndSample takes in what a walk has found.
func (x *Index) EndSample(i pool.Item, usage tree.Usage, walked Walk) {
	walked.ended = time.Now()
	x.edit(i, func(e *Entry) {
		if e.Usage != usage {
			x.watcher.Item(i.Ref)
			x.watcher.Room()
		}
		e.Usage, e.Sampled, e.walked = usage, walked.ended, walked
	})
}

// NoteIdle takes in that an item which needs no measuring is still there.
func (x *Index) NoteIdle(i pool.Item) { x.edit(i, func(e *Entry) { e.Sampled = time.Now() }) }

// NoteUsage takes in a figure that other work has come by.
func (x *Index) NoteUsage(i pool.Item, usage tree.Usage) {
	x.edit(i, func(e *Entry) { e.Usage = usage })
}

// NoteWritten has an item measured again.
func (x *Index) NoteWritten(i pool.Item) { x.edit(i, func(e *Entry) { e.stale = true }) }

// NoteReplaced has an item measured again, and forgets what its former filesystem held.
func (x *Index) NoteReplaced(i pool.Item) { x.edit(i, func(e *Entry) { e.stale, e.inside = true, 0 }) }

// NoteData takes in why an item's data is missing, or else whether it is held to its size.
func (x *Index) NoteData(i pool.Item, missing error, enforced bool) {
	x.edit(i, func(e *Entry) {
		changed := (e.missing == nil) != (missing == nil)
		e.missing = missing
		if missing == nil && e.Enforced != enforced {
			e.Enforced, changed = enforced, true
		}
		if changed {
			x.watcher.Item(i.Ref)
		}
	})
}
