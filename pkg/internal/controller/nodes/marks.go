package nodes

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
	"github.com/localpath-csi/localpath/pkg/internal/volume"
)

// guardedAnnotation lists the autoscalers' annotations that we set, so that we never remove an admin's own.
const guardedAnnotation = "localpath.io/scale-down-guard"

const byGuardedID = "guardedID"

var scaleDownAnnotations = []string{"cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"}

func (j *job) watchNodes(ctx context.Context, mgr manager.Manager) error {
	if err := kube.Index(ctx, mgr, byGuardedID, func(pv *corev1.PersistentVolume) []string { return []string{guardedID(pv)} }); err != nil {
		return err
	}
	nodeOf := kube.Names(func(ctx context.Context, pv *corev1.PersistentVolume) []string {
		return []string{j.NodeNameOf(ctx, topology.IDOf(pv))}
	})
	return kube.NewController(mgr, "node-marks", 2).
		Watches(&corev1.Node{}, kube.Name(func(node *corev1.Node) string { return node.Name }), cluster.NodeChanges()).
		Watches(&api.LocalPathNode{}, kube.Names(func(_ context.Context, disks *api.LocalPathNode) []string { return cluster.NodeNamesOf(disks) }),
			cluster.Changes(cluster.NodeNamesOf)).
		Watches(&corev1.PersistentVolume{}, nodeOf, cluster.Changes(guardedID)).
		Complete(kube.Step(j.mark))
}

func (j *job) mark(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	node, err := kube.Find[corev1.Node](ctx, j, "", key.Name)
	if node == nil {
		return 0, err
	}
	return 0, kube.Change(ctx, j, node, func() {
		// Kubelet refuses to register a driver whose label differs, and a stale one attracts pods.
		if j.isStale(ctx, node) {
			delete(node.Labels, api.NodeIDLabel)
		}
		setGuard(node, j.guardScaleDown && j.holdsData(ctx, cluster.NodeIDOf(node)))
	})
}

func (j *job) isStale(ctx context.Context, node *corev1.Node) bool {
	label := cluster.NodeIDOf(node)
	asked, holder := j.idOf(ctx, node.Name), j.NodeNameOf(ctx, label)
	return (asked != "" && asked != label) || (holder != "" && holder != node.Name)
}

func (j *job) holdsData(ctx context.Context, id string) bool {
	var pvs corev1.PersistentVolumeList
	// In doubt the node is kept.
	return id != "" && (j.List(ctx, &pvs, client.MatchingFields{byGuardedID: id}, client.Limit(1)) != nil || len(pvs.Items) > 0)
}

// guardedID returns the id of the node that must be kept for a PV's sake, or "".
func guardedID(pv *corev1.PersistentVolume) string {
	if policy, _ := volume.PolicyOf(pv.Annotations); kube.HandleOf(pv) == "" || kube.IsReclaimed(pv) || policy.NodeLoss != volume.NodeLossKeep {
		return ""
	}
	return topology.IDOf(pv)
}

func setGuard(node *corev1.Node, guarded bool) {
	ours := strings.FieldsFunc(node.Annotations[guardedAnnotation], func(r rune) bool { return r == ',' })
	for _, key := range scaleDownAnnotations {
		value, present := node.Annotations[key]
		switch {
		case guarded && !present:
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, "true")
			ours = append(ours, key)
		case !guarded && value == "true" && slices.Contains(ours, key):
			delete(node.Annotations, key)
		}
	}
	slices.Sort(ours)
	if delete(node.Annotations, guardedAnnotation); guarded && len(ours) > 0 {
		node.Annotations[guardedAnnotation] = strings.Join(slices.Compact(ours), ",")
	}
}
