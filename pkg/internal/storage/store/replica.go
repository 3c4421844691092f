package store

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A replica changes its role by two renames. The first, of its record, decides; loading a pool makes up for the second.

// Replica names one copy of a volume or snapshot.
type Replica struct {
	// Replica is what the record is to say once the copy is a spare. Its ID names the spare's files.
	record.Replica

	Ref                   Ref
	Incarnation, PoolUUID string
	// Epoch is the highest that the caller knows the copy to have.
	Epoch int64
}

func (r Replica) spare(role record.Role) Ref {
	return Ref{ID: r.Ref.ID, Snapshot: r.Ref.Snapshot, Spare: record.Spare{ID: r.ID, Role: role}}
}

// showing returns what a spare's record says, for one that shows an instant or, with the zero time, none.
func (r Replica) showing(instant time.Time) *record.Replica {
	r.Instant = instant.UTC()
	return &r.Replica
}

func isFenced(ref Ref) bool { return ref.Spare.Role == record.Fenced }

// as returns the same data under another of its refs.
func (i item) as(ref Ref) item {
	i.ref = ref
	return i
}

// ReplicaState is what a disk says of a replica. It is empty if the pool has no such data.
type ReplicaState struct {
	Role  record.Role
	Epoch int64
	// Instant is set on a spare that can be promoted.
	Instant time.Time
}

// StateOf looks at a replica. The state is valid with ErrNotFound and ErrDataLost too, but with no other error.
func (s *Store) StateOf(r Replica) (ReplicaState, error) {
	i, found, err := s.findReplica(r, toWatch)
	if !found {
		return ReplicaState{}, err
	}
	err = i.checkData()
	switch {
	case !i.ref.IsSpare() && err != nil:
		return ReplicaState{}, err
	case !i.ref.IsSpare():
		return ReplicaState{Role: record.Serving, Epoch: i.Epoch}, nil
	case err != nil:
		return ReplicaState{Role: i.ref.Spare.Role, Epoch: i.Epoch}, err
	}
	return ReplicaState{Role: i.ref.Spare.Role, Epoch: i.Epoch, Instant: i.Replica.Instant}, nil
}

// findReplica fails unless the replica's pool is online.
func (s *Store) findReplica(r Replica, purpose access) (i item, found bool, err error) {
	p, err := s.poolOf(r, purpose)
	if err != nil {
		return item{}, false, err
	}
	for _, ref := range []Ref{r.spare(record.Fenced), r.spare(record.Following), r.Ref} {
		i, found := s.index.lookUp(ref)
		if found && i.pool == p && i.Incarnation == r.Incarnation {
			return i, true, nil
		}
	}
	return item{}, false, nil
}

func (s *Store) poolOf(r Replica, purpose access) (*pool, error) {
	if err := r.spare(record.Following).Spare.Validate(); err != nil {
		return nil, err
	}
	for _, p := range s.index.allPools() {
		if r.PoolUUID != "" && s.options.State.Pool(p.name).UUID == r.PoolUUID {
			return p, s.keeper.check(p, purpose, fully)
		}
	}
	return nil, volume.Errorf(volume.ErrNotFound, "this node has no pool with the UUID %s: its disk has been replaced or forgotten", r.PoolUUID)
}

// Spares returns the following and the fenced replicas. It touches no disk.
func (s *Store) Spares() (infos []Info) {
	s.index.locked(func() {
		for ref := range s.index.spares {
			infos = append(infos, s.index.entries[ref].info(ref))
		}
	})
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.Path, b.Path) })
	return infos
}

// spareOf prefers a follower, which is the later one where there are both.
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
			"see localpath doctor", served, cmp.Or(spare.Replica.Peer, "(unknown)"))
	}
	return volume.Errorf(errors.Join(errHeld, volume.ErrNotFound), "%s is still on its way from node %s, "+
		"and can be used when it has arrived: see kubectl get localpathmoves", served, spare.Replica.Peer)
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
			k.log.Warn("Cannot read the record of a replica, which is left untouched", "err", err)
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
