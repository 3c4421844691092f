package drains

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/drain"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// subject is the pod of an eviction.
type subject struct {
	client.ObjectKey
	eviction

	// isByUID means that the eviction cannot hit a namesake.
	isByUID bool
	nodeID  string
	// switchover is the move that the pod would make to its standby.
	switchover api.MoveSpec
}

func (r *reconciler) isGuard(key client.ObjectKey) bool {
	return key.Namespace == r.Namespace && strings.HasPrefix(key.Name, guardPrefix)
}

// mayConcern reads only the cache. A dry run cordons nothing, so it cannot be told apart in this way.
func (r *reconciler) mayConcern(ctx context.Context, s *subject) (bool, error) {
	if s.isDryRun || s.Namespace == r.Namespace {
		return true, nil
	}
	var cordoned corev1.NodeList
	if err := r.List(ctx, &cordoned, client.MatchingFields{byCordon: "true"}, client.UnsafeDisableDeepCopy); err != nil {
		return false, err
	}
	for i := range cordoned.Items {
		id := kube.NodeIDOf(&cordoned.Items[i])
		if id == "" {
			continue
		}
		// A PV is absent for a moment in each move, and its volume's object is then still on the old node.
		isOfNamespace := func(object api.LocalPathVolume) bool { return object.Spec.Claim.Namespace == s.Namespace }
		var pvs corev1.PersistentVolumeList
		err := r.List(ctx, &pvs, client.MatchingFields{byNamespace: s.Namespace + "/" + id}, client.Limit(1), client.UnsafeDisableDeepCopy)
		if len(pvs.Items) > 0 || err != nil || slices.ContainsFunc(r.VolumesOn(ctx, id), isOfNamespace) {
			return true, err
		}
	}
	return false, nil
}

func (r *reconciler) lookAt(ctx context.Context, s *subject) error {
	if mayConcern, err := r.mayConcern(ctx, s); !mayConcern || err != nil {
		return err
	}
	pod, err := kube.Find[corev1.Pod](ctx, r.Server, s.Namespace, s.Name)
	if pod == nil || kube.HasPodEnded(pod) {
		return err
	}

	node, role := cluster.Peek[corev1.Node](ctx, r.View, pod.Spec.NodeName), unconcerned
	if node != nil && (drain.IsCordoned(node) || s.isDryRun) {
		role, err = r.roleOf(ctx, pod, node, s)
	} else if node = r.nodeLeftBy(ctx, pod); node != nil && !s.isByUID {
		role = isSuccessor
	}
	if role == unconcerned || err != nil {
		return err
	}

	s.nodeID = kube.NodeIDOf(node)
	s.pod, s.role, s.isEnding = s.String(), role, pod.DeletionTimestamp != nil
	s.node, s.fate, s.holdsData = node.Name, r.fateOf(ctx, node), r.holdsData(ctx, s.nodeID)
	return nil
}

func (r *reconciler) roleOf(ctx context.Context, pod *corev1.Pod, node *corev1.Node, s *subject) (role, error) {
	switch {
	case r.isGuard(s.ObjectKey):
		return isGuard, nil
	case pod.Namespace == r.Namespace && pod.Labels[inventory.ComponentLabel] == "controller":
		var all corev1.PodList
		err := r.Server.List(ctx, &all, client.InNamespace(r.Namespace), client.MatchingLabels{inventory.ComponentLabel: "controller"})
		if slices.ContainsFunc(all.Items, func(other corev1.Pod) bool { return other.Spec.NodeName != node.Name && kube.IsPodReady(&other) }) {
			return unconcerned, err
		}
		return isController, err
	}

	found := unconcerned
	for _, object := range r.volumesOf(ctx, pod) {
		if kube.NodeIDOf(object) != kube.NodeIDOf(node) {
			continue
		}
		if r.mustLeave(ctx, object) {
			found = usesData
		}
		if standby := r.standbyOf(ctx, object); standby != nil && !s.hasStandby {
			s.switchover = api.MoveSpec{
				Claims: []api.ObjectReference{object.Spec.Claim}, Node: standby.Spec.NodeName,
				LeaveSnapshots: true, WaitForReplicas: true, ForDrain: true, MoveOptions: api.MoveOptions{EvictUnowned: true},
			}
			s.hasStandby, s.whyNoSwitch = true, r.whyNoSwitch(ctx, s.switchover, node, standby)
			found = usesData
		}
	}
	return found, nil
}

func (r *reconciler) volumesOf(ctx context.Context, pod *corev1.Pod) (found []*api.LocalPathVolume) {
	for _, name := range kube.ClaimsOf(pod) {
		claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, pod.Namespace, name)
		if claim == nil {
			continue
		}
		for _, object := range r.VolumesOfClaim(ctx, claim.UID) {
			found = append(found, &object)
		}
	}
	return found
}

// nodeLeftBy returns the cordoned node that a pod's data is leaving or has just left, or nil.
func (r *reconciler) nodeLeftBy(ctx context.Context, pod *corev1.Pod) *corev1.Node {
	for _, object := range r.volumesOf(ctx, pod) {
		for _, pv := range r.PVs(ctx, object.Spec.Handle) {
			id := pv.Annotations[replicas.MovedFromAnnotation]
			node := r.nodeOf(ctx, id)
			evacuation := cluster.Peek[api.LocalPathEvacuation](ctx, r.View, drain.EvacuationName(id))
			isEmptying := evacuation != nil && (!evacuation.Status.Phase.HasEnded() || time.Since(evacuation.Status.Since.Time) < justNow)
			if drain.IsCordoned(node) && (isEmptying || time.Since(pod.CreationTimestamp.Time) < justNow) {
				return node
			}
		}
	}
	return nil
}

func (r *reconciler) standbyOf(ctx context.Context, object *api.LocalPathVolume) *api.LocalPathReplica {
	f := replicas.Facts{Replicas: r.Replicas(ctx, object.Spec.Handle, false), Node: func(id string) replicas.NodeState { return r.NodeState(ctx, id) }}
	return f.Standby()
}

// whyNoSwitch keeps a reboot from waiting for a standby that cannot serve.
func (r *reconciler) whyNoSwitch(ctx context.Context, spec api.MoveSpec, node *corev1.Node, standby *api.LocalPathReplica) string {
	move := cluster.Peek[api.LocalPathMove](ctx, r.View, moving.NameFor(spec))
	there := r.nodeOf(ctx, kube.NodeIDOf(standby))
	switch {
	case !kube.IsReady(node):
		return "node " + node.Name + " is NotReady: see localpath failover"
	case there == nil || !kube.IsReady(there) || drain.IsCordoned(there):
		return "node " + standby.Spec.NodeName + " is cordoned or NotReady"
	case move != nil && move.Status.Ended != nil && move.Status.Phase != api.MoveDone && time.Since(move.Status.Ended.Time) < justNow:
		return move.Status.Message
	}
	return ""
}
