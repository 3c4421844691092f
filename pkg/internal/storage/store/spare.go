package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A move has a spare copy at each end. Those lie in record.MovesDir, from where nothing is ever mounted.
// A copy changes its role by two renames. The first, of its record, decides; loading a pool makes up for the second.

// Transfer is one end of a volume's or a snapshot's move.
type Transfer struct {
	// ID is the same at both ends.
	ID          string
	Ref         Ref
	Incarnation string
	// PoolUUID is this end's pool, and Peer the other end's node.
	PoolUUID, Peer string
}

func (t Transfer) spare(role record.Role) Ref {
	return Ref{ID: t.Ref.ID, Snapshot: t.Ref.Snapshot, Spare: record.Spare{Transfer: t.ID, Role: role}}
}

func isFenced(ref Ref) bool { return ref.Spare.Role == record.Fenced }

// as returns the same data under another of its refs.
func (i item) as(ref Ref) item {
	i.ref = ref
	return i
}

// Holding is what a pool holds of a transfer.
type Holding int

const (
	// HoldsNothing is also the answer if the pool has other data under the handle.
	HoldsNothing Holding = iota
	// HoldsPart is an incoming copy before its last pass.
	HoldsPart
	// HoldsWhole is one after it.
	HoldsWhole
	// HoldsServed is the copy that can be used.
	HoldsServed
	// HoldsFenced is the copy that has been left behind.
	HoldsFenced
)

// HoldingOf fails unless the transfer's pool is online.
func (s *Store) HoldingOf(t Transfer) (Holding, error) {
	p, err := s.poolOf(t, toWatch)
	if err != nil {
		return HoldsNothing, err
	}
	inPool := func(ref Ref) (item, bool) {
		i, found := s.index.lookUp(ref)
		return i, found && i.pool == p && i.Incarnation == t.Incarnation
	}

	if _, found := inPool(t.spare(record.Fenced)); found {
		return HoldsFenced, nil
	}
	if i, found := inPool(t.spare(record.Incoming)); found {
		if i.Move.Whole {
			return HoldsWhole, i.checkData()
		}
		return HoldsPart, nil
	}
	if i, found := inPool(t.Ref); found {
		return HoldsServed, i.checkData()
	}
	return HoldsNothing, nil
}

func (s *Store) poolOf(t Transfer, purpose access) (*pool, error) {
	if err := t.spare(record.Incoming).Spare.Validate(); err != nil {
		return nil, err
	}
	for _, p := range s.index.allPools() {
		if t.PoolUUID != "" && s.options.State.Pool(p.name).UUID == t.PoolUUID {
			return p, s.keeper.check(p, purpose, fully)
		}
	}
	return nil, volume.Errorf(volume.ErrNotFound, "this node has no pool with the UUID %s: its disk has been replaced or forgotten", t.PoolUUID)
}

// Spares returns the incoming and the fenced copies. It touches no disk.
func (s *Store) Spares() (infos []Info) {
	s.index.locked(func() {
		for ref := range s.index.spares {
			infos = append(infos, s.index.entries[ref].info(ref))
		}
	})
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.Path, b.Path) })
	return infos
}

// spareOf prefers an incoming copy, which is the later one where there are both.
func (x *index) spareOf(served Ref) (found *item) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for ref := range x.spares {
		if ref.Served() == served && (found == nil || !isFenced(ref)) {
			found = new(x.entries[ref].item(ref))
		}
	}
	return found
}

func (x *index) hasSpareOf(served Ref) bool { return x.spareOf(served) != nil }

// explainSpare says why data of which there is only a spare copy cannot be used.
func (x *index) explainSpare(served Ref) error {
	spare := x.spareOf(served)
	switch {
	case spare == nil:
		return errRetired
	case isFenced(spare.ref):
		return volume.Errorf(volume.ErrMoved, "%s has moved to node %s, and its copy here is fenced and out of date: "+
			"see where it is with localpath ls", served, cmp.Or(spare.Move.Peer, "(unknown)"))
	}
	return volume.Errorf(errors.Join(errHeld, volume.ErrNotFound), "%s is still on its way from node %s, "+
		"and can be used when it has arrived: see kubectl get localpathmoves", served, spare.Move.Peer)
}

// rename changes an entry's role, and keeps what is known of it.
func (x *index) rename(from Ref, to item) {
	x.mu.Lock()
	defer x.mu.Unlock()
	next := entry{pool: to.pool}
	if old := x.entries[from]; old != nil {
		next = *old
	}
	next.record, next.stale = to.Record, true

	x.removeLocked(from)
	if !to.pool.isRetired() {
		x.putLocked(to.ref, &next)
	}
	x.watcher.Item(to.ref)
	x.watcher.Room()
}

func makeMovesDir(p *pool) error {
	err := os.Mkdir(p.join(record.MovesDir), 0o700)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return durable.SyncDir(p.join(volume.OwnDir))
}

