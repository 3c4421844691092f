package replication

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/replica"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tick"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	// A replica that is held or sending is reported this often, and any other is looked at this often, since its disk may go.
	progressInterval = time.Second
	restInterval     = 5 * time.Second
	// A connection often fails for a moment, as while the peer has yet to see its object. That is no news.
	quietTime = 3 * time.Second
)

// end is what this process knows of one object.
type end struct {
	port *Port
	name string
	uid  types.UID
	// feed is set while the replica is held or has a follower. Only the object's steps change it.
	feed *replica.Feed
	// isFenceSynced spares a fenced replica a sync at each look.
	isFenceSynced bool
	// renewing keeps a source's lease, or is nil. lapse is a standby's. Only the object's steps change them.
	renewing *renewing
	lapse    lapse
	// hasFilled is set once the source of a new volume has been sent.
	hasFilled atomic.Bool
	// isRefused is set once a clone has found no instant. Each further try would pause its source again.
	isRefused atomic.Bool

	mu sync.Mutex
	// spec is the last that was acted on, and work what followed from it. Both are empty once the end is closed.
	spec api.ReplicaSpec
	work Work
	// session is the goroutine that has the connection, or nil.
	session *session
	// leaseFailure is why the source could not be armed. isClosed is set once the object is gone.
	leaseFailure error
	isClosed     bool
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
	object, err := kube.Find[api.LocalPathReplica](ctx, p.client, "", name)
	if err != nil {
		return 0, err
	}
	// After a rename, the admission policy takes our status only once the controller has caught up.
	if object != nil && (p.options.Serving() != nil || object.Spec.NodeName != p.options.NodeName) {
		p.endFor(name, nil)
		return restInterval, nil //nolint:nilerr // The agent reports why the node does not serve.
	}
	e := p.endFor(name, object)
	if e == nil {
		return 0, nil
	}

	status, applyErr := e.apply(ctx, object.Spec)
	status.ObservedGeneration = object.Generation
	status.Problem = e.problem(applyErr)
	status.Conditions = slices.Clone(object.Status.Conditions)
	setReady(&status)
	if err := kube.ChangeStatus(ctx, p.client, object, func() { object.Status = status }); err != nil {
		return 0, err
	}

	// A standby's feed tells of each change.
	isFollowed := status.Feed != nil && status.Feed.CaughtUp && !object.Spec.Held && object.Spec.Peer != nil && object.Spec.Peer.Members > 0
	if (e.feed != nil && !isFollowed) || (object.Spec.Fills != nil && object.Spec.Role == api.RoleServing) {
		return progressInterval, nil
	}
	return tick.After(time.Now(), restInterval), nil
}

func (e *end) changed() { e.port.trigger.Pull(e.name) }

func (e *end) hasSession() bool {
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

// setWork ends the session, and forgets what went wrong with it, unless the same work goes on with the same peer.
// A peer whose driver has started again has another key, and knows nothing of its connections.
func (e *end) setWork(spec api.ReplicaSpec, work Work) {
	e.mu.Lock()
	was, peer := ptr.Deref(e.spec.Peer, api.Peer{}), ptr.Deref(spec.Peer, api.Peer{})
	isSameGroup := e.spec.Group == spec.Group
	e.spec, e.work = spec, work
	e.mu.Unlock()

	isSamePeer := was.Follower == peer.Follower && was.Endpoint == peer.Endpoint && (was.Members > 0) == (peer.Members > 0)
	if isSamePeer && isSameGroup && (work.Sends || work.Receives) {
		return
	}
	e.stopSession()
	e.note(nil)
	// What the feed has sent, it has sent to another follower.
	if was.Follower != peer.Follower && was.Follower != "" && peer.Follower != "" {
		e.closeFeed()
	}
}

func (e *end) close() {
	e.mu.Lock()
	e.isClosed = true
	e.mu.Unlock()
	e.stopRenewing()
	e.setWork(api.ReplicaSpec{}, Work{})
	e.closeFeed()
}

func setReady(status *api.ReplicaStatus) {
	var message string
	if status.Problem != nil {
		message = status.Problem.Message
	}
	isReady := status.Role == api.RoleServing || status.Instant != nil
	kube.SetReady(&status.Conditions, isReady, string(status.Role), message)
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
func (e *end) problem(err error) *api.ReplicaProblem {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil && (isLasting(e.failure) || time.Since(e.failingSince) > quietTime) {
		err = e.failure
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return nil
	}

	return &api.ReplicaProblem{Reason: convert.ReasonOf(err), Message: strings.ToValidUTF8(err.Error(), "?"), Lasting: isLasting(err)}
}
