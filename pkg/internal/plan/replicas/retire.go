package replicas

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// retire sees to the replicas that are not to serve. It comes after the cutover, so no PV leads to one of them.
func (c cutover) retire() Step {
	return c.each(func(r *api.LocalPathReplica) Step {
		if r == c.target || c.isWanted(r) {
			return Step{}
		}
		if c.isSpent(r) {
			return c.remove(r, "its copy is gone, or its node")
		}
		if r.Spec.Role == api.RoleServing {
			return Step{}
		}
		return c.orderDiscard(r)
	})
}

// isWanted is true of a standby and of a move's follower, whose disk may have nothing yet.
func (c cutover) isWanted(r *api.LocalPathReplica) bool {
	return c.isStanding(r) || (r.Spec.Role == api.RoleFollowing && r.Spec.RetiredAt == nil && c.isOfMove(r))
}

// isSpent reports whether a replica's object has nothing left to say. If a gone node returns, its report brings the object back.
func (c cutover) isSpent(r *api.LocalPathReplica) bool {
	if r.Answer().Role == api.RoleAbsent {
		// A lost replica's epoch shows that the others are out of date.
		return r.Spec.Role != api.RoleServing || r.Spec.Epoch < c.topEpoch() || c.Data.isDeleted() || c.Data == nil
	}
	if c.nodeOf(r) != Gone {
		return false
	}
	// The order to fence a diverged replica stands for a while, so that its node obeys as soon as it is back.
	mayReturn := r.Spec.Diverged && (r.Spec.RetiredAt == nil || c.Now.Before(r.Spec.RetiredAt.Add(volume.KeepIfUnsure)))
	return r.Spec.Discard || (c.isServed() && !mayReturn)
}

// remove waits while a node's last report would bring the object back.
func (c cutover) remove(r *api.LocalPathReplica, reason string) Step {
	without := c.Facts
	without.Replicas = slices.DeleteFunc(slices.Clone(c.Replicas), func(other *api.LocalPathReplica) bool { return other == r })
	if without.withoutObject() != nil {
		return Step{}
	}
	return Step{Action: Remove, Reason: reason, Replica: r}
}

// isServed reports whether a Ready node has said that the target serves.
func (c cutover) isServed() bool {
	if c.target == nil || c.nodeOf(c.target) != Ready {
		return false
	}
	answer := c.target.Answer()
	if answer.Role != api.RoleServing || answer.Epoch != c.epoch {
		return false
	}
	if c.Data == nil {
		return slices.ContainsFunc(c.Sightings, func(s Sighting) bool { return s.Role == api.RoleServing && s.isOf(c.target) })
	}
	return c.Data.IsReadyIn(c.place())
}

// orderDiscard is the only place where a replica is ordered deleted.
func (c cutover) orderDiscard(r *api.LocalPathReplica) Step {
	discard := func(reason string) Step {
		return change(r, reason, func(next *api.ReplicaSpec) { next.Discard, next.Peer = true, nil })
	}
	switch {
	case r.Spec.Request == api.RequestSetApart || r.Spec.SetApart:
		return change(r, "an admin wants it as a volume of its own", func(next *api.ReplicaSpec) { next.SetApart, next.Request = true, "" })
	case r.Spec.Request == api.RequestDiscard:
		return discard("an admin has asked for that")
	case c.Data.isDeleted() && GoesWith(c.Data.Spec, r):
		return discard("the data has been deleted on an order")
	case !c.isServed() && c.Data != nil:
		return change(r, "it may be the last good copy", func(next *api.ReplicaSpec) { next.Discard = false })
	case !c.isServed():
		return Step{}
	case r.Status.Diverged && !r.Spec.Diverged:
		step := change(r, "its node has found a write that its successor lacks", func(next *api.ReplicaSpec) { next.Diverged = true })
		step.Notice = Notice{"CopyDiffers", fmt.Sprintf("The copy that stayed on node %s has a write that the volume lacks, and is kept: "+
			"see localpath doctor", r.Spec.NodeName)}
		return step
	case c.mayBeOffTheLine(r):
		return change(r, "the replica that serves may not descend from it", func(next *api.ReplicaSpec) { next.Diverged = true })
	case r.Spec.RetiredAt == nil:
		return change(r, "another replica serves", func(next *api.ReplicaSpec) { next.RetiredAt, next.Peer = &metav1.Time{Time: c.Now}, nil })
	case isKeptForAdmin(r) || c.Now.Before(keptUntil(r)) || c.IsCommitOfOthers(r) || c.isBridging(r):
		return Step{}
	}
	return discard("another replica serves, and this one's time is up")
}

