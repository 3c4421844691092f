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
	// A departure that has caught up rests between its passes: for so many times the length of one, and at least so long.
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
	if answer.Filesystem == 0 {
		return volume.Errorf(volume.ErrUnsupported, "the driver on the other node is too old to keep all of a directory: "+
			"upgrade daemonset/localpath-node there")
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
// After an error it can be called again, with a new connection.
func (d *Departure) Send(ctx context.Context, to *wire.Sender) (err error) {
	defer func() {
		if err != nil {
			d.reach(Unconnected)
		}
	}()
	began := time.Now()
	source, err := d.prepare(ctx)
	if err != nil {
		return err
	}
	offer, answer, err := d.store.offer(ctx, source, to)
	if err != nil {
		return err
	}
	scratch, release, err := d.store.scratchFor(offer, source.pool)
	defer release()
	if err != nil {
		return err
	}

	m, err := mirror.New(source.dir(), to, scratch+copies.ScratchSuffix, &d.sent)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }() // The janitor, or the next start, removes what stays.
	if answer.Resumes {
		m.Resume()
	}
	d.sent.Store(0)
	d.firstPass.Store(0)
	d.total.Store(offer.Holds.Bytes)
	d.reach(Copying)

	lock := func(ctx context.Context) ([]copies.Source, func(), error) {
		return d.store.lockSources(ctx, []Ref{d.Ref})
	}
	sync := func() error {
		err := to.Sync()
		if err == nil && d.firstPass.CompareAndSwap(0, int64(time.Since(began))) {
			d.changed()
		}
		return err
	}
	return d.follow(ctx, &copies.Follower{Mirror: m, Lock: lock, Sync: sync}, source, to)
}

// prepare refuses now what could not be fenced later.
func (d *Departure) prepare(ctx context.Context) (item, error) {
	unlock, err := d.store.locks.Lock(ctx, d.Ref)
	if err != nil {
		return item{}, err
	}
	defer unlock()

	// The destination is about to change its copy.
	d.reach(Unconnected)
	i, err := d.store.findOwn(d.Transfer)
	if err != nil {
		return item{}, err
	}
	if err := makeMovesDir(i.pool); err != nil {
		return item{}, volume.Errorf(volume.ErrNoRoom, "pool %s could not fence the copy that stays behind (%w): "+
			"free a few KiB there, and see that it is writable", i.pool.name, err)
	}
	return i, d.store.checkRenamable(i, "clone its claim instead")
}

func (d *Departure) follow(ctx context.Context, f *copies.Follower, source item, to *wire.Sender) error {
	if d.Ref.Snapshot {
		// Restores go on meanwhile, so its lock is not held.
		return d.lastPass(ctx, f, copies.Source{Data: source.data(), Ref: d.Ref, Kind: source.backend()}, source, to)
	}

	var due time.Time
	for {
		if done, err := d.tryLastPass(ctx, f, source, to); done || err != nil {
			return err
		}
		if d.isHeld() && f.HasCaughtUp() {
			due = time.Now().Add(heldRest)
		}
		select {
		case <-d.wake:
			continue
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(due)):
		}

		if err := f.Pass(ctx); err != nil {
			return err
		}
		if f.HasCaughtUp() {
			d.reach(CaughtUp)
			due = time.Now().Add(max(leastRest, restFactor*f.LastTook()))
		}
	}
}

// tryLastPass holds the volume's lock throughout, so that nothing is mounted even if the hold ends.
func (d *Departure) tryLastPass(ctx context.Context, f *copies.Follower, source item, to *wire.Sender) (done bool, err error) {
	if !d.isHeld() {
		return false, nil
	}
	now, unlock, err := f.Lock(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	if len(now[0].Live) > 0 {
		return false, nil
	}

	// The pods are down for as long as this takes.
	to.LiftLimit(true)
	return true, d.lastPass(ctx, f, now[0], source, to)
}

func (d *Departure) lastPass(ctx context.Context, f *copies.Follower, now copies.Source, offered item, to *wire.Sender) error {
	if err := f.LastPass(ctx, now); err != nil {
		return cmp.Or(d.store.checkStillThere(offered), err)
	}
	if err := d.store.checkStillThere(offered); err != nil {
		return err
	}
	outcome := wire.Outcome{Source: *now.Record}
	outcome.Source.Publications = nil
	if err := to.Conclude(outcome); err != nil {
		return err
	}
	d.reach(Sent)
	return nil
}
