package store

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

// Receive fills a follower, and goes on from what an earlier call has left. With no error the copy is whole.
func (s *Store) Receive(ctx context.Context, r Replica, from *wire.Receiver) error {
	unlock, err := s.locks.Lock(ctx, r.spare(record.Following))
	if err != nil {
		return err
	}
	defer unlock()

	err = s.receive(ctx, r, from)
	if isFull(err) {
		err = volume.Errorf(volume.ErrNoRoom, "the pool, or the volume's quota, ran out of room for %s (%w): free some, or grow the claim", r.Ref, err)
	}
	return from.End(err)
}

func (s *Store) receive(ctx context.Context, r Replica, from *wire.Receiver) error {
	offer, err := hearOffer(from, r.Ref)
	if err != nil {
		return err
	}
	i, resumes, err := s.openFollower(ctx, r, offer)
	if err != nil {
		return err
	}

	outcome, err := from.Fill(wire.Target{
		Dir: i.dir(), Resumes: resumes, FilesOnly: i.isFile(), Received: new(atomic.Int64),
		Synced: func() { s.index.edit(i, func(e *entry) { e.usage = offer.Holds }) },
	})
	if err != nil {
		return err
	}
	if outcome.Source.Size != i.Size {
		return errGrown
	}
	if file, isFile := i.backend().(backend.File); isFile && !r.Ref.Snapshot {
		if err := file.Allocate(i.data()); err != nil {
			return err
		}
	}
	if err := cmp.Or(s.keeper.check(i.pool, toWatch, fully), i.checkData()); err != nil {
		return err
	}
	return s.save(&i, i.With(func(rec *record.Record) {
		rec.Published, rec.Growing = outcome.Source.Published, outcome.Source.Growing
		rec.Replica = r.showing(outcome.Instant)
	}))
}

// hearOffer trusts the sender's record no more than one on a disk.
func hearOffer(from *wire.Receiver, ref Ref) (wire.Offer, error) {
	offer, err := from.Offer()
	if err != nil {
		return offer, err
	}
	if err := cmp.Or(offer.Record.Validate(ref), kinds.Validate(&offer.Record)); err != nil {
		return offer, volume.Errorf(volume.ErrInvalid, "the record that was sent for %s cannot be used: %w", ref, err)
	}
	offer.Holds.Bytes = min(max(offer.Holds.Bytes, 0), volume.MaxSize)
	return offer, nil
}

// growFollower gives a follower the size that its source has grown to. An image's file grows with the next pass.
func (s *Store) growFollower(ctx context.Context, i *item, source record.Record) error {
	if source.Size <= i.Size {
		return nil
	}
	grown := *i
	grown.Record = i.With(func(rec *record.Record) { rec.Size, rec.Footprint = source.Size, source.Footprint })
	if err := s.index.reserveGrowth(*i, grown.Record); err != nil {
		return err
	}

	if limited, isLimited := grown.backend().(backend.Limited); isLimited && !grown.isFile() {
		if err := limited.Grow(ctx, grown.data()); err != nil {
			return err
		}
	}
	return s.save(i, grown.Record)
}

// openFollower returns a follower that shows no instant.
func (s *Store) openFollower(ctx context.Context, r Replica, offer wire.Offer) (i item, resumes bool, err error) {
	p, err := s.poolOf(r, toWrite)
	if err != nil {
		return item{}, false, err
	}
	if offer.Record.Incarnation != r.Incarnation || offer.Record.Epoch != r.Epoch {
		return item{}, false, volume.Errorf(volume.ErrExists, "incarnation %s of %s at epoch %d is expected, but %s at %d was sent",
			r.Incarnation, r.Ref, r.Epoch, offer.Record.Incarnation, offer.Record.Epoch)
	}
	if there, found := s.index.lookUp(r.Ref); found && (there.pool == p || len(s.jobs.feedsOf(r.Ref)) == 0) {
		return item{}, false, volume.Errorf(volume.ErrExists, "pool %s already holds a %s, at %s: see localpath ls",
			there.pool.name, r.Ref, there.dir())
	}

	i, resumes = s.index.lookUp(r.spare(record.Following))
	if !resumes {
		i, err = s.makeFollower(ctx, r, p, offer)
		return i, false, err
	}
	if err := i.checkData(); err != nil {
		return item{}, false, err
	}
	if err := s.save(&i, i.With(func(rec *record.Record) { rec.Replica = r.showing(time.Time{}) })); err != nil {
		return item{}, false, err
	}
	return i, true, s.growFollower(ctx, &i, offer.Record)
}

