package replicas

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// cutover takes the data from wherever it serves to the chosen replica. Taking a switch back is a cutover too.
type cutover struct {
	Facts
	choice
}

// next keeps to one order, so that a pod can only ever start on the target.
func (c cutover) next() Step {
	if c.Data.isDeleted() {
		return Step{}
	}
	if c.target == nil {
		return first(c.fenceOthers, c.routeToPV, c.releaseIfMarked)
	}
	return first(c.mark, c.connect, c.fenceOthers, c.repoint, c.stopWriters, c.fenceSource, c.promote, c.route, c.release)
}

func (c cutover) place() Place { return PlaceOf(c.target) }

// isPromoted is true from when the order is given.
func (c cutover) isPromoted() bool { return c.target.Spec.Epoch == c.epoch }

// astray returns a PV that is yet to be written for the target, or nil.
func (c cutover) astray() *PV {
	for i, pv := range c.PVs {
		isRight := pv.Epoch == c.epoch || (c.isPromoted() && pv.Epoch < c.epoch)
		if !pv.LeadsTo(c.place()) || !isRight {
			return &c.PVs[i]
		}
	}
	return nil
}

// hasRivalInUse is true if a node has come back with an older replica, and a pod has that mounted.
func (c cutover) hasRivalInUse() bool {
	return slices.ContainsFunc(c.Replicas, func(r *api.LocalPathReplica) bool {
		return r != c.target && c.nodeOf(r) == Ready && len(r.Answer().Users) > 0
	})
}

func (c cutover) mark() Step {
	if c.Data == nil || c.Data.Spec.Cutover {
		return Step{}
	}
	if c.isPromoted() && c.astray() == nil && c.Data.place() == c.place() && !c.hasRivalInUse() {
		return Step{}
	}
	return Step{Action: Mark, Reason: "the replica on node " + c.target.Spec.NodeName + " is to serve"}
}

// connect tells the serving replica and its follower of each other, and holds the first if it is handing over.
func (c cutover) connect() Step {
	server, follower := c.source, c.target
	if c.source == nil {
		server, follower = c.target, c.fed()
	}

	if c.source == nil && !c.isPromoted() {
		return change(c.target, "it is to take no more data", func(next *api.ReplicaSpec) { next.Peer = nil })
	}
	if follower == nil {
		return change(server, "it serves, and has no follower", func(next *api.ReplicaSpec) {
			next.Role, next.Held, next.Peer, next.Group = api.RoleServing, false, nil, ""
		})
	}

	return first(func() Step {
		return change(follower, "it follows the replica that serves", func(next *api.ReplicaSpec) { setPeer(next, server, follower) })
	}, func() Step {
		return change(server, "it feeds its follower, and is held if it hands over", func(next *api.ReplicaSpec) {
			setPeer(next, follower, follower)
			c.describeStandby(next, follower)
			next.Group, next.KeepFor = follower.Spec.Group, follower.Spec.KeepFor
			if c.isOfMove(follower) {
				next.KeepFor = keepForOf(c.Move)
			}
			if c.source == nil {
				next.Role = api.RoleServing
			}
			// No pod waits for a snapshot, so it stays usable up to its fence.
			next.Held = next.Role == api.RoleFenced || (c.source != nil && !next.Snapshot)
		})
	})
}

// fed returns the follower that the serving replica fills, or nil. A standby elsewhere waits while a move has one.
func (c cutover) fed() *api.LocalPathReplica {
	isDue := func(r *api.LocalPathReplica) bool { return r.Spec.Epoch == c.epoch && c.isWanted(r) }
	return cmp.Or(c.find(func(r *api.LocalPathReplica) bool { return isDue(r) && c.isOfMove(r) }), c.find(isDue))
}

// describeStandby tells a source how to feed its follower.
func (c cutover) describeStandby(source *api.ReplicaSpec, follower *api.LocalPathReplica) {
	peer := *source.Peer
	peer.Members, peer.Leases = follower.Spec.Members, follower.Spec.FailoverLag != nil
	if c.mayFence {
		// The others of its group may have been fenced already, and a last round must not wait for them.
		peer.Members = min(peer.Members, 1)
	}
	source.Peer = &peer
}

// setPeer leaves the address of a peer that stays the same.
func setPeer(spec *api.ReplicaSpec, peer, follower *api.LocalPathReplica) {
	if spec.Peer == nil || spec.Peer.NodeID != kube.NodeIDOf(peer) || spec.Peer.Follower != follower.Spec.ID {
		spec.Peer = &api.Peer{NodeID: kube.NodeIDOf(peer), Follower: follower.Spec.ID}
	}
}

