package replica

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/cutover"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// A scheduler whose cache is behind, as after a restart of the API server, goes by the PV from before a move.
// It then gives a new pod the node that the data has left, where the pod would wait for ever.

const (
	// schedulerLag is the longest that a cache is taken to be behind. A later pod has been put there on purpose.
	schedulerLag = 10 * time.Minute
	// misledInterval keeps the evictions slow for as long as the scheduler is behind.
	misledInterval = 2 * time.Second
)

func (r *reconciler) addMisled(mgr manager.Manager) error {
	ifPlaced := func(_ context.Context, pod *corev1.Pod) []client.ObjectKey {
		if pod.Spec.NodeName == "" {
			return nil
		}
		return []client.ObjectKey{client.ObjectKeyFromObject(pod)}
	}
	return kube.NewController(mgr, "misled-pods", 1).Watches(&corev1.Pod{}, kube.Keys(ifPlaced)).Complete(kube.Step(r.evictIfMisled))
}

// evictIfMisled sees only Pending pods, since the cache holds no others.
func (r *reconciler) evictIfMisled(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	pod, err := kube.Find[corev1.Pod](ctx, r, key.Namespace, key.Name)
	if pod == nil || pod.DeletionTimestamp != nil || metav1.GetControllerOf(pod) == nil {
		return 0, err
	}
	node := cluster.Peek[corev1.Node](ctx, r.View, pod.Spec.NodeName)
	if node == nil {
		return 0, nil
	}

	for _, name := range kube.ClaimsOf(pod) {
		claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, pod.Namespace, name)
		if claim == nil || claim.Spec.VolumeName == "" {
			continue
		}
		pv := cluster.Peek[corev1.PersistentVolume](ctx, r.View, claim.Spec.VolumeName)
		object := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(kube.HandleOf(pv)))
		// Until a cutover has ended, it is not settled where the data is.
		if pv == nil || (object != nil && object.Spec.Cutover) {
			return misledInterval, nil
		}
		if hasJustLeft(pv, kube.NodeIDOf(node), pod) {
			return r.evictMisled(ctx, pod, claim)
		}
	}
	return 0, nil
}

func hasJustLeft(pv *corev1.PersistentVolume, nodeID string, pod *corev1.Pod) bool {
	hasLeft := nodeID != "" && pv.Annotations[replicas.MovedFromAnnotation] == nodeID && topology.IDOf(pv) != nodeID
	return hasLeft && pod.CreationTimestamp.Sub(pv.CreationTimestamp.Time) < schedulerLag
}

func (r *reconciler) evictMisled(ctx context.Context, pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) (time.Duration, error) {
	if wait := misledInterval - time.Since(pod.CreationTimestamp.Time); wait > 0 {
		return wait, nil
	}
	r.Events.Warn(claim, "PodOnOldNode", "Pod %s was scheduled to node %s, which the volume has just left, so it is deleted", pod.Name, pod.Spec.NodeName)
	return 0, cutover.StopPods(ctx, r, cutover.Force, "the volume has just left its node", *pod)
}
