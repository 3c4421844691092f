package replica

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lock"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

// This is the standby's own side. A round is prepared once its journal is sealed. It is committed once the record of any
// member shows its instant, which happens only if all members have prepared it. Only then is the tree touched.

// standbys is what a manager keeps for them. The manager's lock guards waiting and confirmed.
type standbys struct {
	pauseRoom *semaphore.Weighted
	// waiting are the feeds whose groups are yet to connect.
	waiting []*groupMember
	// deciding keeps a round from being dropped by one member while another commits it.
	deciding  lock.Set[roundID]
	confirmed map[roundID]confirmation
}

func newStandbys() standbys {
	return standbys{pauseRoom: semaphore.NewWeighted(copies.PauseRoom), confirmed: map[roundID]confirmation{}}
}

// roundID is the same for all members.
type roundID int64

func idOf(instant time.Time) roundID { return roundID(instant.UnixNano()) }

func (id roundID) String() string { return "round " + strconv.FormatInt(int64(id), 10) }

// confirmation is in memory only, so that an idle standby writes nothing.
type confirmation struct {
	through, expires time.Time
	every            time.Duration
}

func journalOf(i pool.Item) wire.Journal {
	target := wire.Target{Dir: i.Dir(), FilesOnly: i.IsFile(), Received: new(atomic.Int64)}
	return wire.Journal{Target: target, Path: i.Ref.Spare.JournalIn(i.Pool.Path), ID: i.Ref.Spare.ID}
}

// standby is one connection's hold on a record.
type standby struct {
	manager *Manager
	replica Replica
	item    pool.Item
	changed func()
}

func (s *standby) receive(ctx context.Context, resumes bool, from *wire.Receiver) error {
	m, i := s.manager, s.item
	journal := journalOf(i)
	journal.Resumes = resumes
	// An instant that cannot be applied is of no use, and the source is there to send another.
	if err := m.settle(ctx, &s.item); err != nil {
		if volume.OutlookOf(err) == volume.MayPass {
			return err
		}
		m.keeper.Log.Warn("Cannot apply a standby's last round, so it is filled in place", "item", i.Ref.String(), "err", err)
		if err := s.GiveUpInstant(); err != nil {
			return err
		}
		if err := journal.Remove(); err != nil {
			return err
		}
	}

	err := from.Follow(journal, s)
	m.confirm(s.item, func(c *confirmation) { c.expires = time.Time{} })
	return cmp.Or(err, m.settle(context.WithoutCancel(ctx), &s.item))
}

// JournalRoom leaves half of the disk's spare room to others.
func (s *standby) JournalRoom() int64 {
	const least = 4 * copies.PauseRoom
	if s.item.Replica.Instant.IsZero() {
		return 0
	}
	space, _ := disk.Statfs(s.item.Pool.Path) // A disk that cannot be measured has no room to spare.
	room, _ := s.manager.index.HeadroomOf(s.item.Pool, space)
	return max(least, min(room.Spare/2, 2*s.item.Size))
}

func (s *standby) GiveUpInstant() error {
	if s.item.Replica.Instant.IsZero() {
		return nil
	}
	defer s.changed()
	return s.manager.giveUpInstant(s.replica, &s.item)
}

func (s *standby) Commit(round wire.Round) error {
	m := s.manager
	if round.Size != s.item.Size {
		return errGrown
	}
	if err := cmp.Or(m.keeper.Check(s.item.Pool, keeper.ToWatch, keeper.Fully), s.item.CheckData()); err != nil {
		return err
	}
	unlock, err := m.deciding.Lock(m.builder.Background, idOf(round.Instant))
	if err != nil {
		return err
	}
	defer unlock()

	for _, ref := range round.Members {
		if member, found := m.index.LookUp(ref); !found || (!shows(member, round.Instant) && !hasPrepared(member, round.Instant)) {
			return volume.Errorf(volume.ErrBusy, "%s has dropped the round", ref)
		}
	}
	defer s.changed()
	return m.show(&s.item, s.replica, round)
}

func (s *standby) Confirm(said wire.Confirmation) {
	const slack = 5 * time.Second
	s.manager.confirm(s.item, func(c *confirmation) {
		c.through, c.expires = said.Through, time.Now().Add(said.Next+slack)
		c.every = steadyCeiling(c.every, said.Next)
	})
}

