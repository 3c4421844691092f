package replica

import (
	"cmp"
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

// Receive fills a follower, and goes on from what an earlier call has left. With no error the copy is whole.
// A standby is never finished. It calls changed whenever it has come to show another instant.
func (m *Manager) Receive(ctx context.Context, r Replica, from *wire.Receiver, changed func()) error {
	unlock, err := m.keeper.Lock(ctx, r.spare(record.Following))
	if err != nil {
		return err
	}
	defer unlock()

	err = m.receive(ctx, r, from, changed)
	if pool.IsFull(err) {
		err = volume.Errorf(volume.ErrNoRoom, "the pool, or the volume's quota, ran out of room for %s (%w): free some, or grow the claim", r.Ref, err)
	}
	return from.End(err)
}

func (m *Manager) receive(ctx context.Context, r Replica, from *wire.Receiver, changed func()) error {
	offer, err := builder.HearOffer(from, r.Ref)
	if err != nil {
		return err
	}
	i, resumes, err := m.openFollower(ctx, r, offer)
	if err != nil {
		return err
	}

	if offer.InRounds {
		s := &standby{manager: m, replica: r, item: i, changed: changed}
		return s.receive(ctx, resumes, from)
	}
	outcome, err := from.Fill(wire.Target{
		Dir: i.Dir(), Resumes: resumes, FilesOnly: i.IsFile(), Received: new(atomic.Int64),
		Synced: func() { m.index.NoteUsage(i, offer.Holds) },
	})
	if err != nil {
		return err
	}
	if outcome.Source.Size != i.Size {
		return errGrown
	}
	if file, isFile := i.Backend().(backend.File); isFile && !r.Ref.Snapshot {
		if err := file.Allocate(i.Data()); err != nil {
			return err
		}
	}
	if err := cmp.Or(m.keeper.Check(i.Pool, keeper.ToWatch, keeper.Fully), i.CheckData()); err != nil {
		return err
	}
	return m.keeper.Save(&i, i.With(func(rec *record.Record) {
		rec.Published, rec.Growing = outcome.Source.Published, outcome.Source.Growing
		rec.Replica = r.showing(outcome.Instant)
	}))
}

// growFollower gives a follower the size that its source has grown to. An image's file grows with the next pass.
func (m *Manager) growFollower(ctx context.Context, i *pool.Item, source record.Record) error {
	if source.Size <= i.Size {
		return nil
	}
	grown := *i
	_, isLimited := i.Backend().(backend.Limited)
	grown.Record = i.With(func(rec *record.Record) {
		// A standby may be promoted before that pass.
		rec.Size, rec.Footprint, rec.Growing = source.Size, source.Footprint, isLimited && i.IsFile()
	})
	if err := m.index.ReserveGrowth(*i, grown.Record); err != nil {
		return err
	}

	if limited, isLimited := grown.Backend().(backend.Limited); isLimited && !grown.IsFile() {
		if err := limited.Grow(ctx, grown.Data()); err != nil {
			return err
		}
	}
	return m.keeper.Save(i, grown.Record)
}

// openFollower returns a follower that shows no instant, unless it is a standby.
func (m *Manager) openFollower(ctx context.Context, r Replica, offer wire.Offer) (i pool.Item, resumes bool, err error) {
	p, err := m.poolOf(r, keeper.ToWrite)
	if err != nil {
		return pool.Item{}, false, err
	}
	if offer.Record.Incarnation != r.Incarnation || offer.Record.Epoch != r.Epoch {
		return pool.Item{}, false, volume.Errorf(volume.ErrExists, "incarnation %s of %s at epoch %d is expected, but %s at %d was sent",
			r.Incarnation, r.Ref, r.Epoch, offer.Record.Incarnation, offer.Record.Epoch)
	}
	if there, found := m.index.LookUp(r.Ref); found && (there.Pool == p || !m.IsMoving(r.Ref)) {
		return pool.Item{}, false, volume.Errorf(volume.ErrExists, "pool %s already holds a %s, at %s: see localpath ls",
			there.Pool.Name, r.Ref, there.Dir())
	}

	i, resumes = m.index.LookUp(r.spare(record.Following))
	if !resumes {
		i, err = m.makeFollower(ctx, r, p, offer)
		return i, false, err
	}
	if err := i.CheckData(); err != nil {
		return pool.Item{}, false, err
	}
	if i.Epoch != r.Epoch {
		return pool.Item{}, false, volume.Errorf(volume.ErrBusy, "%s has epoch %d, and is yet to follow %d", i.Ref, i.Epoch, r.Epoch)
	}
	if !offer.InRounds {
		err = m.giveUpInstant(r, &i)
	}
	err = cmp.Or(err, m.growFollower(ctx, &i, offer.Record))
	return i, true, err
}

func (m *Manager) giveUpInstant(r Replica, i *pool.Item) error {
	return m.keeper.Save(i, i.With(func(rec *record.Record) { rec.Replica = r.showing(time.Time{}) }))
}

func (m *Manager) makeFollower(ctx context.Context, r Replica, p *pool.Pool, offer wire.Offer) (pool.Item, error) {
	rec := offer.Record.With(func(rec *record.Record) {
		rec.Project, rec.Shared, rec.Undeleted, rec.Rollback, rec.Publications = 0, 0, "", nil, nil
		rec.Replica = r.showing(time.Time{})
	})
	i := pool.Item{Record: rec, Ref: r.spare(record.Following), Pool: p}

	// A directory that nothing has held to its size gets no limit now.
	needsQuota := offer.Enforced && kinds.IsPlain(rec)
	if needsQuota && !m.index.StatusOf(p).Quota {
		return pool.Item{}, volume.Errorf(volume.ErrUnsupported, "a project quota holds %s to its size, and pool %s has none: "+
			"choose a pool that is mounted with prjquota", r.Ref, p.Name)
	}
	if !r.Ref.Snapshot {
		if found, err := pool.Exists(i.As(r.Ref).Dir()); found || err != nil || m.index.IsTaken(p, rec.Path) {
			rec.Path = volume.DirectoryName(r.Ref.ID, rec.Claim)
		}
	}

	n := index.NeedOf(i.Ref, rec)
	n.Only, n.Holds = p, offer.Holds.Bytes
	staging := record.NewIncarnation()
	if _, err := m.keeper.Reserve(n, nil, staging); err != nil {
		return pool.Item{}, err
	}
	defer p.TrashDue.Send()
	defer m.index.Release(i.Ref)

	if err := m.builder.Prepare(i.As(r.Ref)); err != nil {
		return pool.Item{}, err
	}
	staged := i.DataAt(p.Join(record.StagingDir, staging))
	if err := makeEmpty(ctx, kinds.ForNew(rec, needsQuota), staged); err != nil {
		return pool.Item{}, err
	}
	return i, m.placeFollower(i, staged.Dir)
}

// makeEmpty makes the directory that a copy is received in.
func makeEmpty(ctx context.Context, kind backend.Backend, data backend.Data) error {
	if _, isFile := kind.(backend.File); !isFile {
		return kind.Make(ctx, data, volume.Owner{UID: uint32(os.Getuid()), GID: uint32(os.Getgid()), Mode: 0o700})
	}
	if err := os.Mkdir(data.Dir, 0o700); err != nil {
		return err
	}
	return builder.MakeEmptyFile(kind, data)
}

// placeFollower writes the record last. A directory that a crash has left without one is set aside by the next call.
func (m *Manager) placeFollower(i pool.Item, staged string) error {
	defer i.Pool.HoldRecords()()
	if err := i.Pool.MakeMovesDir(); err != nil {
		return err
	}
	if err := i.SetAside(i.Dir()); err != nil {
		return err
	}
	if err := durable.Move(staged, i.Dir()); err != nil {
		return err
	}
	if err := durable.Save(i.RecordPath(), *i.Record); err != nil {
		return err
	}
	m.index.Enter(index.Entry{Item: i})
	return nil
}