// fenceOthers is for the replicas that do not hand over: a lost one, and one that has come back with a lower epoch.
func (c cutover) fenceOthers() Step {
	if c.isUnsure {
		return Step{}
	}
	if c.target != nil && c.source == nil && !c.isPromoted() && !isWhole(c.target) {
		return waitFor("the target's node to confirm that its replica is whole")
	}

	return c.each(func(r *api.LocalPathReplica) Step {
		switch {
		case r == c.target || r == c.source:
			return Step{}
		case !mayServe(r) && c.mayBeAheadOfTarget(r):
			return change(r, "it may be newer than the replica that is to serve", func(next *api.ReplicaSpec) { next.Diverged = !next.Snapshot })
		case !mayServe(r):
			return Step{}
		}
		// Of two replicas of format 2, the one that does not answer has been fenced by its move.
		if c.target != nil && c.isPromoted() && r.Spec.Epoch == c.epoch {
			return Step{}
		}
		return change(r, "another replica takes over without it", func(next *api.ReplicaSpec) {
			next.Diverged = next.Diverged || (next.Role == api.RoleServing && !next.Snapshot)
			next.LostLease = next.LostLease || (c.target != nil && isArmedBy(r, c.target) && c.target.Status.Lapse.Revoked)
			next.Role, next.Held, next.Peer, next.Group = api.RoleFenced, true, nil, c.groupOfSuperseded(r)
		})
	})
}

// mayBeAheadOfTarget reports whether a replica that does not serve may hold writes that a failover is about to lose.
func (c cutover) mayBeAheadOfTarget(r *api.LocalPathReplica) bool {
	if c.target == nil || c.isPromoted() || r.Status.Instant == nil {
		return false
	}
	if isAskedToServe(c.target) && r.Spec.Epoch >= c.target.Spec.Epoch {
		return true
	}

	// A standby gets no rounds during a move to a third node, so the copy that the move has left can be later than it is.
	hasHandedOver := func(other *api.LocalPathReplica) bool {
		isFenced := other.Spec.Role == api.RoleFenced && !other.Spec.Diverged
		return isFenced && other.Spec.Epoch == c.target.Spec.Epoch && areGrouped(other, c.target)
	}
	isFailover := c.source == nil && c.find(hasHandedOver) == nil
	return isFailover && c.target.Status.Instant.Before(r.Status.Instant)
}

// groupOfSuperseded ties a lost replica to the follower that takes over by itself, which is how that is known again.
func (c cutover) groupOfSuperseded(r *api.LocalPathReplica) string {
	if c.target == nil {
		return r.Spec.Group
	}
	// What an earlier failover has left must stay out of the group, or a switchover would pass for a failover and skip its last round.
	isLeftOver := c.isPromoted() || c.source != nil || r.Spec.Epoch < c.target.Spec.Epoch
	switch {
	case isLeftOver && r.Spec.Role == api.RoleFenced:
		return r.Spec.Group
	case isLeftOver || isAskedToServe(c.target):
		return ""
	}
	return c.target.Spec.Group
}

func (c cutover) repoint() Step {
	pv := c.astray()
	switch {
	case c.Data == nil:
		return Step{}
	case c.IsReplacing && c.Data.Spec.Cutover:
		return waitFor("the PV to be replaced")
	case pv == nil:
		return Step{}
	case c.source != nil && c.source.Answer().Role != api.RoleServing:
		return waitFor("the source to refuse new mounts")
	case c.isPromoted() && c.target.Status.Role == "" && !c.isLost(c.target):
		// The object may have been made from a report that is out of date.
		return waitFor("the target's node to say what it holds")
	}
	return Step{Action: Repoint, Reason: "the PV is to lead to the target", To: PV{Name: pv.Name, Place: c.place(), Epoch: c.epoch}}
}

// stopWriters is for a cutover that cannot be taken back. Before its commit, a move evicts the pods itself, within their budgets.
func (c cutover) stopWriters() Step {
	if c.source != nil && !c.mayFence {
		return waitFor("the move to be committed")
	}
	return stop("the pod has a replica mounted that is to be fenced", false, c.Pods, func(pod Pod) bool {
		isUser := func(r *api.LocalPathReplica) bool { return r != c.target && slices.Contains(r.Status.Users, pod.UID) }
		return !pod.IsEnding && c.find(isUser) != nil
	})
}

func stop(reason string, force bool, pods []Pod, matches func(Pod) bool) Step {
	var uids []types.UID
	for _, pod := range pods {
		if matches(pod) {
			uids = append(uids, pod.UID)
		}
	}
	if len(uids) == 0 {
		return Step{}
	}
	return Step{Action: StopPods, Reason: reason, Pods: uids, Force: force}
}

