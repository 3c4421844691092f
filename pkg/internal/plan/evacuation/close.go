package evacuation

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// cordonAnnotation is on a Node that an evacuation has cordoned, and may therefore uncordon.
const cordonAnnotation = "localpath.io/cordoned"

// Close tells the node to keep new volumes out.
func (e Evacuation) Close(ctx context.Context) error {
	if e.Spec.ForDrain {
		return nil
	}
	spec := &e.Disks.Spec
	return kube.Change(ctx, e, e.Disks, func() {
		if e.Spec.Pool == "" {
			spec.Closed = true
		} else if !slices.Contains(spec.ClosedPools, e.Spec.Pool) {
			spec.ClosedPools = append(spec.ClosedPools, e.Spec.Pool)
		}
	})
}

// TakesVolumes reports whether the node itself still says that it takes new volumes there.
func (e Evacuation) TakesVolumes() bool {
	return slices.ContainsFunc(e.Disks.Status.Pools, func(pool api.Pool) bool { return pool.Schedulable && e.Covers(pool.Name) })
}

// Reopen takes back Close and Cordon.
func (e Evacuation) Reopen(ctx context.Context) error {
	spec := &e.Disks.Spec
	err := kube.Change(ctx, e, e.Disks, func() {
		spec.Closed = false
		spec.ClosedPools = slices.DeleteFunc(spec.ClosedPools, e.Covers)
	})
	if err != nil {
		return err
	}
	return e.Uncordon(ctx)
}

// Cordon is what makes an operator such as CloudNativePG hand its primary's role over, and so let that pod go.
func (e Evacuation) Cordon(ctx context.Context) error {
	return e.changeCordon(ctx, func(node *corev1.Node) {
		if !node.Spec.Unschedulable {
			node.Spec.Unschedulable = true
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonAnnotation, "true")
		}
	})
}

// Uncordon leaves somebody else's cordon alone.
func (e Evacuation) Uncordon(ctx context.Context) error {
	return e.changeCordon(ctx, func(node *corev1.Node) {
		if metav1.HasAnnotation(node.ObjectMeta, cordonAnnotation) {
			node.Spec.Unschedulable = false
			delete(node.Annotations, cordonAnnotation)
		}
	})
}

// changeCordon does nothing for the evacuation of one pool, or for that of a drain.
func (e Evacuation) changeCordon(ctx context.Context, change func(*corev1.Node)) error {
	if e.Spec.Pool != "" || e.Spec.ForDrain {
		return nil
	}
	node, err := kube.Find[corev1.Node](ctx, e, "", e.Node())
	if node == nil {
		return err
	}
	return kube.Change(ctx, e, node, func() { change(node) })
}
