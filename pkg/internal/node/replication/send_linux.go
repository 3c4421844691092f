package replication

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

// A sender tries again after twice as long each time. A lasting failure is left for the controller to act on.
const (
	firstRetry   = 50 * time.Millisecond
	lastRetry    = 3 * time.Second
	lastingRetry = 30 * time.Second
)

// applyToFill is for either end of a clone or a restore, which is sent once. The new volume's own object tells how that has gone.
func (e *end) applyToFill(ctx context.Context, spec api.ReplicaSpec) api.ReplicaStatus {
	work := Work{Sends: spec.Role == api.RoleServing && spec.Peer != nil, Receives: isFollowing(spec)}
	e.setWork(spec, work)
	if !work.Sends || e.hasFilled.Load() || e.isRefused.Load() {
		return api.ReplicaStatus{Role: spec.Role}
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
	return api.ReplicaStatus{Role: spec.Role}
}

type sendFunc func(ctx context.Context, to *wire.Sender) error

// keepSending starts a session, unless one runs, that calls the peer until it has sent all.
func (e *end) keepSending(ctx context.Context, spec api.ReplicaSpec, send sendFunc) {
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
		backoff := wait.Backoff{Duration: firstRetry, Factor: 2, Cap: lastRetry, Steps: math.MaxInt}
		for {
			err := e.port.call(ctx, spec, send)
			if ctx.Err() != nil {
				return
			}
			e.note(err)
			if err == nil || e.isRefused.Load() {
				return
			}

			pause := backoff.Step()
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

func (p *Port) call(ctx context.Context, spec api.ReplicaSpec, send sendFunc) error {
	if p.listener == nil {
		return volume.Errorf(volume.ErrUnsupported, "transfers are off on node %s: set the Helm value transfers.enabled", spec.NodeName)
	}
	peer := spec.Peer
	c, err := p.key.dial(ctx, peer.Endpoint, greeting{id: peer.Follower, purpose: forData})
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