// fenceSource is given only after the last pass, so a source that is lost from then on has nothing that its follower lacks.
func (c cutover) fenceSource() Step {
	switch {
	case c.source == nil:
		return Step{}
	case c.source.Spec.Role == api.RoleFenced:
		return waitFor("the source to be fenced")
	case c.source.Answer().Instant == nil:
		return waitFor("the last pass")
	}
	return change(c.source, "its follower has all of it", func(next *api.ReplicaSpec) { next.Role, next.Held = api.RoleFenced, true })
}

// promote is the only place where a replica is ordered to serve.
func (c cutover) promote() Step {
	if c.isPromoted() {
		return Step{}
	}

	// A fence counts once its node has reported it, which the node does once it is durable.
	rival := c.find(func(r *api.LocalPathReplica) bool {
		isPredecessor := r.Spec.Role == api.RoleFenced && r.Spec.Epoch == c.target.Spec.Epoch && areGrouped(r, c.target)
		isUnfenced := mayServe(r) || (isPredecessor && r.Status.Role != api.RoleFenced)
		// An earlier promotion has gone on without a replica of a lower epoch already.
		return r != c.target && r.Spec.Epoch >= c.target.Spec.Epoch && isUnfenced && !c.isOutOfReach(r, wordOf(c.target, c.target.Spec.Request))
	})
	if rival != nil {
		return waitFor("node " + rival.Spec.NodeName + " to fence its replica")
	}

	step := change(c.target, "no other replica can be written to", func(next *api.ReplicaSpec) {
		next.Role, next.Epoch, next.Group, next.KeepFor = api.RoleServing, c.epoch, "", nil
		next.Diverged, next.RetiredAt, next.Discard, next.Request = false, nil, false, ""
		next.Members, next.FailoverLag, next.Revoke, next.LostLease = 0, nil, 0, false
	})
	isDiverged := func(r *api.LocalPathReplica) bool { return r.Spec.Diverged && r.Spec.Held }
	if isAskedToServe(c.target) || c.find(isDiverged) != nil {
		step.Notice = Notice{"FailedOver", fmt.Sprintf("The replica on node %s takes over. It lacks %s", c.target.Spec.NodeName, Lacks(c.target))}
	}
	return step
}

func (c cutover) route() Step {
	switch {
	case c.Data == nil || c.Data.place() == c.place():
		return Step{}
	case c.target.Status.Role != api.RoleServing && !c.isLost(c.target):
		return waitFor("the target to serve")
	}
	return Step{Action: Route, Reason: "the target serves, or is lost", To: PV{Place: c.place()}}
}

// routeToPV lets the PV's node say what it holds, and lets nodeLoss and release see that the data is lost.
func (c cutover) routeToPV() Step {
	if c.Data == nil || len(c.PVs) == 0 || c.PVs[0].LeadsTo(c.Data.place()) {
		return Step{}
	}
	return Step{Action: Route, Reason: "no replica can serve, and the PV leads there", To: c.PVs[0]}
}

// release stops the pods that can never start where they are. It waits for no kubelet where none can have the target mounted.
func (c cutover) release() Step {
	if c.Data == nil || !c.Data.Spec.Cutover {
		return Step{}
	}

	isStranded := func(pod Pod) bool {
		isFrozen := c.find(func(r *api.LocalPathReplica) bool {
			return r.Spec.LostLease && r.Spec.Held && kube.NodeIDOf(r) == pod.NodeID
		}) != nil
		isDead := pod.NodeID == "" || c.Node(pod.NodeID) != Ready || isFrozen
		return pod.NodeID != c.place().NodeID && (isDead || (pod.IsPending && (pod.IsOwned || pod.IsEnding)))
	}
	isAstray := func(pod Pod) bool { return pod.NodeID != c.place().NodeID && pod.IsOwned && !pod.IsEnding }
	const reason = "the pod is on a node where the data does not serve"
	if step := stop(reason, true, c.Pods, isStranded); step.isSet() {
		return step
	}
	if step := stop(reason, false, c.Pods, isAstray); step.isSet() {
		return step
	}

	// The object's last report may be that of a node that lacks the data, on which nodeLoss must not act.
	if c.nodeOf(c.target) == Ready && c.target.Status.Role == api.RoleServing && !c.Data.IsReadyIn(c.place()) {
		return waitFor("the target's node to report the data")
	}
	if c.hasRivalInUse() {
		return waitFor("the pods of an older replica to end")
	}
	return c.releaseIfMarked()
}
