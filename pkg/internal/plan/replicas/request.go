package replicas

import (
	"fmt"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

func isAskedToServe(r *api.LocalPathReplica) bool {
	return r.Spec.Request == api.RequestPromote || r.Spec.Request == api.RequestForcePromote
}

// refuseRequest removes an admin's request that cannot be granted.
func (f Facts) refuseRequest() Step {
	return f.each(func(r *api.LocalPathReplica) Step {
		why := f.WhyNot(r, r.Spec.Request)
		if why == "" {
			return Step{}
		}
		step := change(r, "the request is refused: "+why, func(next *api.ReplicaSpec) { next.Request = "" })
		step.Notice = Notice{"RequestRefused", fmt.Sprintf("The request %s for the replica on node %s is refused: %s", r.Spec.Request, r.Spec.NodeName, why)}
		return step
	})
}

// WhyNot says why a request for a replica cannot be granted, and what to do. It is "" if it can.
func (f Facts) WhyNot(r *api.LocalPathReplica, request api.ReplicaRequest) string {
	switch {
	case request == "":
		return ""
	case r.Spec.Role == api.RoleServing:
		return "that replica serves"
	case request == api.RequestDiscard && (f.isOfMove(r) || r == f.head()):
		return "a move needs that replica: wait for the move, or cancel it"
	case request == api.RequestDiscard && f.isStanding(r) && f.head() != nil && !f.isLost(f.head()):
		return "that replica is a standby: to have none, run localpath standby --off"
	case request == api.RequestDiscard:
		return ""
	case request == api.RequestSetApart:
		return f.whyNotApart(r)
	case !CanBePromoted(r):
		return "that replica shows no one instant, or its disk cannot be read"
	case f.nodeOf(r) != Ready:
		return "its node is not Ready: bring that node back first"
	case f.Data == nil && len(f.PVs) > 0:
		return "the data has no object: wait for the controller to make one from the PV"
	case f.find(func(other *api.LocalPathReplica) bool { return isOfflineBeside(r, other) }) != nil:
		return "another pool of that node has a replica, and is offline: bring it back, or give it up with localpath accept-disk"
	case f.find(isAskedToServe) != nil && f.find(isAskedToServe) != r:
		return "another replica has been asked to serve"
	case request == api.RequestPromote && f.showsOtherInstant(r):
		return "the standbys of its pod's volumes show different instants, on which a database may not start: to take them all the same, use --force"
	}
	return f.whoMayStillServe(wordOf(r, request))
}

func (f Facts) whyNotApart(r *api.LocalPathReplica) string {
	switch {
	case r.Spec.Snapshot || r.Status.Role != api.RoleFenced || r.Status.Instant == nil || r.Spec.Discard || f.isStanding(r):
		return "that replica is no fenced copy of a volume, or is being removed"
	case f.head() == nil || f.isLost(f.head()):
		return "no other replica serves: to go on from this one, use localpath failover"
	}
	return ""
}

// word is what an admin vouches for, in asking for a promotion.
type word int

const (
	noWord word = iota
	// nodeIsOff is about a NotReady node, and allIsOff also about an offline disk.
	nodeIsOff
	allIsOff
)

// wordOf takes the request alone as the word for a standby, unless that still hears from its source.
func wordOf(r *api.LocalPathReplica, request api.ReplicaRequest) word {
	switch {
	case request == api.RequestForcePromote:
		return allIsOff
	case request == api.RequestPromote && r.Spec.IsStandby() && !r.Status.Fed:
		return nodeIsOff
	}
	return noWord
}

// isOfflineBeside is true of a replica that could turn up serving on the same node, which can hold only one.
func isOfflineBeside(r, other *api.LocalPathReplica) bool {
	return kube.NodeIDOf(other) == kube.NodeIDOf(r) && mayServe(other) && other.Answer().Role == "" && other.Answer().Problem != nil
}

func (f Facts) whoMayStillServe(given word) string {
	const unreachable = "the replica on node %s may still be written to. Make sure that its node is off or its disk dead, and then " +
		"delete the Node, give it the taint node.kubernetes.io/out-of-service, or use --force"

	head, isForced := f.head(), given == allIsOff
	switch {
	case head != nil && f.standingOfPVs() == pvIsExplained && !f.isOutOfReach(head, given):
		if f.isOutOfReach(head, allIsOff) {
			return fmt.Sprintf(unreachable, head.Spec.NodeName)
		}
		return fmt.Sprintf("the replica on node %s serves, and is newer: to bring it here, use localpath move", head.Spec.NodeName)
	case f.Data == nil && isForced:
		return ""
	case f.Data == nil:
		return "no PV says where the data has served last: if no other node can return with it, use --force, and then localpath import"
	case f.find(func(r *api.LocalPathReplica) bool { return PlaceOf(r) == f.Data.place() && mayServe(r) }) != nil:
		return ""
	}

	// No object speaks for the place that the data is expected in.
	state := f.Node(f.Data.NodeID)
	if state.IsLost() || f.servesNothing(f.Data.place()) || (isForced && (state == NotReady || f.Data.Status.Reason == api.ReasonPoolOffline)) {
		return ""
	}
	return fmt.Sprintf(unreachable, f.Data.Spec.NodeName)
}

// isOutOfReach reports whether another replica may be promoted although this one is not fenced.
func (f Facts) isOutOfReach(r *api.LocalPathReplica, given word) bool {
	answer := r.Answer()
	isDiskAway := answer.Role == "" && answer.Problem != nil
	return f.isLost(r) || r.Spec.LostLease || (given >= nodeIsOff && f.nodeOf(r) == NotReady) || (given == allIsOff && isDiskAway)
}

// Lacks says what is lost if a replica is promoted. One that was fenced on its node's return has stopped serving long before.
func Lacks(r *api.LocalPathReplica) string {
	instant := r.Status.Instant.UTC().Format(time.RFC3339)
	if r.Status.Role == api.RoleFenced {
		return "all that was written since another replica took over from it, at " + instant + " or earlier"
	}
	return "all that was written after " + instant
}
