package copies

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// PauseRoom is the most that all of a node's rounds keep in memory of what they have read in their pauses.
const PauseRoom = 32 * volume.MiB

// Link leads to a standby. Package wire explains its methods.
type Link interface {
	Sent() int64
	Buffer(room *semaphore.Weighted, overflow func())
	Drain() error
}

// Standing is a mirror that is brought to one instant after another.
type Standing struct {
	Mirror *mirror.Mirror
	Shadow *mirror.Shadow
	Link   Link
}

// Rounds finds instants that several standing mirrors share. No pod and no lock ever waits for a link.
type Rounds struct {
	search

	standing []Standing
	room     *semaphore.Weighted
	// nextAudit is when the tracker is checked again.
	nextAudit time.Time
}

// NewRounds needs the copy's Lock, Pauser and Patience. The room is that of PauseRoom.
func (c Copy) NewRounds(standing []Standing, room *semaphore.Weighted) *Rounds {
	r := &Rounds{search: search{Copy: c}, standing: standing, room: room}
	for _, s := range standing {
		r.members = append(r.members, &member{mirror: s.Mirror, isStanding: true})
	}
	return r
}

// Instant is a moment that all of the mirrors show.
type Instant struct {
	time.Time

	Sources []Source
	// Pass is how long the latest pass beside the writers took, and Paused how long they were held still.
	Pass, Paused time.Duration
}

// Sent grows with each change that a mirror sends.
func (r *Rounds) Sent() (sum int64) {
	for _, s := range r.standing {
		sum += s.Link.Sent()
	}
	return sum
}

// Next sends what has changed. With ErrNotAtomic it has found no instant and can be called again; Pass and Paused are set then too.
func (r *Rounds) Next(ctx context.Context) (Instant, error) {
	r.paused = 0
	isQuiet, err := r.keepUp(ctx)
	if err == nil && !isQuiet {
		err = r.holdStill(ctx)
	}
	return r.found(), err
}

func (r *Rounds) found() Instant {
	found := Instant{Time: r.instant, Pass: r.took, Paused: r.paused}
	for _, m := range r.members {
		found.Sources = append(found.Sources, m.Source)
	}
	return found
}

// keepUp runs passes beside the writers. One that finds nothing to send proves an instant, with no pause.
func (r *Rounds) keepUp(ctx context.Context) (isQuiet bool, err error) {
	const much, maxPasses = PauseRoom / 8, 6
	for n := 1; ; n++ {
		before, isFirst := r.Sent(), r.standing[0].Shadow.IsFirstPass
		if err := r.runningPass(ctx, nil); err != nil {
			return false, err
		}
		sent := r.Sent() - before
		if sent == 0 && r.checkUnchanged(r.instant) == nil {
			return true, nil
		}

		// If all that was read has settled, the next pass may be quiet. That is how an image comes to rest, since each thaw writes to it.
		mayBeQuiet := !slices.ContainsFunc(r.members, func(m *member) bool { return m.last.Unsettled.Files > 0 })
		isWorthAnother := sent > much || (n == 1 && (isFirst || mayBeQuiet))
		if !isWorthAnother || n == maxPasses {
			return false, nil
		}
	}
}

func (r *Rounds) runningPass(ctx context.Context, audits func() bool) error {
	began := time.Now()
	if err := r.bringUpToDate(ctx); err != nil {
		return err
	}
	for n, m := range r.members {
		if err := m.run(mirror.Pass{Writers: mirror.Running, Began: began, Pace: ctx.Err, Audits: audits}); err != nil {
			return err
		}
		r.standing[n].Shadow.IsFirstPass = false
	}
	r.instant, r.took = began, time.Since(began)

	// What was read counts only if the sources are still the same directories.
	_, unlock, err := r.Lock(ctx)
	if err == nil {
		unlock()
	}
	return err
}

func (r *Rounds) bringUpToDate(ctx context.Context) error {
	sources, unlock, err := r.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	for n, m := range r.members {
		m.Source, m.hold = sources[n], noWriters
		err = errors.Join(err, m.bringUpToDate())
	}
	return err
}

