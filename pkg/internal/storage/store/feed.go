package store

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// sumsDir is in the state directory. It takes a sender's block sums if its pool is too full for them.
const sumsDir = "sums"

// Feed is a serving replica's side of a change of roles: it holds off mounts, fills a follower, and ends in a fence.
// It is in memory only, so that it works on a full disk. After a restart, a fence needs a new last pass.
type Feed struct {
	store *Store
	// changed is told of each change of State but the bytes. It must not block.
	changed func()
	// wake is sent when a pod has let go, or the hold has changed.
	wake        signal
	sent, total atomic.Int64

	mu       sync.Mutex
	replica  Replica
	isHeld   bool
	progress Progress
	// interrupt ends the running Send, if there is one.
	interrupt context.CancelCauseFunc
}

// Progress is how far a feed's present connection has come. It is empty while there is none.
type Progress struct {
	IsConnected bool
	// HasCaughtUp means that one more pass would gain little.
	HasCaughtUp bool
	// FirstPass is how long the first pass took until it was durable, and LatestPass how long the latest did.
	FirstPass, LatestPass time.Duration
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
func (s *Store) OpenFeed(r Replica, isHeld bool, changed func()) *Feed {
	f := &Feed{store: s, changed: changed, wake: newSignal(), replica: r, isHeld: isHeld}
	s.jobs.mu.Lock()
	defer s.jobs.mu.Unlock()
	s.jobs.feeds[r.Ref] = append(slices.Clone(s.jobs.feeds[r.Ref]), f)
	return f
}

// Close lifts the hold. No Send may be running.
func (f *Feed) Close() {
	ref, js := f.source().Ref, f.store.jobs
	js.mu.Lock()
	defer js.mu.Unlock()
	js.feeds[ref] = slices.DeleteFunc(slices.Clone(js.feeds[ref]), func(other *Feed) bool { return other == f })
	if len(js.feeds[ref]) == 0 {
		delete(js.feeds, ref)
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
	f.wake.send()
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
	change(&f.progress)
	f.expireLocked()
	f.changed()
}

// errGrown has the sender call again, since a follower learns its size only when a connection begins.
var errGrown = volume.Errorf(volume.ErrBusy, "the volume has grown, and its follower is about to")

func (f *Feed) noteGrowth() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.interrupt != nil {
		f.interrupt(errGrown)
	}
}

// State waits for no pass.
func (f *Feed) State() (FeedState, error) {
	ref := f.source().Ref
	state := FeedState{Progress: f.Progress(), Total: f.total.Load(), IsRead: f.store.jobs.readingOf(ref).copies > 0}
	state.Done = min(f.sent.Load(), state.Total)
	if state.FirstPass > 0 || !state.Instant.IsZero() {
		state.Done = state.Total
	}

	i, found := f.store.index.lookUp(ref)
	if !found {
		return state, nil
	}
	live, err := i.live()
	for _, publication := range live {
		state.Users = append(state.Users, publication.PodUID)
	}
	slices.Sort(state.Users)
	return state, err
}

// checkNotLeaving refuses a change to a replica that is about to be fenced.
func (s *Store) checkNotLeaving(i item) error {
	for _, f := range s.jobs.feedsOf(i.ref) {
		r := f.source()
		if f.holds() && i.Epoch <= r.Epoch && s.index.statusOf(i.pool).uuid == r.PoolUUID {
			return volume.Errorf(errHeld, "%s is being moved to node %s, and can be used when that has ended: "+
				"see kubectl get localpathreplicas", i.ref, cmp.Or(r.Peer, "(unknown)"))
		}
	}
	return nil
}

// checkStaying refuses a change to data that is being rolled back, or is about to be fenced.
func (s *Store) checkStaying(i item) error { return cmp.Or(s.checkNotLeaving(i), i.checkNotHeld()) }