func (m *Manager) confirm(i pool.Item, change func(*confirmation)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id := idOf(i.Replica.Instant)
	known, isKnown := m.confirmed[id]
	if !isKnown {
		spares := m.index.Spares()
		maps.DeleteFunc(m.confirmed, func(id roundID, _ confirmation) bool {
			return !slices.ContainsFunc(spares, func(spare index.Info) bool { return idOf(spare.Replica.Instant) == id })
		})
	}
	change(&known)
	m.confirmed[id] = known
}

func shows(i pool.Item, instant time.Time) bool { return i.Replica.Instant.Equal(instant) }

func hasPrepared(i pool.Item, instant time.Time) bool {
	round, err := journalOf(i).Round()
	return err == nil && round.Instant.Equal(instant)
}

// show commits a round on one member.
func (m *Manager) show(i *pool.Item, r Replica, round wire.Round) error {
	r.Members = int32(len(round.Members))
	if round.Used > 0 {
		m.index.NoteUsage(*i, tree.Usage{Bytes: min(round.Used, volume.MaxSize), Inodes: 1})
	}
	return m.keeper.Save(i, i.With(func(rec *record.Record) {
		rec.Published, rec.Growing = round.Published, round.Growing || round.Size < rec.Size
		rec.Replica = r.showing(round.Instant)
	}))
}

// settle applies a journal that is committed, and drops any other. The caller holds the standby's lock.
func (m *Manager) settle(ctx context.Context, i *pool.Item) error {
	journal := journalOf(*i)
	round, err := journal.Round()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, wire.ErrUnsealed):
		return journal.Remove()
	case err != nil:
		return err
	}

	if err := m.decide(ctx, i, round); err != nil || !shows(*i, round.Instant) {
		return err
	}
	return journal.Apply()
}

// decide has a member do with a prepared round as the others have done.
func (m *Manager) decide(ctx context.Context, i *pool.Item, round wire.Round) error {
	for _, ref := range round.Members {
		// A member in a pool that is offline may have committed the round.
		_, err := m.keeper.Find(ref, "", keeper.ToWatch)
		if err != nil && !errors.Is(err, volume.ErrNotFound) && !shows(*i, round.Instant) {
			return err
		}
	}
	unlock, err := m.deciding.Lock(ctx, idOf(round.Instant))
	if err != nil {
		return err
	}
	defer unlock()

	isCommitted := slices.ContainsFunc(round.Members, func(ref record.Ref) bool {
		member, found := m.index.LookUp(ref)
		return found && shows(member, round.Instant)
	})
	switch {
	case shows(*i, round.Instant):
		return nil
	case isCommitted:
		return m.show(i, Replica{Replica: *i.Replica}, round)
	}
	return journalOf(*i).Remove()
}

// stateOfStandby settles one that no connection holds, so that the instant that it reports is one that it can serve.
func (m *Manager) stateOfStandby(i pool.Item) (ReplicaState, error) {
	state := ReplicaState{Role: record.Following, Epoch: i.Epoch}
	if unlock, isFree := m.keeper.TryLock(i.Ref); isFree {
		defer unlock()
		var found bool
		if i, found = m.index.LookUp(i.Ref); !found {
			return state, pool.ErrRetired
		}
		if err := m.settle(m.builder.Background, &i); err != nil {
			return state, volume.Errorf(volume.ErrDataLost, "the last round of %s cannot be applied: %w", i.Ref, err)
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	known := m.confirmed[idOf(i.Replica.Instant)]
	state.Instant, state.IsCurrent = i.Replica.Instant, time.Now().Before(known.expires)
	if state.IsCurrent {
		state.ConfirmedEvery = known.every
	} else if known.through.After(state.Instant) {
		state.Instant = known.through
	}
	return state, nil
}

// finishStandby makes a standby's directory what the volume's was at its instant.
func (m *Manager) finishStandby(ctx context.Context, i *pool.Item) error {
	if err := m.settle(ctx, i); err != nil {
		return err
	}
	// This record may be the only one to show that the round is committed.
	for _, spare := range m.index.Spares() {
		other, found := m.index.LookUp(spare.Ref)
		if found && isStandby(other) && !shows(other, i.Replica.Instant) && hasPrepared(other, i.Replica.Instant) {
			return volume.Errorf(volume.ErrBusy, "%s has yet to commit the same round", other.Ref)
		}
	}

	file, isFile := i.Backend().(backend.File)
	if !isFile {
		return mirror.FinishLasting(i.Dir(), i.Ref.Spare.ID)
	}
	return file.Allocate(i.Data())
}