// readSpares adds a pool's spare copies to its other entries.
func (k *keeper) readSpares(p *pool, entries map[Ref]*entry) error {
	// A move away from a full disk must find the directory there. If it cannot be made, that move says so.
	_ = makeMovesDir(p)
	spares, err := record.ListSpares(p.path)
	if err != nil {
		return err
	}
	for _, spare := range spares {
		ref, rec, err := record.LoadSpare(p.path, spare)
		if err == nil {
			err = kinds.Validate(rec)
		}
		if err != nil {
			k.log.Warn("Cannot read the record of a move's copy, which is left untouched", "err", err)
			continue
		}

		rec.Publications = nil
		i := item{Record: rec, ref: ref, pool: p}
		entries[ref] = &entry{pool: p, record: rec}
		if isFenced(ref) && !ownsPath(entries, rec.Path) {
			if err := i.finishFence(); err != nil {
				k.log.Warn("Cannot put away "+ref.String(), "err", err)
			}
		}
	}
	return nil
}

func ownsPath(entries map[Ref]*entry, path string) bool {
	for ref, e := range entries {
		if !ref.IsSpare() && nested(e.record.Path, path) {
			return true
		}
	}
	return false
}

// finishFence puts away the data of a fenced record.
func (i item) finishFence() error {
	done, err := exists(i.dir())
	if done || err != nil {
		return err
	}
	former := i.as(i.ref.Served())
	found, err := former.hasDirectory()
	if !found {
		return err
	}
	return durable.Move(former.dir(), i.dir())
}

// finishArrival puts an incoming copy's data where its record now says that it is.
func (i *item) finishArrival() error {
	if i.Move == nil {
		return nil
	}
	incoming := record.Spare{Transfer: i.Move.Transfer, Role: record.Incoming}
	if err := incoming.Validate(); err != nil {
		return err
	}
	if err := moveIfThere(incoming.DirIn(i.pool.path), i.dir()); err != nil {
		return err
	}

	i.Record = i.With(func(r *record.Record) { r.Move = nil })
	// A record that stays as it was on a full disk is refused only by the first release.
	if err := durable.Save(i.recordPath(), *i.Record); !cannotWrite(err) {
		return err
	}
	return nil
}

// Serve makes a whole incoming copy the one that can be used. Its caller must know that the source is fenced.
func (s *Store) Serve(ctx context.Context, t Transfer) error {
	incoming := t.spare(record.Incoming)
	unlock, err := s.lockAll(ctx, []Ref{t.Ref, incoming})
	if err != nil {
		return err
	}
	defer unlock()

	holding, err := s.HoldingOf(t)
	if err != nil || holding == HoldsServed {
		return err
	}
	if holding != HoldsWhole {
		return volume.Errorf(volume.ErrDataLost, "%s is missing or not whole, so it is not served: "+
			"bring the fenced copy on node %s back, as docs/moves.md says", incoming, t.Peer)
	}
	if other, found := s.index.lookUp(t.Ref); found {
		return volume.Errorf(volume.ErrExists, "%s is in pool %s too, so its incoming copy is not served", t.Ref, other.pool.name)
	}

	i, err := s.find(incoming, t.PoolUUID, toWrite)
	if err != nil {
		return err
	}
	served, err := s.putInPlace(i)
	if err != nil {
		return err
	}
	served.pool.sampleDue.send()
	return s.noteData(served)
}

func (s *Store) putInPlace(incoming item) (item, error) {
	served := incoming.as(incoming.ref.Served())
	defer served.pool.holdRecords()()
	served.pool.parents.RLock()
	defer served.pool.parents.RUnlock()

	if err := served.makeParents(); err != nil {
		return served, err
	}
	taken, err := exists(served.dir())
	if err != nil {
		return served, err
	}
	if taken {
		return served, volume.Errorf(volume.ErrExists, "%s has appeared in the place of %s: move it away", served.dir(), served.ref)
	}

	if err := durable.Move(incoming.recordPath(), served.recordPath()); err != nil {
		return served, err
	}
	err = served.finishArrival()
	if stuck, _ := exists(incoming.dir()); stuck {
		return served, errors.Join(err, durable.Move(served.recordPath(), incoming.recordPath()))
	}
	s.index.rename(incoming.ref, served)
	return served, err
}

// Discard removes a transfer's spare copy. It never touches one that can be used.
func (s *Store) Discard(ctx context.Context, t Transfer, role record.Role) error {
	ref := t.spare(role)
	unlock, err := s.locks.Lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()

	p, err := s.poolOf(t, toWrite)
	if errors.Is(err, volume.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	defer p.holdRecords()()

	// The record goes first. Without its data, it would pass for a fence that was cut short.
	spare := item{ref: ref, pool: p}
	if err := spare.setAside(spare.recordPath()); err != nil {
		return err
	}
	s.index.remove(ref)
	return spare.setAside(spare.dir())
}