// GoesWith reports whether a replica is to be deleted along with its data. One that may be the only copy of some writes is not.
func GoesWith(data api.DataSpec, r *api.LocalPathReplica) bool {
	mayBeLast := data.Order != nil && data.Order.WhileAway && r.Status.Instant != nil
	return r.Spec.Role != api.RoleServing && !r.Spec.Diverged && !mayBeLast
}

// MayHoldLostWrites reports whether a replica may have writes that its volume lacks, so that an admin is warned before it goes.
func MayHoldLostWrites(r *api.LocalPathReplica) bool {
	return r.Spec.Diverged || r.Status.Diverged || r.Status.Unchecked
}

// mayBeOffTheLine is true of a replica that turns up after more than one promotion, or after an admin's, which skips an epoch.
func (c cutover) mayBeOffTheLine(r *api.LocalPathReplica) bool {
	return r.Spec.RetiredAt == nil && !r.Spec.Diverged && !r.Spec.Snapshot && c.epoch > r.Spec.Epoch+1
}

// isKeptForAdmin leaves out a follower that is known to show no instant, which is of no use to anyone.
func isKeptForAdmin(r *api.LocalPathReplica) bool {
	isPartial := r.Answer().Role == api.RoleFollowing && r.Answer().Instant == nil
	return r.Spec.Diverged && !isPartial
}

func keptUntil(r *api.LocalPathReplica) time.Time {
	if r.Spec.Role == api.RoleFollowing {
		return r.Spec.RetiredAt.Time
	}
	keepFor := ptr.Deref(r.Spec.KeepFor, metav1.Duration{Duration: volume.KeepIfUnsure}).Duration
	// A replica that has yet to report may be unchecked too.
	if r.Status.Unchecked || r.Status.Role != api.RoleFenced {
		keepFor = max(keepFor, volume.KeepIfUnsure)
	}
	return r.Spec.RetiredAt.Add(keepFor)
}

// isBridging is true of a whole follower while the standby that replaces it is being filled.
func (c cutover) isBridging(r *api.LocalPathReplica) bool {
	next := c.Standby()
	return r.Spec.Role == api.RoleFollowing && CanBePromoted(r) && next != nil && !CanBePromoted(next)
}

// IsCommitOfOthers is true of a fenced replica while others of its group have yet to follow it.
func (f Facts) IsCommitOfOthers(r *api.LocalPathReplica) bool {
	return r.Spec.Role == api.RoleFenced && f.inGroupOf(r, func(other *api.LocalPathReplica) bool {
		return other.Spec.Role == api.RoleFollowing && other.Spec.RetiredAt == nil
	})
}

// rest removes the object of a replica that is alone, and else says when to look again, and what only an admin can do.
func (c cutover) rest() Step {
	if len(c.Replicas) == 1 && c.Replicas[0] == c.target && c.target.Status.Armed == nil {
		if step := c.remove(c.target, "the data has one copy"); step.isSet() {
			return step
		}
	}

	step := Step{Action: Wait, Notice: c.noticeOfStaleStandby()}
	for _, r := range c.Replicas {
		if r.Spec.RetiredAt == nil {
			continue
		}
		if due := keptUntil(r); due.After(c.Now) && (step.Until.IsZero() || due.Before(step.Until)) {
			step.Until = due
		}
	}

	if best := c.Best(); best != nil && !c.Data.isDeleted() && c.WhyNot(best, api.RequestPromote) == "" && step.Notice.Reason == "" {
		step.Notice = Notice{"NeedsFailover", fmt.Sprintf("The replica that served is lost, or its node does not answer. The one on node %s lacks %s: "+
			"to go on from it, run localpath failover", best.Spec.NodeName, Lacks(best))}
	}
	return step
}

// Best returns the replica that an admin would want promoted, or nil: of those on Ready nodes, the one with the latest history.
func (f Facts) Best() (best *api.LocalPathReplica) {
	for _, r := range f.Replicas {
		if !CanBePromoted(r) || f.nodeOf(r) != Ready {
			continue
		}
		if best == nil || f.isBetter(r, best) {
			best = r
		}
	}
	return best
}

// isBetter gives up a later instant to keep a pod's volumes on one node.
func (f Facts) isBetter(r, other *api.LocalPathReplica) bool {
	if r.Spec.Epoch == other.Spec.Epoch && f.lacksFellow(r) != f.lacksFellow(other) {
		return f.lacksFellow(other)
	}
	return compareHistories(r, other) > 0
}