func (s *Store) makeFollower(ctx context.Context, r Replica, p *pool, offer wire.Offer) (item, error) {
	rec := offer.Record.With(func(rec *record.Record) {
		rec.Project, rec.Shared, rec.Undeleted, rec.Rollback, rec.Publications = 0, 0, "", nil, nil
		rec.Replica = r.showing(time.Time{})
	})
	i := item{Record: rec, ref: r.spare(record.Following), pool: p}

	// A directory that nothing has held to its size gets no limit now.
	needsQuota := offer.Enforced && kinds.IsPlain(rec)
	if needsQuota && !s.index.statusOf(p).quota {
		return item{}, volume.Errorf(volume.ErrUnsupported, "a project quota holds %s to its size, and pool %s has none: "+
			"choose a pool that is mounted with prjquota", r.Ref, p.name)
	}
	if !r.Ref.Snapshot && s.isPathTaken(i.as(r.Ref)) {
		rec.Path = volume.DirectoryName(r.Ref.ID, rec.Claim)
	}

	n := needOf(i.ref, rec)
	n.only, n.holds = p, offer.Holds.Bytes
	staging := record.NewIncarnation()
	if _, err := s.keeper.reserve(n, nil, staging); err != nil {
		return item{}, err
	}
	defer p.trashDue.send()
	defer s.index.release(i.ref)

	if err := s.prepare(i.as(r.Ref)); err != nil {
		return item{}, err
	}
	staged := i.dataAt(p.join(record.StagingDir, staging))
	if err := makeEmpty(ctx, kinds.ForNew(rec, needsQuota), staged); err != nil {
		return item{}, err
	}
	return i, s.placeFollower(i, staged.Dir)
}

func (s *Store) isPathTaken(i item) (taken bool) {
	s.index.locked(func() { taken = s.index.isTakenLocked(i.pool, i.Path) })
	found, err := exists(i.dir())
	return taken || found || err != nil
}

// makeEmpty makes the directory that a copy is received in.
func makeEmpty(ctx context.Context, kind backend.Backend, data backend.Data) error {
	if _, isFile := kind.(backend.File); !isFile {
		return kind.Make(ctx, data, volume.Owner{UID: uint32(os.Getuid()), GID: uint32(os.Getgid()), Mode: 0o700})
	}
	if err := os.Mkdir(data.Dir, 0o700); err != nil {
		return err
	}
	return makeEmptyFile(kind, data)
}

// makeEmptyFile gives an image the flag that only an empty file can take. It does nothing for another kind.
func makeEmptyFile(kind backend.Backend, data backend.Data) error {
	image, isFile := kind.(backend.File)
	if !isFile {
		return nil
	}
	file, err := os.OpenFile(image.File(data), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	disk.AvoidCopyOnWrite(int(file.Fd()))
	return file.Close()
}

// placeFollower writes the record last. A directory that a crash has left without one is set aside by the next call.
func (s *Store) placeFollower(i item, staged string) error {
	defer i.pool.holdRecords()()
	if err := makeMovesDir(i.pool); err != nil {
		return err
	}
	if err := i.setAside(i.dir()); err != nil {
		return err
	}
	if err := durable.Move(staged, i.dir()); err != nil {
		return err
	}
	if err := durable.Save(i.recordPath(), *i.Record); err != nil {
		return err
	}
	s.index.enter(i.ref, &entry{pool: i.pool, record: i.Record})
	return nil
}

// ReceiveCopy makes a volume whose Create is waiting for its source. That call is told how the work has ended.
func (s *Store) ReceiveCopy(ctx context.Context, id volume.ID, from *wire.Receiver, hangUp func()) error {
	ref := Ref{ID: id}
	wanted := s.jobs.expectationOf(ref)
	if wanted == nil {
		return from.End(volume.Errorf(volume.ErrBusy, "%s is not being waited for", ref))
	}
	offer, err := hearOffer(from, sourceRef(wanted.spec))
	if err != nil {
		return from.End(err)
	}

	done := make(chan error, 1)
	work := func(ctx context.Context, j *job) error {
		defer context.AfterFunc(ctx, hangUp)()
		err := s.fillFromAfar(ctx, j, *wanted, offer, from)
		done <- from.End(err)
		// The sender calls again, and the volume goes on waiting for that.
		if errors.Is(err, volume.ErrBroken) {
			return nil
		}
		return err
	}
	if err := s.startExpected(ctx, ref, work); err != nil {
		return from.End(err)
	}
	return <-done
}

func (s *Store) startExpected(ctx context.Context, ref Ref, work func(context.Context, *job) error) error {
	unlock, err := s.locks.Lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()

	_, isMade := s.index.lookUp(ref)
	if isMade || s.jobs.get(ref) != nil || s.jobs.expectationOf(ref) == nil {
		return volume.Errorf(volume.ErrBusy, "%s is not being waited for", ref)
	}
	s.jobs.expect(ref, nil)
	_ = s.startCopy([]Ref{ref}, nil, work) // It only says that the copy runs.
	return nil
}

func (s *Store) fillFromAfar(ctx context.Context, j *job, wanted expectation, offer wire.Offer, from *wire.Receiver) error {
	source := item{Record: &offer.Record, ref: sourceRef(wanted.spec)}
	p, err := s.planFromOutside(wanted.spec, wanted.companions, source, offer.Holds)
	if err != nil {
		return err
	}

	j.total.Store(offer.Holds.Bytes)
	return s.build(p, func(staged backend.Data) error {
		fill := func(dir string) (*record.Record, error) {
			if err := makeEmptyFile(source.backend(), staged); err != nil {
				return nil, err
			}
			outcome, err := from.Fill(wire.Target{Dir: dir, FilesOnly: source.isFile(), Received: &j.copied})
			staged.Atomic, staged.Torn, staged.Instant, staged.Paused = outcome.Atomic, outcome.Torn, outcome.Instant, outcome.Paused
			return &outcome.Source, err
		}
		c := copies.Copy{Targets: []backend.Data{staged}, Afar: &copies.Afar{Ref: source.ref, Holds: offer.Holds, Fill: fill}}
		return c.Volume(ctx, source.backend(), s.backendFor(p), p.owner)
	})
}
