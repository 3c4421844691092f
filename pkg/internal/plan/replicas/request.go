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
	case request == api.RequestDiscard:
		return ""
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
	}
	return f.whoMayStillServe(request == api.RequestForcePromote)
}

// isOfflineBeside is true of a replica that could turn up serving on the same node, which can hold only one.
func isOfflineBeside(r, other *api.LocalPathReplica) bool {
	return kube.NodeIDOf(other) == kube.NodeIDOf(r) && mayServe(other) && other.Answer().Role == "" && other.Answer().Problem != nil
}

func (f Facts) whoMayStillServe(isForced bool) string {
	const unreachable = "the replica on node %s may still be written to. Make sure that its node is off or its disk dead, and then " +
		"delete the Node, give it the taint node.kubernetes.io/out-of-service, or use --force"

	head := f.head()
	switch {
	case head != nil && f.standingOfPVs() == pvIsExplained && !f.isOutOfReach(head, isForced):
		if f.isOutOfReach(head, true) {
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
func (f Facts) isOutOfReach(r *api.LocalPathReplica, isForced bool) bool {
	answer := r.Answer()
	isDiskAway := answer.Role == "" && answer.Problem != nil
	return f.isLost(r) || (isForced && (f.nodeOf(r) == NotReady || isDiskAway))
}

// Lacks says what is lost if a replica is promoted. One that was fenced on its node's return has stopped serving long before.
func Lacks(r *api.LocalPathReplica) string {
	instant := r.Status.Instant.UTC().Format(time.RFC3339)
	if r.Status.Role == api.RoleFenced {
		return "all that was written since another replica took over from it, at " + instant + " or earlier"
	}
	return "all that was written after " + instant
}
