package drains

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/drain"
)

const (
	controllerName = "localpath-controller"
	guardPrefix    = "localpath-holds-data-"
	// guardLabel has the id of the node that a guard and its budget are for.
	guardLabel = "localpath.io/guards"
)

// guardName is that of the pod and of its budget. A drain prints it.
func guardName(id string) string {
	return guardPrefix + strings.ToLower(strings.NewReplacer("_", "-", ".", "-").Replace(id))
}

// keepGuard goes by the budget's count of healthy pods, so that no cache need hold running pods.
func (r *reconciler) keepGuard(ctx context.Context, node *corev1.Node, fate drain.Fate) (again time.Duration, err error) {
	const unhealthyInterval = 10 * time.Second
	id := kube.NodeIDOf(node)
	budget, err := kube.Find[policyv1.PodDisruptionBudget](ctx, r, r.Namespace, guardName(id))
	if err != nil || (budget != nil && budget.Status.CurrentHealthy > 0) || node.Labels[corev1.LabelOSStable] == "windows" {
		return 0, err
	}

	// The controller's Deployment owns both, so an uninstall takes them along.
	owner, ownerErr := kube.Find[appsv1.Deployment](ctx, r.Server, r.Namespace, controllerName)
	pod, err := kube.Find[corev1.Pod](ctx, r.Server, r.Namespace, guardName(id))
	if err := errors.Join(ownerErr, err); err != nil || owner == nil || owner.DeletionTimestamp != nil {
		return unhealthyInterval, err
	}

	writer := r.Logging("Set a guard against a drain", "its node holds data, and is to go since "+fate.Why)
	if budget == nil {
		err = writer.Create(ctx, newBudget(owner, id))
	}
	switch {
	case pod == nil:
		err = cmp.Or(err, writer.Create(ctx, newGuard(owner, node)))
	case kube.HasPodEnded(pod):
		r.Events.Warn(node, "DrainNotGuarded", "A drain may not wait for this node's idle data, since pod %s/%s has ended: %s. "+
			"Run localpath evacuate before the node is deleted", pod.Namespace, pod.Name, pod.Status.Message)
		err = cmp.Or(err, kube.DeleteByUID(ctx, r, pod))
	case pod.Spec.NodeName != node.Name:
		err = cmp.Or(err, kube.DeleteByUID(ctx, r, pod))
	}
	return unhealthyInterval, err
}

// removeGuard deletes the budget last, since that is how the guard is known.
func (r *reconciler) removeGuard(ctx context.Context, id, reason string) error {
	budget, err := kube.Find[policyv1.PodDisruptionBudget](ctx, r, r.Namespace, guardName(id))
	if budget == nil {
		return err
	}
	pod, err := kube.Find[corev1.Pod](ctx, r.Server, r.Namespace, guardName(id))
	if pod != nil {
		err = kube.DeleteByUID(ctx, r, pod)
	}
	if err != nil {
		return err
	}
	return kube.DeleteByUID(ctx, r.Logging("Took a guard away", reason), budget)
}

// metaOfGuard names a controller, without which kubectl drain would ask for --force.
func metaOfGuard(owner *appsv1.Deployment, id string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: owner.Namespace, Name: guardName(id), Labels: map[string]string{guardLabel: id},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: owner.Name, UID: owner.UID, Controller: new(true)}},
	}
}

func newBudget(owner *appsv1.Deployment, id string) *policyv1.PodDisruptionBudget {
	meta := metaOfGuard(owner, id)
	return &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: meta.Labels},
	}}
}

// newGuard requests nothing, so that it fits on a node that is full.
func newGuard(owner *appsv1.Deployment, node *corev1.Node) *corev1.Pod {
	template := owner.Spec.Template.Spec
	controller := template.Containers[0]
	return &corev1.Pod{ObjectMeta: metaOfGuard(owner, kube.NodeIDOf(node)), Spec: corev1.PodSpec{
		NodeName: node.Name, ImagePullSecrets: template.ImagePullSecrets, SecurityContext: template.SecurityContext,
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), DNSPolicy: corev1.DNSDefault,
		TerminationGracePeriodSeconds: new(int64(1)), PriorityClassName: template.PriorityClassName,
		// Karpenter would not wait for a pod that tolerates its taint, whose effect is NoSchedule.
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}},
		Containers: []corev1.Container{{
			Name: "hold", Image: controller.Image, ImagePullPolicy: controller.ImagePullPolicy, Args: []string{"hold"},
			SecurityContext: controller.SecurityContext,
		}},
	}}
}

// isWebhookDeaf tries the guard's eviction, which the webhook would answer by name.
func (r *reconciler) isWebhookDeaf(ctx context.Context, id string) bool {
	guard, err := kube.Find[corev1.Pod](ctx, r.Server, r.Namespace, guardName(id))
	if guard == nil || err != nil {
		return false
	}
	err = kube.TryEviction(ctx, r, guard)
	return err == nil || (apierrors.IsTooManyRequests(err) && !strings.Contains(err.Error(), webhookName))
}
