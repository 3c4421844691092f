package transfer

import (
	"context"
	"errors"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

func (e *end) applyToReceiver(ctx context.Context, spec api.TransferSpec) (api.TransferStatus, error) {
	s, t := e.port.options.Store, transferOf(spec)
	if spec.Step != api.StepCopy {
		e.stop()
	}
	if spec.Step == api.StepDiscard {
		return e.discard(ctx, t, record.Incoming)
	}
	if spec.Step == api.StepServe {
		if err := s.Serve(ctx, t); err != nil {
			return api.TransferStatus{}, err
		}
	}

	holding, err := s.HoldingOf(t)
	status := api.TransferStatus{Stage: e.copyingOrWaiting()}
	switch {
	case err != nil:
	case holding == store.HoldsWhole:
		status.Stage = api.TransferWhole
	// Before the step to serve, such a copy is not this transfer's.
	case holding == store.HoldsServed && spec.Step == api.StepServe:
		status.Stage = api.TransferServing
	}
	return status, err
}

func (e *end) admits(fingerprint string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return admits(e.spec, fingerprint)
}

func admits(spec api.TransferSpec, fingerprint string) bool {
	return spec.End == api.TransferReceiver && spec.Step == api.StepCopy && spec.Peer.Fingerprint == fingerprint
}

// receive takes over from an earlier connection, which the sender has given up.
func (e *end) receive(ctx context.Context, c channel, fingerprint string) error {
	ctx, s := newSession(ctx)
	defer s.cancel()

	e.mu.Lock()
	spec, earlier := e.spec, e.session
	if !admits(spec, fingerprint) {
		e.mu.Unlock()
		return errStranger
	}
	e.session = s
	e.mu.Unlock()

	defer e.changed()
	defer close(s.done)
	defer context.AfterFunc(ctx, c.hangUp)()
	earlier.stop()
	if _, err := c.Write([]byte{welcome}); err != nil {
		return err
	}

	from := wire.NewReceiver(c)
	if spec.Fills != nil {
		// The volume's own object tells how this has gone.
		return e.port.options.Store.ReceiveCopy(ctx, volume.ID(spec.Fills.Name), from, c.hangUp)
	}

	e.noteProgress()
	err := e.port.options.Store.Receive(ctx, transferOf(spec), from)
	// The sender tells of a broken connection.
	if ctx.Err() == nil && !errors.Is(err, volume.ErrBroken) {
		e.note(err)
	}
	return err
}
