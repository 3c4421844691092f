package store

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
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

// offer describes data to a receiver, and checks that the receiver can keep it.
func (s *Store) offer(ctx context.Context, i item, to *wire.Sender) (wire.Offer, wire.Answer, error) {
	holds, err := i.backend().Measure(i.data(), ctx.Err)
	if err != nil {
		return wire.Offer{}, wire.Answer{}, err
	}
	offer := wire.Offer{Record: *i.Record, Holds: holds, Enforced: i.isEnforced()}
	offer.Record.Publications = nil
	answer, err := to.Offer(offer)
	if err != nil {
		return offer, answer, err
	}

	return offer, answer, tryAfar(ctx, i, answer, to)
}

func tryAfar(ctx context.Context, i item, answer wire.Answer, to *wire.Sender) error {
	if i.isFile() {
		return nil
	}
	specimens, err := mirror.SpecimensFor(i.dir(), answer.Filesystem, ctx.Err)
	if err != nil {
		return err
	}
	return to.Try(specimens)
}

// scratchFor returns a path to which copies.ScratchSuffix is added for a sender's block sums.
func (s *Store) scratchFor(offer wire.Offer, p *pool) (path string, release func(), err error) {
	name := record.NewIncarnation()
	const bytesPerSumByte, margin = 1024, 16 * volume.MiB
	space, err := disk.Statfs(p.path)
	if err == nil && (space.ReadOnly || space.Available < offer.Holds.Bytes/bytesPerSumByte+margin) {
		dir := filepath.Join(s.options.State.Dir(), sumsDir)
		return filepath.Join(dir, name), func() {}, os.MkdirAll(dir, 0o700)
	}

	s.index.locked(func() { s.index.scratches[name] = true })
	release = func() { s.index.locked(func() { delete(s.index.scratches, name) }) }
	return p.join(record.StagingDir, name), release, nil
}

// SendCopy sends a snapshot, or a volume as it is at one instant, to a node that fills a new volume from it.
func (s *Store) SendCopy(ctx context.Context, ref Ref, to *wire.Sender) error {
	source, err := s.findData(ref, toWrite)
	if err != nil {
		return err
	}
	return s.whileReading(ctx, []item{source}, func() error {
		offer, _, err := s.offer(ctx, source, to)
		if err != nil {
			return err
		}
		scratch, release, err := s.scratchFor(offer, source.pool)
		defer release()
		if err != nil {
			return err
		}

		made := backend.Data{Record: &record.Record{}, Dir: scratch}
		sources, err := s.newCopy(&job{}, []item{source}, []backend.Data{made}).To(ctx, []mirror.Destination{to})
		if err != nil {
			return err
		}
		if err := s.checkStillThere(source); err != nil {
			return err
		}
		outcome := wire.Outcome{Source: *sources[0].Record, Atomic: made.Atomic, Torn: made.Torn, Instant: made.Instant, Paused: made.Paused}
		outcome.Source.Publications = nil
		return to.Conclude(outcome)
	})
}

// Send runs passes until the volume is held and unmounted, and then the last one. A snapshot needs only that.
// After an error it can be called again, with a new connection, and then sends only what the follower lacks.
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
	return cmp.Or(context.Cause(ctx), err)
}

func (f *Feed) send(ctx context.Context, to *wire.Sender) error {
	began := time.Now()
	source, err := f.prepare(ctx)
	if err != nil {
		return err
	}
	offer, answer, err := f.store.offer(ctx, source, to)
	if err != nil {
		return err
	}

	scratch, release, err := f.store.scratchFor(offer, source.pool)
	defer release()
	if err != nil {
		return err
	}
	m, err := mirror.New(source.dir(), to, scratch+copies.ScratchSuffix, &f.sent)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }() // The janitor, or the next start, removes what stays.
	if answer.Resumes {
		m.Resume()
	}

	f.sent.Store(0)
	f.total.Store(offer.Holds.Bytes)
	f.advance(func(p *Progress) { p.IsConnected = true })
	lock := func(ctx context.Context) ([]copies.Source, func(), error) {
		return f.store.lockSources(ctx, []Ref{source.ref})
	}
	follower := &copies.Follower{Mirror: m, Lock: lock, Sync: to.Sync}
	if source.ref.Snapshot {
		// Restores go on meanwhile, so its lock is not held.
		return f.lastPass(ctx, follower, copies.Source{Data: source.data(), Ref: source.ref, Kind: source.backend()}, source, to)
	}
	return f.follow(ctx, follower, source, to, began)
}

// prepare refuses now what could not be fenced later.
func (f *Feed) prepare(ctx context.Context) (item, error) {
	r := f.source()
	unlock, err := f.store.locks.Lock(ctx, r.Ref)
	if err != nil {
		return item{}, err
	}
	defer unlock()

	// The follower is about to change.
	f.advance(func(p *Progress) { *p = Progress{} })
	i, err := f.store.findServing(r)
	if err != nil {
		return item{}, err
	}
	if err := makeMovesDir(i.pool); err != nil {
		return item{}, volume.Errorf(volume.ErrNoRoom, "pool %s could not fence the copy that stays behind (%w): "+
			"free a few KiB there, and see that it is writable", i.pool.name, err)
	}
	return i, cmp.Or(i.checkNotHeld(), f.store.checkRenamable(i, "clone its claim instead"))
}

func (f *Feed) follow(ctx context.Context, follower *copies.Follower, source item, to *wire.Sender, began time.Time) error {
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
			return cmp.Or(f.store.checkStillThere(source), err)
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
func (f *Feed) tryLastPass(ctx context.Context, follower *copies.Follower, source item, to *wire.Sender) (done bool, err error) {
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
	to.LiftLimit(true)
	return true, f.lastPass(ctx, follower, now[0], source, to)
}

func (f *Feed) lastPass(ctx context.Context, follower *copies.Follower, now copies.Source, offered item, to *wire.Sender) error {
	instant := time.Now()
	if err := follower.LastPass(ctx, now); err != nil {
		return cmp.Or(f.store.checkStillThere(offered), err)
	}
	if err := f.store.checkStillThere(offered); err != nil {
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
