package transfer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

// A sender tries again after twice as long each time. A lasting failure is left for the controller to act on.
const (
	firstRetry   = 50 * time.Millisecond
	lastRetry    = 3 * time.Second
	lastingRetry = 30 * time.Second
)

// applyToSender reports a fence whatever the step, since the disk says what has happened.
func (e *end) applyToSender(ctx context.Context, spec api.TransferSpec) (api.TransferStatus, error) {
	s, t := e.port.options.Store, transferOf(spec)
	sends := spec.Step == api.StepCopy || spec.Step == api.StepHold || spec.Step == api.StepFence
	if !sends {
		e.stop()
	}
	if spec.Step == api.StepDiscard {
		return e.discard(ctx, t, record.Fenced)
	}

	holding, err := s.HoldingOf(t)
	switch {
	case err != nil:
		return api.TransferStatus{}, err
	case holding == store.HoldsFenced:
		return e.reportFence(t)
	case sends:
		return e.depart(ctx, spec, t)
	case holding == store.HoldsServed:
		return api.TransferStatus{Stage: api.TransferServing}, nil
	}
	return api.TransferStatus{Stage: api.TransferEmpty}, nil
}

func (e *end) reportFence(t store.Transfer) (api.TransferStatus, error) {
	e.stop()
	if err := e.port.options.Store.FinishFence(t); err != nil {
		return api.TransferStatus{}, err
	}
	return api.TransferStatus{Stage: api.TransferFenced}, nil
}

func (e *end) discard(ctx context.Context, t store.Transfer, role record.Role) (api.TransferStatus, error) {
	if err := e.port.options.Store.Discard(ctx, t, role); err != nil {
		return api.TransferStatus{}, err
	}
	return api.TransferStatus{Stage: api.TransferEmpty}, nil
}

func (e *end) depart(ctx context.Context, spec api.TransferSpec, t store.Transfer) (status api.TransferStatus, err error) {
	if e.departure == nil {
		e.departure, err = e.port.options.Store.Depart(t, e.changed)
		if err != nil {
			return status, err
		}
	}
	d := e.departure
	d.Hold(spec.Step != api.StepCopy)

	switch {
	case d.Stage() != store.Sent:
		e.keepSending(ctx, spec, d.Send)
	case spec.Step == api.StepFence:
		err = d.Fence(ctx)
		if err == nil {
			e.port.options.Log.Info("Fenced a copy", "item", t.Ref.String(), "movedTo", t.Peer)
			return e.reportFence(t)
		}
	}

	state, stateErr := d.State()
	if state.Stage != store.Unconnected {
		e.noteProgress()
	}
	return statusOf(state), errors.Join(err, stateErr)
}

func statusOf(state store.DepartureState) api.TransferStatus {
	status := api.TransferStatus{Bytes: state.Done, TotalBytes: state.Total, BeingRead: state.IsRead}
	status.FirstPass.Duration = state.FirstPass.Round(time.Millisecond)
	for _, uid := range state.Users {
		status.Users = append(status.Users, types.UID(uid))
	}
	switch state.Stage {
	case store.Unconnected:
		status.Stage = api.TransferWaiting
	case store.Copying:
		status.Stage = api.TransferCopying
	case store.CaughtUp:
		status.Stage = api.TransferCaughtUp
	case store.Sent:
		status.Stage = api.TransferWhole
	}
	return status
}

// applyToFillSender sends once. The receiver confirms only a volume that is in place.
func (e *end) applyToFillSender(ctx context.Context, spec api.TransferSpec) api.TransferStatus {
	if e.hasFilled.Load() {
		return api.TransferStatus{Stage: api.TransferWhole}
	}
	if e.isRefused.Load() {
		return api.TransferStatus{Stage: api.TransferWaiting}
	}
	e.keepSending(ctx, spec, func(ctx context.Context, to *wire.Sender) error {
		e.noteProgress()
		err := e.port.options.Store.SendCopy(ctx, refOf(spec), to)
		e.hasFilled.Store(err == nil)
		if errors.Is(err, volume.ErrNotAtomic) {
			e.isRefused.Store(true)
			return fmt.Errorf("%w. This claim is not tried again: delete it, and make it again", err)
		}
		return err
	})
	return api.TransferStatus{Stage: api.TransferCopying}
}

type sendFunc func(ctx context.Context, to *wire.Sender) error

// keepSending starts a session, unless one runs, that calls the peer until it has sent all.
func (e *end) keepSending(ctx context.Context, spec api.TransferSpec, send sendFunc) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.session.isRunning() {
		return
	}
	ctx, s := newSession(ctx)
	e.session = s

	e.port.work.Go(func() {
		defer e.changed()
		defer close(s.done)
		defer s.cancel()
		for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
			err := e.port.call(ctx, spec, send)
			if ctx.Err() != nil {
				return
			}
			e.note(err)
			if err == nil || e.isRefused.Load() {
				return
			}

			if isLasting(err) {
				pause = lastingRetry
				e.changed()
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
		}
	})
}

func (p *Port) call(ctx context.Context, spec api.TransferSpec, send sendFunc) error {
	peer := spec.Peer
	c, err := p.key.dial(ctx, peer.Endpoint, spec.ID)
	if err != nil {
		return volume.Errorf(volume.ErrBroken, "node %s at %s cannot reach node %s at %s: %v. See that its driver runs, "+
			"and that no firewall or NetworkPolicy blocks that TCP port between localpath's node pods",
			spec.NodeName, p.ip, peer.NodeName, peer.Address, err)
	}
	defer c.hangUp()
	defer context.AfterFunc(ctx, c.hangUp)()

	err = send(ctx, wire.NewSender(ctx, c, p.limiter))
	if errors.Is(err, volume.ErrBroken) {
		return volume.Errorf(volume.ErrBroken, "the connection from node %s at %s to node %s at %s has ended: %v",
			spec.NodeName, p.ip, peer.NodeName, peer.Address, err)
	}
	return err
}
