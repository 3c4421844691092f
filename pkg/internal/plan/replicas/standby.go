package replicas

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// These are the rules by which a standby takes over. Package standby decides which standbys there are.

// failoverWindow is how long after a source was last heard its standby may still take over by itself. Later, the API's word
// that the source is armed may come from a backup of etcd.
const failoverWindow = 10 * time.Minute

// usualLook is the most that a node reports as the time for which an idle volume goes unseen, if its passes are short.
const usualLook = 15 * time.Second

// isStanding reports whether a replica is a standby that is kept.
func (f Facts) isStanding(r *api.LocalPathReplica) bool {
	isGivenUp := r.Spec.RetiredAt != nil || r.Spec.Request == api.RequestDiscard || r.Spec.Diverged || r.Status.Diverged
	return r.Spec.IsStandby() && !isGivenUp && f.nodeOf(r) != Gone && !f.Data.isDeleted()
}

// Standby returns the data's standby, or nil.
func (f Facts) Standby() *api.LocalPathReplica { return f.find(f.isStanding) }

// WhyBehind returns what either node says against a standby's rounds, or "".
func (f Facts) WhyBehind(r *api.LocalPathReplica) string {
	source := cmp.Or(f.head(), &api.LocalPathReplica{})
	switch {
	case f.nodeOf(r) != Ready:
		return "node " + r.Spec.NodeName + " is not Ready"
	case r.Status.Problem != nil:
		return r.Status.Problem.Message
	case source.Status.Problem != nil:
		return source.Status.Problem.Message
	case source.Status.Feed != nil:
		return source.Status.Feed.Obstacle
	}
	return ""
}

// LagOf returns how far a standby is behind, or may be if its volume is rarely looked at. It is unknown while the standby shows no instant.
func (f Facts) LagOf(r *api.LocalPathReplica) (lag time.Duration, isKnown bool) {
	switch {
	case r.Status.Instant == nil:
		return 0, false
	case !r.Status.Current || f.nodeOf(r) != Ready:
		return max(f.Now.Sub(r.Status.Instant.Time), 0), true
	case r.Status.ConfirmedEvery.Duration > usualLook:
		return r.Status.ConfirmedEvery.Duration, true
	}
	return 0, true
}

func (f Facts) all() []*api.LocalPathReplica { return slices.Concat(f.Replicas, f.Siblings) }

// fellowsOf returns the standbys of a group.
func (f Facts) fellowsOf(r *api.LocalPathReplica) []*api.LocalPathReplica {
	return slices.DeleteFunc(f.all(), func(other *api.LocalPathReplica) bool { return !other.Spec.IsStandby() || !areGrouped(r, other) })
}

// showsOtherInstant reports whether another standby of the group shows another instant, or none.
func (f Facts) showsOtherInstant(r *api.LocalPathReplica) bool {
	return slices.ContainsFunc(f.fellowsOf(r), func(other *api.LocalPathReplica) bool { return !other.Status.Instant.Equal(r.Status.Instant) })
}

// isInStep reports whether all of a pod's volumes could go on from a standby's instant.
func (f Facts) isInStep(r *api.LocalPathReplica) bool {
	isComplete := len(f.fellowsOf(r)) >= int(r.Spec.Members) && !f.showsOtherInstant(r)
	return isComplete || f.isCommitted(r) || f.hasGroupFailedOver(r)
}

// hasGroupFailedOver is true once another volume's standby takes over without its source. This one must then do so too,
// even if its own source is well, since the pod needs both on one node and at one instant.
func (f Facts) hasGroupFailedOver(r *api.LocalPathReplica) bool {
	return r.Spec.IsStandby() && slices.ContainsFunc(f.Siblings, func(other *api.LocalPathReplica) bool {
		return areGrouped(r, other) && other.Spec.Role == api.RoleFenced && other.Spec.Diverged
	})
}

// lapseOf returns a standby's lapse, if its source is armed with that very lease as far as the API knows. Otherwise it returns nil.
func (f Facts) lapseOf(standby *api.LocalPathReplica) *api.Lapse {
	lapse := standby.Status.Lapse
	if lapse == nil || standby.Spec.FailoverLag == nil {
		return nil
	}
	if !slices.ContainsFunc(f.all(), func(source *api.LocalPathReplica) bool { return isArmedBy(source, standby) }) {
		return nil
	}
	return lapse
}

func isArmedBy(source, standby *api.LocalPathReplica) bool {
	armed, lapse := source.Status.Armed, standby.Status.Lapse
	isSource := source.Spec.Role == api.RoleServing && source.Spec.Epoch == standby.Spec.Epoch
	return isSource && armed != nil && lapse != nil && *armed == api.Lease{Follower: standby.Spec.ID, Term: lapse.Term}
}

// whyTooOld is for a standby that has a lapse and an instant. It returns "" if the standby may take over by itself.
func (f Facts) whyTooOld(r *api.LocalPathReplica) string {
	heard, limit := r.Status.Lapse.LastGranted.Time, r.Spec.FailoverLag.Duration
	lag := heard.Sub(r.Status.Instant.Time)
	if r.Status.Current {
		lag = min(lag, r.Status.ConfirmedEvery.Duration)
	}

	switch {
	case lag > limit:
		return fmt.Sprintf("it was up to %s behind, and its failoverLag is %s", lag, limit)
	case f.Now.Sub(heard) > failoverWindow:
		return fmt.Sprintf("its source was last heard more than %s ago", failoverWindow)
	}
	return ""
}

// mayFailOver reports whether the leases of all of a pod's volumes have run out, and its standbys are fit to take over.
func (f Facts) mayFailOver(r *api.LocalPathReplica) bool {
	if f.lapseOf(r) == nil || !f.isStanding(r) || f.nodeOf(r) != Ready || !f.canTakeOver(r) {
		return false
	}
	return !slices.ContainsFunc(f.fellowsOf(r), func(other *api.LocalPathReplica) bool {
		return f.lapseOf(other) == nil || !CanBePromoted(other) || f.whyTooOld(other) != ""
	})
}

// hasRevokedAll means that only the controller's swap is left: the order to fence the source, which fails if that has disarmed.
func (f Facts) hasRevokedAll(r *api.LocalPathReplica) bool {
	return f.mayFailOver(r) && !slices.ContainsFunc(f.fellowsOf(r), func(other *api.LocalPathReplica) bool { return !other.Status.Lapse.Revoked })
}

// orderRevocation also takes an order back whose lease has been renewed after all.
func (f Facts) orderRevocation() Step {
	return f.each(func(r *api.LocalPathReplica) Step {
		switch {
		case f.mayFailOver(r):
			return change(r, "its source has not renewed the lease", func(next *api.ReplicaSpec) { next.Revoke = r.Status.Lapse.Term })
		case r.Status.Lapse == nil:
			return change(r, "its source holds a lease again", func(next *api.ReplicaSpec) { next.Revoke = 0 })
		}
		return Step{}
	})
}

// noticeOfStaleStandby is empty unless a standby would take over by itself, but for its age.
func (f Facts) noticeOfStaleStandby() Notice {
	r := f.Standby()
	if r == nil || f.lapseOf(r) == nil || !CanBePromoted(r) || f.whyTooOld(r) == "" {
		return Notice{}
	}
	return Notice{"StandbyTooOld", fmt.Sprintf("The volume's node does not answer. Its standby on node %s does not take over by itself, since %s. "+
		"It lacks %s: to go on from it, run localpath failover", r.Spec.NodeName, f.whyTooOld(r), Lacks(r))}
}
