package rollback

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/cutover"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// evict puts what holds an eviction up in the status.
func (r reconciler) evict(ctx context.Context, request *api.LocalPathRollback, pods []corev1.Pod, next *api.RollbackStatus) error {
	err := cutover.StopPods(ctx, r, cutover.Evict, "rollback "+request.Name, pods...)
	blocked, isBlocked := errors.AsType[cutover.Blocked](err)
	if !isBlocked {
		return err
	}

	next.Message = "waiting, since " + blocked.Why
	if blocked.ByBudget {
		return r.checkNoSiblingWaits(ctx, request, blocked.Pod)
	}
	return nil
}

// checkNoSiblingWaits ends a wait that could last for ever: the budget waits for a pod that waits for the rollback.
func (r reconciler) checkNoSiblingWaits(ctx context.Context, request *api.LocalPathRollback, blocked *corev1.Pod) error {
	for _, member := range request.Spec.Members {
		users, err := kube.PodsUsing(ctx, r.Server, request.Spec.Namespace, member.Claim.Name)
		if err != nil {
			return err
		}
		if sibling := waitingSibling(blocked, users); sibling != "" {
			return kube.Refuse("the disruption budget of pod %s does not let it go while pod %s waits for the rollback: "+
				"stop all pods that use the claim, and ask again", blocked.Name, sibling)
		}
	}
	return nil
}

// waitingSibling returns the name of a Pending pod of the same owner, or "".
func waitingSibling(pod *corev1.Pod, users []corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	for i := range users {
		other := &users[i]
		otherOwner := metav1.GetControllerOf(other)
		sameOwner := owner != nil && otherOwner != nil && owner.UID == otherOwner.UID
		if sameOwner && other.UID != pod.UID && other.Status.Phase == corev1.PodPending {
			return other.Name
		}
	}
	return ""
}
