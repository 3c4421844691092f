package nodeloss

import (
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// facts are what is known of one bound PV.
type facts struct {
	now    time.Time
	policy volume.Policy
	// goneSince is zero while the PV's Node is there.
	goneSince time.Time
	// missingSince is zero unless a Node that is Ready reports the data missing.
	missingSince time.Time
	// allowed means that the controller may delete pods and claims.
	allowed bool
}

type verdict string

const (
	fine verdict = "fine"
	// wouldNotRecreate is a warning ahead of any loss.
	wouldNotRecreate verdict = "wouldNotRecreate"
	// claimWaits is for nodeLoss: keep.
	claimWaits verdict = "claimWaits"
	// inGrace leaves time for a node to return, or for someone to put the data back.
	inGrace       verdict = "inGrace"
	mayNotReplace verdict = "mayNotReplace"
	replaceClaim  verdict = "replaceClaim"
)

// lostAt returns when the grace period ends. It is zero if neither the node nor the data is away.
func (f facts) lostAt() time.Time {
	since := f.goneSince
	if since.IsZero() {
		since = f.missingSince
	}

	if since.IsZero() {
		return time.Time{}
	}
	return since.Add(f.policy.NodeLossGrace)
}

func (f facts) isLost() bool {
	at := f.lostAt()
	return !at.IsZero() && !f.now.Before(at)
}

func decide(f facts) verdict {
	if !f.policy.NodeLoss.ReplacesClaim() {
		if f.goneSince.IsZero() {
			return fine
		}
		return claimWaits
	}

	switch {
	case f.lostAt().IsZero() && f.allowed:
		return fine
	case f.lostAt().IsZero():
		return wouldNotRecreate
	case !f.allowed:
		return mayNotReplace
	case !f.isLost():
		return inGrace
	}
	return replaceClaim
}
