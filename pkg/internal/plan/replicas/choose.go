package replicas

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// choice says which replica is to serve.
type choice struct {
	// target is nil if no replica may serve without an admin's word. It is to have epoch.
	target *api.LocalPathReplica
	epoch  int64
	// source is the live replica that hands over to the target, or nil.
	source *api.LocalPathReplica
	// mayFence means that the switch is committed.
	mayFence bool
	// isUnsure means that a PV names an epoch that no known replica has, and its node has yet to say what it holds.
	isUnsure bool
}

func (f Facts) choose() choice {
	if asked := f.find(isAskedToServe); asked != nil {
		// The epoch after the top one may have been given to a replica that nobody knows of any more.
		return choice{target: asked, epoch: f.epochFor(asked, max(f.topEpoch(), f.topOfPVs())+2)}
	}

	head, follower := f.head(), f.follower()
	switch f.standingOfPVs() {
	case pvIsUnexplained:
		return choice{isUnsure: true}
	case pvHasOutrunAll:
		return choice{}
	case pvIsExplained:
	}

	if follower != nil {
		forward := choice{target: follower, epoch: f.epochFor(follower, follower.Spec.Epoch+1)}
		switch {
		case head == nil && f.isSuccessor(follower):
			return forward
		case head != nil && f.isLost(head) && f.canTakeOver(follower):
			return forward
		case head != nil && (f.hasRevokedAll(follower) || (f.hasGroupFailedOver(follower) && f.canTakeOver(follower))):
			return forward
		case head != nil && !f.isLost(head) && f.isSwitchingTo(follower, head):
			forward.source, forward.mayFence = head, f.isCommitted(follower)
			return forward
		}
	}

	if head == nil {
		return choice{}
	}
	return choice{target: head, epoch: head.Spec.Epoch}
}

// epochFor keeps to the epoch that a PV has been given for the target already.
func (f Facts) epochFor(target *api.LocalPathReplica, otherwise int64) int64 {
	for _, pv := range f.PVs {
		if pv.LeadsTo(PlaceOf(target)) && pv.Epoch > f.topEpoch() {
			return pv.Epoch
		}
	}
	return otherwise
}

func (f Facts) topOfPVs() (top int64) {
	for _, pv := range f.PVs {
		top = max(top, pv.Epoch)
	}
	return top
}

// head returns the replica of the top epoch that serves, is about to, or is handing over. It may be lost, or nil.
func (f Facts) head() (head *api.LocalPathReplica) {
	for _, r := range f.Replicas {
		isHandingOver := r.Spec.Held && r.Spec.Peer != nil
		if r.Spec.Epoch != f.topEpoch() || (r.Spec.Role != api.RoleServing && !isHandingOver) {
			continue
		}
		// Only replicas of format 2 share an epoch. There, one whose node says that it serves is the later.
		if head == nil || (r.Answer().Role == api.RoleServing && head.Answer().Role != api.RoleServing) {
			head = r
		}
	}
	return head
}

// follower returns the one that may come to serve, or nil.
func (f Facts) follower() (found *api.LocalPathReplica) {
	for _, r := range f.Replicas {
		if r.Spec.Role != api.RoleFollowing || r.Spec.Epoch != f.topEpoch() || f.nodeOf(r).IsLost() {
			continue
		}
		if f.isSuccessor(r) {
			return r
		}
		if r.Spec.RetiredAt == nil && (found == nil || cmp.Or(f.rankOf(r)-f.rankOf(found), compareHistories(r, found)) > 0) {
			found = r
		}
	}
	return found
}

// compareHistories is above 0 if a shows a later state than b. The group settles a tie, so that all of a pod's volumes choose alike.
func compareHistories(a, b *api.LocalPathReplica) int {
	instantOf := func(r *api.LocalPathReplica) metav1.Time { return ptr.Deref(r.Status.Instant, metav1.Time{}) }
	return cmp.Or(
		cmp.Compare(a.Spec.Epoch, b.Spec.Epoch),
		instantOf(a).Compare(instantOf(b).Time),
		cmp.Compare(a.Spec.Group, b.Spec.Group),
	)
}

// rankOf puts first a follower whose group has failed over, and then one that can stand in for a lost replica,
// that of the move, a committed one, and the standby.
func (f Facts) rankOf(follower *api.LocalPathReplica) (rank int) {
	head := f.head()
	mustTakeOver := f.hasGroupFailedOver(follower) && f.canTakeOver(follower)
	canStandIn := head != nil && f.isLost(head) && f.canTakeOver(follower)
	for _, merit := range []bool{mustTakeOver, canStandIn, f.isOfMove(follower), f.isCommitted(follower), follower.Spec.IsStandby()} {
		rank *= 2
		if merit {
			rank++
		}
	}
	return rank
}