// Audit checks the tracker, for a fiftieth of the time. What it sends is part of the next round.
func (r *Rounds) Audit(ctx context.Context, mayGoOn func() bool) error {
	const restFactor = 49
	began := time.Now()
	isTracked := slices.ContainsFunc(r.members, func(m *member) bool { return m.last.Scanned == "" })
	if !isTracked || began.Before(r.nextAudit) {
		return nil
	}
	err := r.runningPass(ctx, mayGoOn)
	r.nextAudit = time.Now().Add(restFactor * time.Since(began))
	return err
}

// holdStill reads what is left into memory while the writers are paused, and sends it once they run again.
func (r *Rounds) holdStill(ctx context.Context) error {
	if _, err := r.look(ctx); err != nil {
		return err
	}
	if err := r.checkMayHold(ctx); err != nil {
		return err
	}

	overflowed, overflow := context.WithCancel(ctx)
	defer overflow()
	for _, s := range r.standing {
		s.Link.Buffer(r.room, overflow)
	}

	// A pass that is cut short would spoil its mirror. So one that overflows goes on beside the writers, and its instant is given up.
	var passErr error
	var passing chan struct{}
	err := r.whileHeld(ctx, func(func() bool) error {
		passing = make(chan struct{})
		go func() {
			defer close(passing)
			passErr = r.heldPass(ctx.Err)
		}()
		select {
		case <-passing:
			return nil
		case <-overflowed.Done():
			return errOverflow
		}
	})
	if passing != nil {
		<-passing
	}

	var drainErr error
	for _, s := range r.standing {
		drainErr = errors.Join(drainErr, s.Link.Drain())
	}
	if err := cmp.Or(ctx.Err(), drainErr, r.explainPause(passErr), err); err != nil {
		return err
	}
	return cmp.Or(r.checkSameWriters(), r.checkUnchanged(r.instant))
}

var errOverflow = volume.Errorf(volume.ErrNotAtomic, "more is written during one pass than the %s that a pause may read: "+
	"give the nodes a faster link, or wait until less is written", volume.FormatSize(PauseRoom))

func (r *Rounds) checkMayHold(ctx context.Context) error {
	for _, m := range r.members {
		if m.hold == unheld {
			return volume.Errorf(volume.ErrNotAtomic, "%s is being written, and its writers cannot be paused, since %s", m.Ref, r.whyUnheld(m))
		}
	}
	if !r.needsPause() {
		r.patience.Limit = math.MaxInt64
		return nil
	}
	return r.checkMayPause(ctx)
}

// whileHeld holds the sources' locks too, so that no pod mounts one meanwhile.
func (r *Rounds) whileHeld(ctx context.Context, work func(isOver func() bool) error) error {
	sources, unlock, err := r.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	for n, m := range r.members {
		if !slices.Equal(m.writingPods(), sources[n].writingPods()) {
			return volume.Errorf(errChanged, "%s was mounted or unmounted during the round", m.Ref)
		}
	}

	if !r.needsPause() {
		return work(nil)
	}
	if err := r.flushLocked(); err != nil {
		return err
	}
	return r.whilePaused(ctx, work)
}

// Last is for sources that are unmounted, and whose locks are held.
func (r *Rounds) Last(ctx context.Context, sources []Source) (_ Instant, err error) {
	if err := r.findWriters(sources); err != nil {
		return Instant{}, err
	}
	for range maxAttempts {
		r.instant = time.Now()
		for _, m := range r.members {
			if err := m.bringUpToDate(); err != nil {
				return Instant{}, err
			}
			if err := m.run(mirror.Pass{Writers: mirror.Paused, Began: r.instant, Pace: ctx.Err}); err != nil {
				return Instant{}, err
			}
		}
		if err = r.checkUnchanged(r.instant); err == nil {
			break
		}
	}
	return r.found(), err
}
