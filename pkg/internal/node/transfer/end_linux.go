package transfer

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	// A transfer at work is reported this often, and one that has a problem is looked at this often.
	progressInterval = time.Second
	problemInterval  = 5 * time.Second
	// A connection often fails for a moment, as while the peer has yet to see its object. That is no news.
	quietTime = 3 * time.Second
)

// end is what this process knows of one object.
type end struct {
	port *Port
	name string
	uid  types.UID
	// departure is set while a move's sender is at work. Only the object's steps change it.
	departure *store.Departure
	// hasFilled is set once the source of a new volume has been sent.
	hasFilled atomic.Bool
	// isRefused is set once a clone has found no instant. Each further try would pause its source again.
	isRefused atomic.Bool

	mu sync.Mutex
	// spec is the last that was acted on. It is empty once the end is closed.
	spec api.TransferSpec
	// session is the goroutine that has the connection, or nil.
	session *session
	// failure is that of the last session, and failingSince when the first of a run of them came.
	failure      error
	failingSince time.Time
}

type session struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func newSession(ctx context.Context) (context.Context, *session) {
	ctx, cancel := context.WithCancel(ctx)
	return ctx, &session{cancel: cancel, done: make(chan struct{})}
}

// stop may be called on nil.
func (s *session) stop() {
	if s != nil {
		s.cancel()
		<-s.done
	}
}

func (s *session) isRunning() bool {
	if s == nil {
		return false
	}
	select {
	case <-s.done:
		return false
	default:
		return true
	}
}

func (p *Port) step(ctx context.Context, name string) (time.Duration, error) {
	object, err := kube.Find[api.LocalPathTransfer](ctx, p.client, "", name)
	if err != nil {
		return 0, err
	}
	// After a rename, the admission policy takes our status only once the controller has caught up.
	if object != nil && (p.options.Serving() != nil || object.Spec.NodeName != p.options.NodeName) {
		p.endFor(name, nil)
		return problemInterval, nil //nolint:nilerr // The agent reports why the node does not serve.
	}
	e := p.endFor(name, object)
	if e == nil {
		return 0, nil
	}

	status, applyErr := e.apply(ctx, object.Spec)
	status.ObservedGeneration = object.Generation
	status.Problem = e.problem(applyErr, object.Status.Problem)
	if err := kube.ChangeStatus(ctx, p.client, object, func() { object.Status = status }); err != nil {
		return 0, err
	}

	switch {
	case e.departure != nil || e.isConnected():
		return progressInterval, nil
	case applyErr != nil:
		return problemInterval, nil //nolint:nilerr // The status tells of it.
	}
	return 0, nil
}

func (e *end) apply(ctx context.Context, spec api.TransferSpec) (api.TransferStatus, error) {
	e.mu.Lock()
	peerChanged := e.spec.Peer != spec.Peer
	e.spec = spec
	e.mu.Unlock()
	// A driver that has started again knows nothing of its connections.
	if peerChanged {
		e.stopSession()
	}

	switch {
	case (spec.Move == nil) == (spec.Fills == nil) || len(spec.ID) != idLength:
		return api.TransferStatus{}, volume.Errorf(volume.ErrInvalid, "this node does not understand the transfer: upgrade it")
	case spec.End == api.TransferSender && spec.Move != nil:
		return e.applyToSender(ctx, spec)
	case spec.Move != nil:
		return e.applyToReceiver(ctx, spec)
	case spec.End == api.TransferSender:
		return e.applyToFillSender(ctx, spec), nil
	}
	return api.TransferStatus{Stage: e.copyingOrWaiting()}, nil
}

func (e *end) copyingOrWaiting() api.TransferStage {
	if e.isConnected() {
		return api.TransferCopying
	}
	return api.TransferWaiting
}

func refOf(spec api.TransferSpec) store.Ref {
	return store.Ref{ID: volume.ID(spec.Handle), Snapshot: spec.Snapshot}
}

func transferOf(spec api.TransferSpec) store.Transfer {
	return store.Transfer{
		ID: spec.ID, Ref: refOf(spec), Incarnation: spec.Move.Incarnation, PoolUUID: spec.Move.PoolUUID, Peer: spec.Peer.NodeName,
	}
}

func (e *end) changed() { e.port.trigger.Pull(e.name) }

func (e *end) isConnected() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.session.isRunning()
}

func (e *end) stopSession() {
	e.mu.Lock()
	running := e.session
	e.mu.Unlock()
	running.stop()
}

// stop ends all work, and forgets what went wrong with it.
func (e *end) stop() {
	e.stopSession()
	e.note(nil)
	if e.departure != nil {
		e.departure.End()
		e.departure = nil
	}
}

func (e *end) close() {
	e.mu.Lock()
	e.spec = api.TransferSpec{}
	e.mu.Unlock()
	e.stop()
}

func isLasting(err error) bool {
	return err != nil && volume.OutlookOf(err) != volume.MayPass
}

// note takes how a session has ended. A lasting failure stands until one succeeds, so that the controller cannot miss it.
func (e *end) note(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if isLasting(e.failure) && err != nil && !isLasting(err) {
		return
	}
	if e.failure == nil {
		e.failingSince = time.Now()
	}
	e.failure = err
}

// noteProgress ends a failure that may pass.
func (e *end) noteProgress() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !isLasting(e.failure) {
		e.failure = nil
	}
}

// problem puts the step's own error before that of a session.
func (e *end) problem(err error, reported *api.TransferProblem) *api.TransferProblem {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil && (isLasting(e.failure) || time.Since(e.failingSince) > quietTime) {
		err = e.failure
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return nil
	}

	problem := &api.TransferProblem{
		Reason: convert.ReasonOf(err), Message: strings.ToValidUTF8(err.Error(), "?"), Lasting: isLasting(err),
		Since: metav1.NewTime(time.Now().Truncate(time.Second)),
	}
	if reported != nil {
		problem.Since = reported.Since
	}
	return problem
}