// isSuccessor reports whether the last replica to serve has been fenced, or told to be, in favour of this whole follower.
func (f Facts) isSuccessor(follower *api.LocalPathReplica) bool {
	predecessor := f.find(func(r *api.LocalPathReplica) bool {
		hasLetGo := r.Spec.Role == api.RoleFenced && r.Spec.Peer == nil
		return hasLetGo && r.Spec.Epoch == follower.Spec.Epoch && areGrouped(r, follower)
	})
	isSpoilt := follower.Answer().Role != "" && follower.Answer().Instant == nil
	return predecessor != nil && !isSpoilt && !follower.Spec.Discard
}

// canTakeOver reports whether a follower may serve in place of a lost replica. A pod's volumes do so together, or not at all.
func (f Facts) canTakeOver(follower *api.LocalPathReplica) bool {
	if f.Data == nil || f.Data.Spec.Order != nil || !CanBePromoted(follower) {
		return false
	}
	if follower.Spec.IsStandby() && !f.isInStep(follower) {
		return false
	}
	return !f.lacksFellow(follower)
}

// lacksFellow reports whether another volume of a follower's group could not go on from the same node.
func (f Facts) lacksFellow(follower *api.LocalPathReplica) bool {
	isBehind := func(r *api.LocalPathReplica) bool {
		return r.Spec.Role == api.RoleFollowing && !r.Spec.Snapshot && !CanBePromoted(r)
	}
	return follower.Spec.Role == api.RoleFollowing && !follower.Spec.Snapshot && f.inGroupOf(follower, isBehind)
}

func (f Facts) isSwitchingTo(follower, head *api.LocalPathReplica) bool {
	if f.Data == nil || f.Data.Spec.Order != nil || hasLastingProblem(follower) || hasLastingProblem(head) {
		return false
	}
	if f.isOfMove(follower) && (f.Move.Status.Phase == api.MoveSwitching || f.Move.Status.Phase == api.MoveFinishing) {
		return true
	}
	return f.isCommitted(follower)
}

func hasLastingProblem(r *api.LocalPathReplica) bool {
	return r.Status.Problem != nil && r.Status.Problem.Lasting
}

// isOfMove reports whether a move that goes forward has added this follower.
func (f Facts) isOfMove(r *api.LocalPathReplica) bool {
	return f.Move != nil && f.Move.Status.Phase != api.MoveReturning && r.Spec.ID == followerID(f.Move, r.Spec.Handle, r.Spec.Snapshot)
}

// isCommitted needs no move's object: once one source of a group is fenced, the others follow, so that a pod's volumes stay together.
func (f Facts) isCommitted(follower *api.LocalPathReplica) bool {
	isHandedOver := func(r *api.LocalPathReplica) bool { return r.Spec.Role == api.RoleFenced && !r.Spec.Diverged }
	return (f.isOfMove(follower) && f.Move.Status.Committed) || f.inGroupOf(follower, isHandedOver)
}

// pvStanding says what follows from a PV whose epoch is above that of every known replica.
type pvStanding int

const (
	// pvIsExplained means that there is no such PV, or that it leads to a follower that has not been promoted.
	pvIsExplained pvStanding = iota
	// pvIsUnexplained means that a replica of that epoch may serve there.
	pvIsUnexplained
	// pvHasOutrunAll means that one may have served there, and is lost. What is left may be out of date.
	pvHasOutrunAll
)

func (f Facts) standingOfPVs() pvStanding {
	at := slices.IndexFunc(f.PVs, func(pv PV) bool { return pv.Epoch > f.topEpoch() })
	if at < 0 {
		return pvIsExplained
	}

	pv := f.PVs[at]
	follower := f.find(func(r *api.LocalPathReplica) bool {
		return pv.LeadsTo(PlaceOf(r)) && r.Spec.Role == api.RoleFollowing && r.Spec.Epoch == f.topEpoch()
	})
	switch {
	case follower != nil && follower.Status.ObservedGeneration > 0:
		return pvIsExplained
	case f.Node(pv.NodeID).IsLost() || (follower == nil && f.servesNothing(pv.Place)):
		return pvHasOutrunAll
	}
	return pvIsUnexplained
}

// servesNothing reports whether a Ready node has said that no replica serves in a place. Another's word may be from a backup of etcd.
func (f Facts) servesNothing(place Place) bool {
	isSpareThere := func(r *api.LocalPathReplica) bool { return PlaceOf(r) == place && !mayServe(r) && r.Status.Role != "" }
	d := f.Data
	if d == nil || d.place() != place || f.Node(place.NodeID) != Ready {
		return false
	}
	return d.Status.Reason == api.ReasonDataMissing || (d.Status.Reason != "" && f.find(isSpareThere) != nil)
}
