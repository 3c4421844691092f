package provision

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// pinnedNode returns the one node that a group can go to, or "" if it is free to go anywhere.
func (r *reconciler) pinnedNode(ctx context.Context, group []*request, pod *corev1.Pod) string {
	for _, req := range group {
		// A copy that has begun is not begun again elsewhere, unless its node is gone.
		object := r.objectOf(ctx, req)
		isCopying := object != nil && !lifecycle.IsLeaving(object) && object.Status.Phase != api.PhaseRefused
		if isCopying && sourceOf(req.claim) != nil && r.GoneSince(ctx, kube.NodeIDOf(object)).IsZero() {
			return r.NodeNameOf(ctx, kube.NodeIDOf(object))
		}
		if from, _ := r.findSource(ctx, req); from.nodeID != "" && !r.canSend(ctx, from, req, pod) {
			return r.NodeNameOf(ctx, from.nodeID)
		}
	}
	if pod != nil {
		return pod.Spec.NodeName
	}
	return ""
}

// canSend reports whether a source can reach the node that is selected for a claim, or any node if none is.
func (r *reconciler) canSend(ctx context.Context, from source, req *request, pod *corev1.Pod) bool {
	to, name := from.nodeID, kube.SelectedNode(req.claim)
	if pod != nil && pod.Spec.NodeName != "" {
		name = pod.Spec.NodeName
	}
	if host, err := r.HostNamed(ctx, name); err == nil {
		to = host.ID()
	}
	return r.CanTransfer(ctx, from.nodeID, to)
}

// selectNode writes the claim's node, or with "" hands it back to the scheduler. Being a write of the very
// claim that was read, it cannot hit a namesake.
func (r *reconciler) selectNode(ctx context.Context, claim *corev1.PersistentVolumeClaim, nodeName, why string) error {
	writer := r.Logging("Selected a node", why, "node", nodeName)
	if nodeName == "" {
		writer = r.Logging("Gave up the selected node", why, "node", kube.SelectedNode(claim))
	}
	return kube.Change(ctx, writer, claim, func() {
		delete(claim.Annotations, volumehelpers.AnnSelectedNode)
		if nodeName != "" {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnSelectedNode, nodeName)
		}
	})
}

// place finds a node for an Immediate claim, and tells any claim if it fits nowhere.
func (r *reconciler) place(ctx context.Context, req *request, pod *corev1.Pod) (time.Duration, error) {
	if req.class.WaitsForPod() {
		if r.AnyHost(ctx, func(host topology.Host) bool { return isOpen(host.Node, nil) && fits(host, req) }) {
			return 0, nil
		}
		r.Events.Warn(req.claim, reasonFailed, "%s", explainNoRoom(slices.Collect(r.Hosts(ctx)), req))
		return cluster.RemindInterval, nil
	}
	// One at a time, so that each choice counts the ones before it.
	r.choosing.Lock()
	defer r.choosing.Unlock()
	hosts, beside := slices.Collect(r.Hosts(ctx)), r.siblingNodes(ctx, req, pod)
	best, most := topology.Host{}, int64(0)
	for _, host := range hosts {
		if !isOpen(host.Node, pod) || !fits(host, req) {
			continue
		}
		room, _ := volume.Capacity(req.class.On(host, req.spec))
		room -= r.chosen.unreported(host)
		// Beside its source, a copy needs no network, and may share blocks.
		if host.ID() == req.sourceNodeID {
			room = volume.MaxSize - 1
		}
		if slices.Contains(beside, host.ID()) {
			room = volume.MaxSize
		}
		if best.Node == nil || room > most {
			best, most = host, room
		}
	}
	if best.Node == nil {
		r.Events.Warn(req.claim, reasonFailed, "%s", explainNoRoom(hosts, req))
		return cluster.RemindInterval, nil
	}
	err := r.selectNode(ctx, req.claim, best.Node.Name, "it holds the claim's siblings or source, or else has the most room")
	if err == nil {
		r.chosen.add(best, req.spec.Size)
	}
	return 0, err
}

// isOpen reports whether a node takes new pods: the given one, if there is one.
func isOpen(node *corev1.Node, pod *corev1.Pod) bool {
	return kube.IsReady(node) && !node.Spec.Unschedulable && (pod == nil || placement.Bars(node, pod) == "")
}

// siblingNodes returns the ids of the nodes that the pod's other claims have gone to.
func (r *reconciler) siblingNodes(ctx context.Context, req *request, pod *corev1.Pod) (ids []string) {
	if pod == nil {
		return nil
	}
	for _, name := range kube.ClaimsOf(pod) {
		claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r.Server, req.claim.Namespace, name)
		if claim == nil {
			continue
		}
		if pv := cluster.Peek[corev1.PersistentVolume](ctx, r.View, claim.Spec.VolumeName); pv != nil {
			ids = append(ids, kube.NodeIDOf(pv))
		} else if host, err := r.HostNamed(ctx, kube.SelectedNode(claim)); err == nil {
			ids = append(ids, host.ID())
		}
	}
	return ids
}

// fits reports whether a host, by its last report, has room for all the requests together.
func fits(host topology.Host, group ...*request) bool {
	var booking placement.Booking
	for _, req := range group {
		if !booking.Take(req.class.On(host, req.spec)) {
			return false
		}
	}
	return true
}
