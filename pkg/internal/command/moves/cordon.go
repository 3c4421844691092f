package moves

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// cordonAnnotation is on a Node that an evacuation has cordoned, and may therefore uncordon.
const cordonAnnotation = "localpath.io/cordoned"

// cordon is what makes an operator such as CloudNativePG hand its primary's role over, and so let that pod go.
func (e evacuation) cordon(ctx context.Context) error {
	return e.changeCordon(ctx, func(node *corev1.Node) string {
		if node.Spec.Unschedulable {
			return ""
		}
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonAnnotation, "true")
		return "Node %s is cordoned."
	})
}

// uncordon leaves somebody else's cordon alone.
func (e evacuation) uncordon(ctx context.Context) error {
	return e.changeCordon(ctx, func(node *corev1.Node) string {
		if !metav1.HasAnnotation(node.ObjectMeta, cordonAnnotation) {
			return ""
		}
		node.Spec.Unschedulable = false
		delete(node.Annotations, cordonAnnotation)
		return "Node %s is uncordoned."
	})
}

// changeCordon does nothing for the evacuation of one pool. The change returns what to say of the node, or "".
func (e evacuation) changeCordon(ctx context.Context, change func(*corev1.Node) string) error {
	if e.Pool != "" {
		return nil
	}
	return e.Until(ctx, func() error {
		node, err := kube.Find[corev1.Node](ctx, e, "", e.Node)
		if node == nil {
			return err
		}
		var news string
		err = kube.Change(ctx, e, node, func() { news = change(node) })
		if err == nil && news != "" {
			e.Say(news, e.Node)
		}
		return err
	})
}
