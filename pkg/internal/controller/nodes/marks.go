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
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	// guardedAnnotation lists the autoscalers' annotations that we set, so that we never remove an admin's own.
	guardedAnnotation = "localpath.io/scale-down-guard"
	// karpenterLabel is on each Node that Karpenter has launched.
	karpenterLabel = "karpenter.sh/nodepool"
)

var scaleDownAnnotations = []string{
	"cluster-autoscaler.kubernetes.io/scale-down-disabled",
	"karpenter.sh/do-not-disrupt",
}

func (r *reconciler) addMarks(mgr manager.Manager) error {
	namesOfNode := kube.Names(func(_ context.Context, node *api.LocalPathNode) []string {
		return cluster.NodeNamesOf(node)
	})
	nameOfVolume := kube.Names(func(ctx context.Context, v *api.LocalPathVolume) []string {
		return []string{r.NodeNameOf(ctx, kube.NodeIDOf(v))}
	})
	dataSpec := func(v *api.LocalPathVolume) api.DataSpec { return v.Spec.DataSpec }
	annotations := (*corev1.PersistentVolume).GetAnnotations

	return kube.NewController(mgr, "node-marks", 2).
		Watches(&corev1.Node{}, kube.Name(client.Object.GetName), cluster.NodeChanges()).
		Watches(&api.LocalPathNode{}, namesOfNode, cluster.Changes(cluster.NodeNamesOf)).
		Watches(&api.LocalPathVolume{}, nameOfVolume, cluster.Changes(dataSpec)).
		Watches(&corev1.PersistentVolume{}, kube.Names(r.nodeNamesOfPV), cluster.Changes(annotations)).
		Complete(kube.Step(r.mark))
}

// nodeNamesOfPV goes by the volume's object, since a static PV may not name its node.
func (r *reconciler) nodeNamesOfPV(ctx context.Context, pv *corev1.PersistentVolume) []string {
	var names []string
	for _, v := range r.Volumes(ctx, kube.HandleOf(pv)) {
		names = append(names, r.NodeNameOf(ctx, kube.NodeIDOf(&v)))
	}
	return names
}

func (r *reconciler) mark(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	kubeNode, err := kube.Find[corev1.Node](ctx, r, "", key.Name)
	if kubeNode == nil {
		return 0, err
	}

	id := kube.NodeIDOf(kubeNode)
	stale := hasStaleLabel(r.candidateOf(ctx, kubeNode), r.NodeNameOf(ctx, id))
	guarded := r.guardScaleDown && !stale && r.holdsData(ctx, id)
	wasGuarded := kubeNode.Annotations[guardedAnnotation] != ""

	err = kube.Change(ctx, r.markWriter(stale, guarded), kubeNode, func() {
		// Kubelet refuses to register a driver whose label differs, and a stale one attracts pods.
		if stale {
			delete(kubeNode.Labels, api.NodeIDLabel)
		}
		setGuard(&kubeNode.ObjectMeta, guarded)
	})
	if err != nil {
		return 0, err
	}

	pool := kubeNode.Labels[karpenterLabel]
	if guarded && !wasGuarded && pool != "" {
		r.Events.Warn(kubeNode, "NodeMayExpire", "This node now holds volumes. When it expires, its drain waits for them to be moved, "+
			"but no longer than a terminationGracePeriod. See that NodePool %s sets none, or sets expireAfter: Never", pool)
	}
	return 0, nil
}

func (r *reconciler) markWriter(stale, guarded bool) client.Client {
	switch {
	case stale:
		return r.Logging("Took the topology label off a Node", "the Node does not serve that id")
	case guarded:
		return r.Logging("Told autoscalers to keep a Node", "it holds data that would not be made anew")
	}
	return r.Logging("Let autoscalers remove a Node", "it holds no data that is to be guarded")
}

func (r *reconciler) holdsData(ctx context.Context, id string) bool {
	if id == "" {
		return false
	}

	// Asking the last witness first saves a walk over all of the node's volumes at each change of one.
	stored, _ := r.witnesses.Load(id)
	name, _ := stored.(string)
	witness := cluster.Peek[api.LocalPathVolume](ctx, r.View, name)
	if witness != nil && kube.NodeIDOf(witness) == id && isKept(witness, r.PVs(ctx, witness.Spec.Handle)) {
		return true
	}

	for _, v := range r.VolumesOn(ctx, id) {
		if isKept(&v, r.PVs(ctx, v.Spec.Handle)) {
			r.witnesses.Store(id, v.Name)
			return true
		}
	}
	r.witnesses.Delete(id)
	return false
}

// isKept reports whether a volume holds data that one of its PVs would not have made anew elsewhere.
func isKept(v *api.LocalPathVolume, pvs []corev1.PersistentVolume) bool {
	if !lifecycle.IsCommitted(v) || v.Spec.Order != nil {
		return false
	}

	return slices.ContainsFunc(pvs, func(pv corev1.PersistentVolume) bool {
		// Annotations that cannot be read give the default, which is to keep. A restore would lose the latest writes.
		policy, _ := volume.PolicyOf(pv.Annotations)
		return policy.NodeLoss != volume.NodeLossRecreate
	})
}

func setGuard(node *metav1.ObjectMeta, guarded bool) {
	ours := strings.FieldsFunc(node.Annotations[guardedAnnotation], func(r rune) bool { return r == ',' })
	delete(node.Annotations, guardedAnnotation)

	for _, key := range scaleDownAnnotations {
		value, present := node.Annotations[key]
		switch {
		case guarded && !present:
			metav1.SetMetaDataAnnotation(node, key, "true")
			ours = append(ours, key)
		case !guarded && value == "true" && slices.Contains(ours, key):
			delete(node.Annotations, key)
		}
	}

	if guarded && len(ours) > 0 {
		slices.Sort(ours)
		node.Annotations[guardedAnnotation] = strings.Join(slices.Compact(ours), ",")
	}
}
