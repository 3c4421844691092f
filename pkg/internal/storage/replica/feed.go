package replica

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Feed is a serving replica's side of a change of roles: it holds off mounts, fills a follower, and ends in a fence.
// It is in memory only, so that it works on a full disk. After a restart, a fence needs a new last pass.
type Feed struct {
	manager *Manager
	// changed is told of each change of State but the bytes. It must not block.
	changed func()
	// wake is sent when a pod has let go, or the hold has changed.
	wake        pool.Signal
	sent, total atomic.Int64

	mu       sync.Mutex
	replica  Replica
	isHeld   bool
	progress Progress
	// interrupt ends the running Send, if there is one.
	interrupt context.CancelCauseFunc
	// sending is what the latest Send has left for a check. It may be nil.
	sending sending
}

// Progress is how far a feed's present connection has come. It is empty while there is none.
type Progress struct {
	IsConnected bool
	// HasCaughtUp means that one more pass would gain little.
	HasCaughtUp bool
	// FirstPass is how long the first pass took until it was durable, and LatestPass how long the latest did.
	FirstPass, LatestPass time.Duration
	// Obstacle says why a standby's latest round has found no instant.
	Obstacle string
	// Instant is set while the follower has all, durably, and nothing can have been written since.
	Instant time.Time
}

// FeedState is what a feed tells of itself.
type FeedState struct {
	Progress

	// Done is how much of Total the first pass has read.
	Done, Total int64
	// Users are the UIDs of the pods that have the volume mounted.
	Users []string
	// IsRead means that a snapshot, a clone or a restore is reading the data. The fence would have to wait for that.
	IsRead bool
}

// OpenFeed touches no disk, so mounts can be held off before the replica's pool has been read.
func (m *Manager) OpenFeed(r Replica, isHeld bool, changed func()) *Feed {
	f := &Feed{manager: m, changed: changed, wake: pool.NewSignal(), replica: r, isHeld: isHeld}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.feeds[r.Ref] = append(slices.Clone(m.feeds[r.Ref]), f)
	return f
}

// Close lifts the hold. No Send may be running.
func (f *Feed) Close() {
	f.keep(nil)
	ref, m := f.source().Ref, f.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	m.feeds[ref] = slices.DeleteFunc(slices.Clone(m.feeds[ref]), func(other *Feed) bool { return other == f })
	if len(m.feeds[ref]) == 0 {
		delete(m.feeds, ref)
	}
}

// Set says whether to refuse new mounts. The last pass runs once a held volume has none left.
func (f *Feed) Set(r Replica, isHeld bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replica = r
	if isHeld == f.isHeld {
		return
	}
	f.isHeld = isHeld
	f.expireLocked()
	f.wake.Send()
}

// expireLocked forgets a last pass once the volume may be mounted again.
func (f *Feed) expireLocked() {
	if !f.isHeld && !f.replica.Ref.Snapshot && !f.progress.Instant.IsZero() {
		f.progress = Progress{}
	}
}

func (f *Feed) source() Replica {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.replica
}

func (f *Feed) holds() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.isHeld
}

// Progress touches no disk.
func (f *Feed) Progress() Progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.progress
}

// advance changes the progress. To set Instant, hold the volume's lock.
func (f *Feed) advance(change func(*Progress)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.progress
	change(&f.progress)
	f.expireLocked()
	if f.progress != before {
		f.changed()
	}
}

// errGrown has the sender call again, since a follower learns its size only when a connection begins.
var errGrown = volume.Errorf(volume.ErrBusy, "the volume has grown, and its follower is about to")

// NoteGrowth ends the connections of a volume's feeds.
func (m *Manager) NoteGrowth(ref record.Ref) {
	for _, f := range m.feedsOf(ref) {
		f.mu.Lock()
		if f.interrupt != nil {
			f.interrupt(errGrown)
		}
		f.mu.Unlock()
	}
}

// NoteUnmount tells a volume's feeds that a pod has let go.
func (m *Manager) NoteUnmount(ref record.Ref) {
	for _, f := range m.feedsOf(ref) {
		f.wake.Send()
		f.changed()
	}
}

// IsMoving reports whether a volume or snapshot is held, or is being sent to any follower but a standby.
func (m *Manager) IsMoving(ref record.Ref) bool {
	return slices.ContainsFunc(m.feedsOf(ref), func(f *Feed) bool { return f.holds() || f.source().FeedsMembers == 0 })
}

func (m *Manager) feedsOf(ref record.Ref) []*Feed {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.feeds[ref]
}

// State waits for no pass.
func (f *Feed) State() (FeedState, error) {
	ref := f.source().Ref
	state := FeedState{Progress: f.Progress(), Total: f.total.Load(), IsRead: f.manager.builder.IsRead(ref)}
	state.Done = min(f.sent.Load(), state.Total)
	if state.FirstPass > 0 || !state.Instant.IsZero() {
		state.Done = state.Total
	}

	i, found := f.manager.index.LookUp(ref)
	if !found {
		return state, nil
	}
	users, err := i.Users()
	state.Users = users
	return state, err
}

// CheckNotLeaving refuses a change to a replica that is about to be fenced.
func (m *Manager) CheckNotLeaving(i pool.Item) error {
	for _, f := range m.feedsOf(i.Ref) {
		r := f.source()
		if f.holds() && i.Epoch <= r.Epoch && m.index.StatusOf(i.Pool).UUID == r.PoolUUID {
			return volume.Errorf(pool.ErrHeld, "%s is being moved to node %s, and can be used when that has ended: "+
				"see kubectl get localpathreplicas", i.Ref, cmp.Or(r.Peer, "(unknown)"))
		}
	}
	return nil
}
