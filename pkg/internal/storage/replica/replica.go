// Package replica changes the roles of a node's replicas: it feeds and fences one that serves, and fills, promotes and
// discards the spares. It never mounts a volume or deletes one that serves, and is told which replica is to serve.
//
// A replica changes its role by two renames. The first, of its record, decides; loading a pool makes up for the second.
//
// A source's hold is in memory only. Handing over needs a last pass by the same process, with the hold unbroken since, so
// a restart costs one more pass and loses no write.
//
// # A standby's round
//
//  1. Passes beside the writers send what has changed. The standby appends it to a journal, and leaves its copy alone.
//  2. The pod is paused for the last pass. That goes into a buffer, so the pause never waits for the link.
//  3. Each standby of the pod syncs its journal, with a footer that has checksums. Then all are told to commit.
//  4. Each records the instant, and then applies its journal. After a crash it replays a journal if the record of any
//     member shows that instant, and else drops it.
package replica

import (
	"sync"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Manager changes the roles of a node's replicas. Its methods may be called concurrently.
type Manager struct {
	state   *state.State
	index   *index.Index
	keeper  *keeper.Keeper
	builder *builder.Builder

	mu sync.Mutex
	// feeds are by their source.
	feeds map[record.Ref][]*Feed
	standbys
	// checks has the Ref of each fenced replica that is being checked.
	checks sync.Map
}

// New touches no disk.
func New(memory *state.State, x *index.Index, k *keeper.Keeper, b *builder.Builder) *Manager {
	return &Manager{state: memory, index: x, keeper: k, builder: b, feeds: map[record.Ref][]*Feed{}, standbys: newStandbys()}
}

// Replica names one copy of a volume or snapshot.
type Replica struct {
	// Replica is what the record is to say once the copy is a spare. Its ID names the spare's files.
	record.Replica

	Ref                   record.Ref
	Incarnation, PoolUUID string
	// Epoch is the highest that the caller knows the copy to have.
	Epoch int64
	// FeedsMembers is set on a replica whose follower is a standby. It counts the volumes that are sent together.
	FeedsMembers int32
	// Follower is the id of that standby.
	Follower string
}

func (r Replica) spare(role record.Role) record.Ref {
	return record.Ref{ID: r.Ref.ID, Snapshot: r.Ref.Snapshot, Spare: record.Spare{ID: r.ID, Role: role}}
}

// showing returns what a spare's record says, for one that shows an instant or, with the zero time, none.
func (r Replica) showing(instant time.Time) *record.Replica {
	r.Instant = instant.UTC()
	return &r.Replica
}

// ReplicaState is what a disk says of a replica. It is empty if the pool has no such data.
type ReplicaState struct { //nolint:revive // A feed has a state too.
	Role  record.Role
	Epoch int64
	// Instant is set on a spare that can be promoted.
	Instant time.Time
	// Group is the one in which a fenced replica has given way.
	Group string
	// IsUnchecked and HasDiverged are as in a fenced replica's record.
	IsUnchecked, HasDiverged bool
	// IsCurrent means that a standby's source keeps confirming that nothing has changed since the instant.
	IsCurrent bool
	// ConfirmedEvery is how often it does so, rounded up.
	ConfirmedEvery time.Duration
}

// StateOf looks at a replica. The state is valid with ErrNotFound and ErrDataLost too, but with no other error.
func (m *Manager) StateOf(r Replica) (ReplicaState, error) {
	i, found, err := m.findReplica(r, keeper.ToWatch)
	if !found {
		return ReplicaState{}, err
	}
	err = i.CheckData()
	switch {
	case !i.Ref.IsSpare() && err != nil:
		return ReplicaState{}, err
	case !i.Ref.IsSpare():
		return ReplicaState{Role: record.Serving, Epoch: i.Epoch}, nil
	case err != nil:
		return ReplicaState{Role: i.Ref.Spare.Role, Epoch: i.Epoch, Group: groupOfFence(i)}, err
	case isStandby(i):
		return m.stateOfStandby(i)
	}
	return ReplicaState{
		Role: i.Ref.Spare.Role, Epoch: i.Epoch, Instant: i.Replica.Instant,
		Group: groupOfFence(i), IsUnchecked: i.Replica.Unchecked, HasDiverged: i.Replica.Diverged,
	}, nil
}

func groupOfFence(spare pool.Item) string {
	if spare.Ref.Spare.Role != record.Fenced {
		return ""
	}
	return spare.Replica.Group
}

func isStandby(i pool.Item) bool {
	return i.Ref.Spare.Role == record.Following && i.Replica.Members > 0
}

// findReplica fails unless the replica's pool is online.
func (m *Manager) findReplica(r Replica, purpose keeper.Access) (i pool.Item, found bool, err error) {
	p, err := m.poolOf(r, purpose)
	if err != nil {
		return pool.Item{}, false, err
	}
	for _, ref := range []record.Ref{r.spare(record.Fenced), r.spare(record.Following), r.Ref} {
		i, found := m.index.LookUp(ref)
		if found && i.Pool == p && i.Incarnation == r.Incarnation {
			return i, true, nil
		}
	}
	return pool.Item{}, false, nil
}

func (m *Manager) poolOf(r Replica, purpose keeper.Access) (*pool.Pool, error) {
	if err := r.spare(record.Following).Spare.Validate(); err != nil {
		return nil, err
	}
	for _, p := range m.index.AllPools() {
		if r.PoolUUID != "" && m.state.Pool(p.Name).UUID == r.PoolUUID {
			return p, m.keeper.Check(p, purpose, keeper.Fully)
		}
	}
	return nil, volume.Errorf(volume.ErrNotFound, "this node has no pool with the UUID %s: its disk has been replaced or forgotten", r.PoolUUID)
}
