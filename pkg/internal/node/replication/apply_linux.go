package replication

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/replica"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func refOf(spec api.ReplicaSpec) store.Ref {
	return store.Ref{ID: volume.ID(spec.Handle), Snapshot: spec.Snapshot}
}

func replicaOf(spec api.ReplicaSpec) replica.Replica {
	r := replica.Replica{Ref: refOf(spec), Incarnation: spec.Incarnation, PoolUUID: spec.PoolUUID, Epoch: spec.Epoch}
	r.ID, r.Group, r.Diverged = spec.ID, spec.Group, spec.Diverged
	r.Members = spec.Members
	if spec.Peer != nil {
		r.Peer, r.Follower, r.FeedsMembers = spec.Peer.NodeName, spec.Peer.Follower, spec.Peer.Members
	}
	if spec.KeepFor != nil {
		r.KeepFor = &spec.KeepFor.Duration
	}
	return r
}

// apply does what a spec asks, and returns what the disk says afterwards.
func (e *end) apply(ctx context.Context, spec api.ReplicaSpec) (api.ReplicaStatus, error) {
	if spec.Fills != nil {
		return e.applyToFill(ctx, spec), nil
	}

	r := replicaOf(spec)
	status, state, err := e.look(r)
	work := Decide(spec, status.Role, status.Epoch)
	e.setWork(spec, work)
	e.tendFeed(ctx, spec, work)
	if work.IsGone {
		return api.ReplicaStatus{Role: api.RoleAbsent}, nil
	}

	if work.Action != "" {
		actErr := e.act(ctx, work.Action, spec, state.Role)
		if actErr == nil {
			e.port.options.Log.Info("Changed a replica", "action", work.Action, "item", r.Ref.String(), "epoch", r.Epoch, "peer", r.Peer)
			e.changed()
		}
		status, _, err = e.look(r)
		// A fence waits for the pods to end and for the last pass, which is no problem.
		if !errors.Is(actErr, volume.ErrBusy) || work.Action == Promote {
			err = cmp.Or(err, actErr)
		}
	}

	status.Fed = spec.IsStandby() && e.hasSession()
	err = errors.Join(err, e.tendLease(ctx, spec, work, &status))
	if e.feed == nil || status.Role != api.RoleServing {
		return status, err
	}
	return status, errors.Join(err, e.reportFeed(&status))
}

// look reports a fence only once it is durable, since a follower is promoted on that word.
func (e *end) look(r replica.Replica) (api.ReplicaStatus, replica.ReplicaState, error) {
	replicas := e.port.options.Store.Replicas
	state, err := replicas.StateOf(r)
	if state.Role == record.Fenced && !e.isFenceSynced {
		if err := replicas.FinishFence(r); err != nil {
			return api.ReplicaStatus{}, state, err
		}
		state, err = replicas.StateOf(r)
	}
	e.isFenceSynced = state.Role == record.Fenced

	isKnown := err == nil || errors.Is(err, volume.ErrNotFound) || errors.Is(err, volume.ErrDataLost)
	if !isKnown {
		return api.ReplicaStatus{}, state, err
	}
	return api.ReplicaStatus{
		Role: RoleOf(state.Role), Epoch: state.Epoch, Instant: timeOrNil(state.Instant),
		Current: state.IsCurrent, ConfirmedEvery: metav1.Duration{Duration: state.ConfirmedEvery},
		Group: state.Group, Unchecked: state.IsUnchecked, Diverged: state.HasDiverged,
	}, state, err
}

// timeOrNil returns a time as the API server stores it.
func timeOrNil(instant time.Time) *metav1.Time {
	if instant.IsZero() {
		return nil
	}
	return new(metav1.NewTime(instant.Truncate(time.Second)))
}

func (e *end) act(ctx context.Context, action Action, spec api.ReplicaSpec, role record.Role) error {
	s, r := e.port.options.Store, replicaOf(spec)
	switch action {
	case Promote:
		return errors.Join(s.Grants.Forget(r.ID), s.Replicas.Promote(ctx, r))
	case Discard:
		return errors.Join(s.Grants.Forget(r.ID), s.Replicas.Discard(ctx, r, role))
	case Follow:
		return s.Replicas.Follow(ctx, r)
	case SetApart:
		return s.Replicas.SetApart(ctx, r, spec.HandleApart())
	case HandOver:
		return e.feed.HandOver(ctx)
	case Supersede:
		return e.feed.Supersede(ctx)
	}
	return nil
}

// tendFeed keeps a feed open for as long as the replica is held or has a follower.
func (e *end) tendFeed(ctx context.Context, spec api.ReplicaSpec, work Work) {
	if !work.Holds && !work.Sends {
		e.closeFeed()
		return
	}

	if e.feed == nil {
		e.feed = e.port.options.Store.Replicas.OpenFeed(replicaOf(spec), work.Holds, e.changed)
	}
	e.feed.Set(replicaOf(spec), work.Holds)
	if work.Sends && e.feed.Progress().Instant.IsZero() {
		e.keepSending(ctx, spec, e.feed.Send)
	}
}

func (e *end) closeFeed() {
	if e.feed != nil {
		e.feed.Close()
		e.feed = nil
	}
}

func (e *end) reportFeed(status *api.ReplicaStatus) error {
	state, err := e.feed.State()
	status.Instant, status.BeingRead = timeOrNil(state.Instant), state.IsRead
	for _, uid := range state.Users {
		status.Users = append(status.Users, types.UID(uid))
	}
	if state.IsConnected {
		e.noteProgress()
		// A standby's session never ends, so a round is what ends a lasting failure.
		if state.HasCaughtUp && e.work.Sends && e.spec.Peer.Members > 0 {
			e.note(nil)
		}
		status.Feed = &api.Feed{Bytes: state.Done, TotalBytes: state.Total, CaughtUp: state.HasCaughtUp, Obstacle: cmp.Or(state.Obstacle, e.whyUnarmed())}
		status.Feed.FirstPass.Duration = state.FirstPass.Round(time.Millisecond)
		status.Feed.LatestPass.Duration = state.LatestPass.Round(time.Millisecond)
	}
	return err
}
