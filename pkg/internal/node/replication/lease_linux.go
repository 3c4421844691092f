package replication

import (
	"context"
	"encoding/gob"
	"errors"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lease"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// This is the talk between a source and its standby about their lease. Package lease has the rules.

// answerTime bounds one request. It is less than lease.RenewInterval.
const answerTime = 3 * time.Second

// tendLease keeps either end's part of a lease, and reports it.
func (e *end) tendLease(ctx context.Context, spec api.ReplicaSpec, work Work, status *api.ReplicaStatus) error {
	isWanted := work.Sends && spec.Peer.Leases && status.Role == api.RoleServing
	if e.renewing != nil && (!isWanted || e.renewing.standby != standbyOf(spec)) {
		e.stopRenewing()
	}
	if isWanted && e.renewing == nil {
		e.startRenewing(ctx, spec)
	}

	switch {
	case status.Role == api.RoleServing && !spec.Snapshot:
		status.Armed = e.port.armedOf(volume.ID(spec.Handle))
	case status.Role == api.RoleFollowing && spec.FailoverLag != nil:
		return e.reportLapse(spec, status)
	}
	return nil
}

// standbyEnd is where a lease comes from.
type standbyEnd struct {
	follower string
	api.Endpoint
}

func standbyOf(spec api.ReplicaSpec) standbyEnd {
	return standbyEnd{follower: spec.Peer.Follower, Endpoint: spec.Peer.Endpoint}
}

// renewing is a source's goroutine. When it is stopped, it asks the standby for a release.
type renewing struct {
	*session

	standby standbyEnd
	id      volume.ID
	// conversation is nil while there is no connection.
	conversation *conversation
}

type conversation struct {
	channel
	encoder *gob.Encoder
	decoder *gob.Decoder
}

func newConversation(c channel) *conversation {
	return &conversation{channel: c, encoder: gob.NewEncoder(c), decoder: gob.NewDecoder(c)}
}

func (e *end) startRenewing(ctx context.Context, spec api.ReplicaSpec) {
	ctx, s := newSession(ctx)
	r := &renewing{session: s, standby: standbyOf(spec), id: volume.ID(spec.Handle)}
	e.renewing = r
	e.port.work.Go(func() {
		defer close(s.done)
		for ctx.Err() == nil {
			rest := lease.RenewInterval
			if e.renew(ctx, r) != nil {
				rest = time.Second
			}
			select {
			case <-ctx.Done():
			case <-time.After(rest):
			}
		}
		if r.conversation != nil {
			_ = e.ask(r, true) // The API is left, and a source that has lost stays frozen.
			r.conversation.hangUp()
		}
	})
}

func (e *end) stopRenewing() {
	if e.renewing != nil {
		e.renewing.stop()
		e.renewing = nil
	}
	e.noteLease(nil)
}

func (e *end) renew(ctx context.Context, r *renewing) error {
	if obstacle := e.port.options.Store.Holds.Obstacle(); obstacle != "" {
		e.noteLease(errors.New("its pods could not be frozen, since " + obstacle))
		return nil
	}
	if r.conversation == nil {
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		c, err := e.port.key.dial(ctx, r.standby.Endpoint, greeting{id: r.standby.follower, purpose: forLease})
		if err != nil {
			return err
		}
		r.conversation = newConversation(c)
	}

	err := e.ask(r, false)
	if err != nil {
		r.conversation.hangUp()
		r.conversation = nil
	}
	return err
}

// ask returns only an error of the connection.
func (e *end) ask(r *renewing, isLeaving bool) error {
	holds, c := e.port.options.Store.Holds, r.conversation
	request, isDue := holds.Of(r.id).RequestFor(r.standby.follower, isLeaving)
	if !isDue {
		return nil
	}

	askedAt := pause.Uptime()
	var answer lease.Grant
	if err := errors.Join(c.SetDeadline(time.Now().Add(answerTime)), c.encoder.Encode(request)); err != nil {
		return err
	}
	if err := c.decoder.Decode(&answer); err != nil {
		return err
	}

	isNews, err := holds.Change(r.id, func(h lease.Holder) lease.Holder { return h.Answered(r.standby.follower, request, askedAt, answer) })
	e.noteLease(err)
	if isNews {
		e.port.options.Log.Info("The standby has answered", "volume", r.id, "term", answer.Term, "state", answer.State)
		e.changed()
	}
	return nil
}

func (e *end) noteLease(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.leaseFailure = err
}

func (e *end) whyUnarmed() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.leaseFailure == nil {
		return ""
	}
	return "it does not fail over by itself: " + e.leaseFailure.Error()
}

// grant answers a source's requests. If the driver stops or the object goes, as in an uninstall, it stays to release the source.
func (e *end) grant(ctx context.Context, c channel, follower, fingerprint string) error {
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lease.RenewInterval+time.Second, c.hangUp) })()
	if _, err := c.Write([]byte{welcome}); err != nil {
		return err
	}

	source := newConversation(c)
	for {
		var request lease.Request
		if err := source.decoder.Decode(&request); err != nil {
			return err
		}
		e.mu.Lock()
		isLeaving, isAwaited := e.isClosed || ctx.Err() != nil, e.awaitsLocked(fingerprint) != ""
		e.mu.Unlock()
		if !isLeaving && !isAwaited && !request.Release {
			return errStranger
		}

		var answer lease.Grant
		_, err := e.port.options.Store.Grants.Change(follower, func(g lease.Grantor, now time.Duration) lease.Grantor {
			g, answer = g.Asked(request, now, isLeaving, lease.Term(time.Now().UnixMilli()))
			return g
		})
		if err != nil {
			return err
		}
		if err := source.encoder.Encode(answer); err != nil || isLeaving {
			return err
		}
	}
}

// reportLapse also obeys an order to revoke, and has the standby looked at again when its lease would lapse.
func (e *end) reportLapse(spec api.ReplicaSpec, status *api.ReplicaStatus) error {
	grantor, err := e.port.options.Store.Grants.Change(spec.ID, func(g lease.Grantor, now time.Duration) lease.Grantor {
		return g.Revoking(lease.Term(spec.Revoke), now)
	})
	now := pause.Uptime()
	switch {
	case err != nil:
		return err
	case grantor.HasLapsed(now) || grantor.State == lease.Revoked:
		if e.lapse.heard != grantor.Heard {
			e.lapse = lapse{heard: grantor.Heard, at: time.Now().Add(grantor.Heard - now)}
		}
		status.Lapse = &api.Lapse{Term: int64(grantor.Term), LastGranted: *timeOrNil(e.lapse.at), Revoked: grantor.State == lease.Revoked}
	case grantor.State == lease.Granted:
		e.port.trigger.PullAfter(e.name, grantor.Heard+lease.Wait-now)
	}
	return nil
}

// lapse has the time of the last grant on both clocks, so that it is reported the same each time.
type lapse struct {
	heard time.Duration
	at    time.Time
}
