package store

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// sumsDir is in the state directory. It takes a sender's block sums if its pool is too full for them.
const sumsDir = "sums"

// Departure is the sending end of a move, up to its fence. It is in memory only, so that it works on a full disk.
// A restart loses nothing by that: the fence needs a last pass by the same Departure, and no mount since.
type Departure struct {
	Transfer
	store *Store
	// changed is told of each change of State but the bytes. It must not block.
	changed func()
	// wake is sent when a pod has let go, or the hold has changed.
	wake        signal
	sent, total atomic.Int64
	firstPass   atomic.Int64

	mu    sync.Mutex
	held  bool
	stage DepartureStage
}

// DepartureStage says how far a departure has come.
type DepartureStage int

const (
	// Unconnected means that no destination has accepted the data yet, or that the connection has ended.
	Unconnected DepartureStage = iota
	// Copying means that passes run beside the pods.
	Copying
	// CaughtUp means that what those passes find has become small.
	CaughtUp
	// Sent means that the destination has all, durably, and that nothing has been mounted since.
	Sent
)

// DepartureState is what a departure tells of itself.
type DepartureState struct {
	Stage DepartureStage
	// Done is how much of Total the first pass has read.
	Done, Total int64
	// FirstPass is how long that took, from the call to Send until it was durable. It is 0 until then.
	FirstPass time.Duration
	// Users are the UIDs of the pods that have the volume mounted.
	Users []string
	// IsRead means that a snapshot, a clone or a restore is reading the data. The fence would have to wait for that.
	IsRead bool
}

// Depart begins a departure. Until it is ended, the data cannot grow, be rolled back or be deleted.
func (s *Store) Depart(t Transfer, changed func()) (*Departure, error) {
	s.jobs.mu.Lock()
	defer s.jobs.mu.Unlock()
	if s.jobs.departures[t.Ref] != nil {
		return nil, volume.Errorf(volume.ErrBusy, "%s is in another move", t.Ref)
	}
	d := &Departure{Transfer: t, store: s, changed: changed, wake: newSignal()}
	s.jobs.departures[t.Ref] = d
	return d, nil
}

// End lets go of the data. No Send may be running.
func (d *Departure) End() {
	d.store.jobs.mu.Lock()
	defer d.store.jobs.mu.Unlock()
	if d.store.jobs.departures[d.Ref] == d {
		delete(d.store.jobs.departures, d.Ref)
	}
}

// Hold says whether to refuse new mounts. The last pass runs once a held volume has none left.
func (d *Departure) Hold(held bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if held == d.held {
		return
	}
	d.held = held
	if !held && d.stage == Sent && !d.Ref.Snapshot {
		d.stage = Unconnected
	}
	d.wake.send()
}

func (d *Departure) isHeld() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.held
}

func (d *Departure) explainHold() error {
	return volume.Errorf(errHeld, "%s is being moved to node %s, and can be used when that has ended: "+
		"see kubectl get localpathmoves", d.Ref, d.Peer)
}

// Stage touches no disk.
func (d *Departure) Stage() DepartureStage {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stage
}

// reach needs the lock of a volume that is Sent. That one is not, if its hold has ended meanwhile.
func (d *Departure) reach(stage DepartureStage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if stage == Sent && !d.held && !d.Ref.Snapshot {
		stage = Unconnected
	}
	if stage != d.stage {
		d.stage = stage
		d.changed()
	}
}

// State waits for no pass.
func (d *Departure) State() (DepartureState, error) {
	state := DepartureState{Stage: d.Stage(), Total: d.total.Load(), IsRead: d.store.jobs.readingOf(d.Ref).copies > 0}
	state.Done = min(d.sent.Load(), state.Total)
	state.FirstPass = time.Duration(d.firstPass.Load())
	if state.FirstPass > 0 || state.Stage == Sent {
		state.Done = state.Total
	}

	i, found := d.store.index.lookUp(d.Ref)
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

// checkStaying refuses a change to data that is being rolled back or moved.
func (s *Store) checkStaying(i item) error {
	if d := s.jobs.departureOf(i.ref); d != nil {
		return d.explainHold()
	}
	return i.checkNotHeld()
}

// findOwn returns the very data that a transfer is of.
func (s *Store) findOwn(t Transfer) (item, error) {
	i, err := s.findData(t.Ref, toWrite)
	if err != nil {
		return item{}, err
	}
	poolUUID := s.index.statusOf(i.pool).uuid
	if i.Incarnation != t.Incarnation || poolUUID != t.PoolUUID {
		return item{}, volume.Errorf(volume.ErrExists, "incarnation %s of %s in pool %s is asked for, but the data on disk is %s in pool %s: ask again",
			t.Incarnation, t.Ref, t.PoolUUID, i.Incarnation, poolUUID)
	}
	return i, i.checkNotHeld()
}

// Fence is the point of no return. With ErrBusy it is too early for that.
func (d *Departure) Fence(ctx context.Context) error {
	s := d.store
	unlock, err := s.locks.Lock(ctx, d.Ref)
	if err != nil {
		return err
	}
	defer unlock()

	if d.Stage() != Sent || !d.isHeld() || s.jobs.readingOf(d.Ref).copies > 0 {
		return volume.Errorf(volume.ErrBusy, "%s has not been sent whole, or is being copied", d.Ref)
	}
	i, err := s.findOwn(d.Transfer)
	if err != nil {
		return err
	}
	if err := i.detachUnused(); err != nil {
		return err
	}

	fenced := i.as(d.spare(record.Fenced))
	fenced.Record = i.With(func(r *record.Record) { r.Move, r.Publications = &record.Move{Transfer: d.ID, Peer: d.Peer}, nil })
	if err := s.renameRecord(i, fenced); err != nil {
		return err
	}
	return s.FinishFence(d.Transfer)
}

func (s *Store) renameRecord(served, fenced item) error {
	defer served.pool.holdRecords()()
	err := durable.Move(served.recordPath(), fenced.recordPath())
	// A rename whose sync has failed may last, so the volume is served no more.
	if there, _ := exists(served.recordPath()); there {
		return err
	}
	s.index.rename(served.ref, fenced)
	s.options.State.DropNotedPublications(fenced.Record)
	_ = durable.Save(fenced.recordPath(), *fenced.Record) // It only adds where the data went, and the disk may be full.
	return err
}

// FinishFence returns nil once a fence is durable, and its data put away. No destination may serve before that.
func (s *Store) FinishFence(t Transfer) error {
	fenced, err := s.find(t.spare(record.Fenced), t.PoolUUID, toWrite)
	if err != nil {
		return err
	}
	defer fenced.pool.holdRecords()()

	former := fenced.as(t.Ref)
	for _, dir := range []string{record.VolumesDir, record.SnapshotsDir, record.MovesDir} {
		if err := durable.SyncDir(fenced.pool.join(dir)); err != nil {
			return err
		}
	}
	if s.index.ownerOf(fenced.pool, fenced.Path) != nil {
		return nil
	}
	if err := fenced.finishFence(); err != nil {
		return err
	}
	s.removeEmptyParents(former)
	return nil
}
