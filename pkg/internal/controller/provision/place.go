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
)

// pinnedNode returns the one node that a group can go to, or "" if it is free to go anywhere.
func (j *job) pinnedNode(ctx context.Context, group []*request, pod *corev1.Pod) string {
	for _, r := range group {
		// A copy that has begun is not begun again elsewhere, unless its node is gone.
		object := j.objectOf(ctx, r)
		isCopying := object != nil && !lifecycle.IsLeaving(object) && object.Status.Phase != api.PhaseRefused
		if isCopying && sourceOf(r.claim) != nil && j.GoneSince(ctx, kube.NodeIDOf(object)).IsZero() {
			return j.NodeNameOf(ctx, kube.NodeIDOf(object))
		}
		if from, _ := j.findSource(ctx, r); from.nodeID != "" && !j.canSend(ctx, from, r, pod) {
			return j.NodeNameOf(ctx, from.nodeID)
		}
	}
	if pod != nil {
		return pod.Spec.NodeName
	}
	return ""
}

// canSend reports whether a source can reach the node that is selected for a claim, or any node if none is.
func (j *job) canSend(ctx context.Context, from source, r *request, pod *corev1.Pod) bool {
	to, name := from.nodeID, kube.SelectedNode(r.claim)
	if pod != nil && pod.Spec.NodeName != "" {
		name = pod.Spec.NodeName
	}
	if site, err := j.SiteNamed(ctx, name); err == nil {
		to = site.ID()
	}
	return j.CanTransfer(ctx, from.nodeID, to)
}

// selectNode writes the claim's node, or with "" hands it back to the scheduler. Being a write of the very
// claim that was read, it cannot hit a namesake.
func (j *job) selectNode(ctx context.Context, claim *corev1.PersistentVolumeClaim, nodeName, why string) error {
	writer := j.Logging("Selected a node", why, "node", nodeName)
	if nodeName == "" {
		writer = j.Logging("Gave up the selected node", why, "node", kube.SelectedNode(claim))
	}
	return kube.Change(ctx, writer, claim, func() {
		delete(claim.Annotations, volumehelpers.AnnSelectedNode)
		if nodeName != "" {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnSelectedNode, nodeName)
		}
	})
}

// place finds a node for an Immediate claim, and tells any claim if it fits nowhere.
func (j *job) place(ctx context.Context, r *request, pod *corev1.Pod) (time.Duration, error) {
	if r.class.WaitsForPod() {
		if j.AnySite(ctx, func(site placement.Site) bool { return isOpen(site.Node, nil) && fits(site, r) }) {
			return 0, nil
		}
		j.Events.Warn(r.claim, reasonFailed, "%s", explainNoRoom(slices.Collect(j.Sites(ctx)), r))
		return cluster.RemindInterval, nil
	}
	// One at a time, so that each choice counts the ones before it.
	j.choosing.Lock()
	defer j.choosing.Unlock()
	sites, beside := slices.Collect(j.Sites(ctx)), j.siblingNodes(ctx, r, pod)
	best, most := placement.Site{}, int64(0)
	for _, site := range sites {
		if !isOpen(site.Node, pod) || !fits(site, r) {
			continue
		}
		room, _ := volume.Capacity(r.class.On(site, r.spec))
		room -= j.chosen.unreported(site)
		// Beside its source, a copy needs no network, and may share blocks.
		if site.ID() == r.sourceNodeID {
			room = volume.MaxSize - 1
		}
		if slices.Contains(beside, site.ID()) {
			room = volume.MaxSize
		}
		if best.Node == nil || room > most {
			best, most = site, room
		}
	}
	if best.Node == nil {
		j.Events.Warn(r.claim, reasonFailed, "%s", explainNoRoom(sites, r))
		return cluster.RemindInterval, nil
	}
	err := j.selectNode(ctx, r.claim, best.Node.Name, "it holds the claim's siblings or source, or else has the most room")
	if err == nil {
		j.chosen.add(best, r.spec.Size)
	}
	return 0, err
}

// isOpen reports whether a node takes new pods: the given one, if there is one.
func isOpen(node *corev1.Node, pod *corev1.Pod) bool {
	return kube.IsReady(node) && !node.Spec.Unschedulable && (pod == nil || placement.Bars(node, pod) == "")
}

// siblingNodes returns the ids of the nodes that the pod's other claims have gone to.
func (j *job) siblingNodes(ctx context.Context, r *request, pod *corev1.Pod) (ids []string) {
	if pod == nil {
		return nil
	}
	for _, name := range kube.ClaimsOf(pod) {
		claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, j.Server, r.claim.Namespace, name)
		if claim == nil {
			continue
		}
		if pv := cluster.Peek[corev1.PersistentVolume](ctx, j.View, claim.Spec.VolumeName); pv != nil {
			ids = append(ids, kube.NodeIDOf(pv))
		} else if site, err := j.SiteNamed(ctx, kube.SelectedNode(claim)); err == nil {
			ids = append(ids, site.ID())
		}
	}
	return ids
}

// fits reports whether a site, by its last report, has room for all the requests together.
func fits(site placement.Site, group ...*request) bool {
	var booking placement.Booking
	for _, r := range group {
		if !booking.Take(r.class.On(site, r.spec)) {
			return false
		}
	}
	return true
}
