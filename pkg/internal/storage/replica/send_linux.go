package replica

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

const (
	// A feed that has caught up rests between its passes: for so many times the length of one, and at least so long.
	restFactor = 4
	leastRest  = 2 * time.Second
	// Once it is held it rests longer, since the last pass would have to wait for one that is running.
	heldRest = 15 * time.Second
)

// Send runs passes until the volume is held and unmounted, and then the last one. A snapshot needs only that.
// A standby gets rounds in place of passes. After an error it can be called again, with a new connection, and then sends only what the follower lacks.
func (f *Feed) Send(ctx context.Context, to *wire.Sender) error {
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	f.mu.Lock()
	f.interrupt = interrupt
	f.mu.Unlock()

	err := f.send(ctx, to)
	if err == nil {
		return nil
	}
	f.advance(func(p *Progress) { *p = Progress{} })
	f.keep(nil)
	return cmp.Or(context.Cause(ctx), err)
}

func (f *Feed) send(ctx context.Context, to *wire.Sender) error {
	began := time.Now()
	source, err := f.prepare(ctx)
	if err != nil {
		return err
	}
	inRounds := f.source().FeedsMembers > 0
	offer, answer, err := builder.Offer(ctx, source, to, inRounds)
	if err != nil {
		return err
	}

	var destination mirror.Destination = to
	shadow := mirror.NewShadow(to)
	if inRounds {
		destination = shadow
	}
	mirrored, err := f.newMirror(source, offer, destination)
	if err != nil {
		return err
	}
	defer mirrored.EndTracking()
	if answer.Resumes {
		mirrored.Resume()
	}

	f.sent.Store(0)
	f.total.Store(offer.Holds.Bytes)
	f.advance(func(p *Progress) { p.IsConnected = true })
	if inRounds {
		return f.sendRounds(ctx, source, copies.Standing{Mirror: mirrored, Shadow: shadow, Link: to}, to)
	}
	lock := func(ctx context.Context) ([]copies.Source, func(), error) {
		return f.manager.builder.LockSources(ctx, []record.Ref{source.Ref})
	}
	follower := &copies.Follower{Mirror: mirrored, Lock: lock, Sync: to.Sync, MayAudit: func() bool { return !f.holds() }}
	if source.Ref.Snapshot {
		// Restores go on meanwhile, so its lock is not held.
		return f.lastPass(ctx, follower, copies.Source{Data: source.Data(), Ref: source.Ref, Kind: source.Backend()}, source, to)
	}
	return f.follow(ctx, follower, source, to, began)
}

// newMirror returns a mirror that the feed keeps for a check.
func (f *Feed) newMirror(source pool.Item, offer wire.Offer, to mirror.Destination) (*mirror.Mirror, error) {
	b := f.manager.builder
	scratch, release, err := b.ScratchFor(offer, source.Pool)
	var mirrored *mirror.Mirror
	if err == nil {
		mirrored, err = mirror.New(source.Dir(), to, scratch+copies.ScratchSuffix, &f.sent)
	}
	if err != nil {
		release()
		return nil, err
	}

	mirrored.Track(func() changes.Source { return b.Watch(source.Pool, source.Dir()) })
	f.keep(mirrorSending{mirror: mirrored, release: release})
	return mirrored, nil
}

type mirrorSending struct {
	mirror  *mirror.Mirror
	release func()
}

func (s mirrorSending) needsCheck() bool { return s.mirror.NeedsCheck() }

func (s mirrorSending) check(dir string, pace tree.Pace) (isSame bool, err error) {
	err = s.mirror.Check(dir, pace)
	if errors.Is(err, mirror.ErrMissed) {
		return false, nil
	}
	return err == nil, err
}

func (s mirrorSending) close() {
	_ = s.mirror.Close() // The janitor, or the next start, removes what stays.
	s.release()
}

// prepare refuses now what could not be fenced later.
func (f *Feed) prepare(ctx context.Context) (pool.Item, error) {
	r := f.source()
	unlock, err := f.manager.keeper.Lock(ctx, r.Ref)
	if err != nil {
		return pool.Item{}, err
	}
	defer unlock()

	// The follower is about to change.
	f.advance(func(p *Progress) { *p = Progress{} })
	i, err := f.manager.findServing(r)
	if err != nil {
		return pool.Item{}, err
	}
	if err := i.CheckData(); err != nil {
		return pool.Item{}, err
	}
	if err := i.Pool.MakeMovesDir(); err != nil {
		return pool.Item{}, volume.Errorf(volume.ErrNoRoom, "pool %s could not fence the copy that stays behind (%w): "+
			"free a few KiB there, and see that it is writable", i.Pool.Name, err)
	}
	if r.FeedsMembers > 0 {
		return i, checkNotSwapping(i.Record)
	}
	return i, cmp.Or(i.CheckNotHeld(), i.CheckRenamable("clone its claim instead"))
}

func (f *Feed) follow(ctx context.Context, follower *copies.Follower, source pool.Item, to *wire.Sender, began time.Time) error {
	var due time.Time
	for {
		if done, err := f.tryLastPass(ctx, follower, source, to); done || err != nil {
			return err
		}
		if f.holds() && follower.HasCaughtUp() {
			due = time.Now().Add(heldRest)
		}
		select {
		case <-f.wake:
			continue
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(due)):
		}

		if err := follower.Pass(ctx); err != nil {
			return cmp.Or(f.manager.keeper.CheckStillThere(source), err)
		}
		f.advance(func(p *Progress) {
			p.FirstPass = cmp.Or(p.FirstPass, time.Since(began))
			p.HasCaughtUp, p.LatestPass = follower.HasCaughtUp(), follower.LastTook()
		})
		if follower.HasCaughtUp() {
			due = time.Now().Add(max(leastRest, restFactor*follower.LastTook()))
		}
	}
}

// tryLastPass holds the volume's lock throughout, so that nothing is mounted even if the hold ends.
func (f *Feed) tryLastPass(ctx context.Context, follower *copies.Follower, source pool.Item, to *wire.Sender) (done bool, err error) {
	if !f.holds() {
		return false, nil
	}
	now, unlock, err := follower.Lock(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	if len(now[0].Live) > 0 {
		return false, nil
	}

	// The pods are down for as long as this takes.
	to.LiftLimit()
	return true, f.lastPass(ctx, follower, now[0], source, to)
}

func (f *Feed) lastPass(ctx context.Context, follower *copies.Follower, now copies.Source, offered pool.Item, to *wire.Sender) error {
	instant := time.Now()
	if err := follower.LastPass(ctx, now); err != nil {
		return cmp.Or(f.manager.keeper.CheckStillThere(offered), err)
	}
	if err := f.manager.keeper.CheckStillThere(offered); err != nil {
		return err
	}

	outcome := wire.Outcome{Source: *now.Record, Instant: instant}
	outcome.Source.Publications = nil
	if err := to.Conclude(outcome); err != nil {
		return err
	}
	f.advance(func(p *Progress) { p.Instant = instant })
	return nil
}
