// Package lease keeps a volume from having two writers when its standby takes over with no person's word.
//
// Two of three decide: the source, the standby and the API server. While the source is armed it writes only on a lease
// from the standby. To run without one it needs the standby's release, or to win a swap in the API. The standby is promoted
// only after it has revoked a lease that has run out, and the controller has won the rival swap.
//
// This file has the rules, which are pure. Times are on each node's own clock, and are never compared between nodes.
package lease

import "time"

const (
	// Length counts from when the source has asked.
	Length = 20 * time.Second
	// Wait counts from when the standby has answered. It allows each clock to be a twentieth off, and the freeze half a second.
	Wait = 23 * time.Second
	// RenewInterval lets two renewals fail before the source turns to the API.
	RenewInterval = 4 * time.Second
)

// Term numbers one spell of being armed. A standby never gives one twice. 0 is none.
type Term int64

// State is what has become of a term.
type State string

const (
	// Granted terms can be renewed.
	Granted State = "Granted"
	// Released terms are never revoked, so their source may run on with no lease.
	Released State = "Released"
	// Revoked terms are never renewed or released.
	Revoked State = "Revoked"
)

// Request is what a source asks. With no term, it asks for a new one.
type Request struct {
	Term    Term
	Release bool
}

// Grant is a standby's latest term, as it has it on disk. As an answer, its zero value is a refusal.
type Grant struct {
	Term  Term  `json:"term"`
	State State `json:"state"`
}

// Grantor is the standby's side.
type Grantor struct {
	Grant

	// Heard is when it last granted. After a restart it is the time of that.
	Heard time.Duration
}

// Asked returns the grantor after a request, and its answer, which may be sent once the grantor's Grant is durable.
// A standby that is leaving releases its source. Least is a lower bound for a new term.
func (g Grantor) Asked(request Request, now time.Duration, isLeaving bool, least Term) (next Grantor, answer Grant) {
	switch {
	case request.Term == 0 && !isLeaving:
		g = Grantor{Grant: Grant{Term: max(g.Term+1, least), State: Granted}, Heard: now}
	case request.Term == 0 || request.Term != g.Term:
		return g, Grant{}
	case g.State != Granted:
	case request.Release || isLeaving:
		g.State = Released
	default:
		g.Heard = now
	}
	return g, g.Grant
}

// HasLapsed reports whether the source must have frozen its pods, unless it has disarmed.
func (g Grantor) HasLapsed(now time.Duration) bool { return g.State == Granted && now-g.Heard >= Wait }

// Revoking returns the grantor after an order to revoke a term. The order does nothing until that has lapsed.
func (g Grantor) Revoking(term Term, now time.Duration) Grantor {
	if g.Term == term && g.HasLapsed(now) {
		g.State = Revoked
	}
	return g
}

// Hold is what an armed source has on disk. Its zero value is a source that is disarmed.
type Hold struct {
	// Follower is the standby's id.
	Follower string `json:"follower"`
	Term     Term   `json:"term"`
}

// Holder is the source's side.
type Holder struct {
	Hold

	// Until is when the lease ends. After a restart it has.
	Until time.Duration
}

// IsArmed reports whether the source needs a lease.
func (h Holder) IsArmed() bool { return h.Term != 0 }

// MayWrite reports whether the volume's pods may run.
func (h Holder) MayWrite(now time.Duration) bool { return !h.IsArmed() || now < h.Until }

// NeedsDisarming reports whether it is time to turn to the API.
func (h Holder) NeedsDisarming(now time.Duration) bool { return h.IsArmed() && h.Until-now < Length/2 }

// RequestFor returns what to ask of a standby. There is nothing to ask while the source holds another's lease.
func (h Holder) RequestFor(follower string, isLeaving bool) (request Request, isDue bool) {
	if !h.IsArmed() {
		return Request{}, !isLeaving
	}
	return Request{Term: h.Term, Release: isLeaving}, h.Follower == follower
}

// Answered returns the holder after a standby's answer. A new Hold must be durable before the API is told of it.
func (h Holder) Answered(follower string, request Request, askedAt time.Duration, answer Grant) Holder {
	isNew := request.Term == 0
	switch {
	case request.Term != h.Term || (!isNew && (answer.Term != h.Term || follower != h.Follower)):
		return h
	case answer.State == Granted && !request.Release:
		return Holder{Hold: Hold{Follower: follower, Term: answer.Term}, Until: askedAt + Length}
	case answer.State == Released:
		return Holder{}
	}
	return h
}
