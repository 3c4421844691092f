package move

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/cutover"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/drain"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
)

// checkMayEvict is the last look before a PV or a pod is touched. A refusal says what the move waits for.
func (r *reconciler) checkMayEvict(ctx context.Context, move *api.LocalPathMove) error {
	pods, err := r.planner().Recheck(ctx, move)
	if err != nil || len(pods) == 0 {
		return err
	}
	if move.Spec.ForDrain && !r.isDrainUnderWay(ctx, move, pods[0].Spec.NodeName) {
		return kube.Refuse("the drain of node %s has been given up, and the copy is kept for the next one", pods[0].Spec.NodeName)
	}
	if err := r.checkTurn(ctx, move); err != nil {
		return err
	}
	// A pod that does not serve takes no replica away.
	if move.Spec.WaitForReplicas && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return kube.IsPodReady(&pod) }) {
		for _, set := range move.Status.StatefulSets {
			if err := r.checkReplicas(ctx, set, pods); err != nil {
				return err
			}
		}
	}
	return r.checkBudgets(ctx, pods)
}

// isDrainUnderWay takes a cordon for a drain only in a switchover, which does not outlast the cordon that it began under.
func (r *reconciler) isDrainUnderWay(ctx context.Context, move *api.LocalPathMove, nodeName string) bool {
	disks := cluster.Peek[api.LocalPathNode](ctx, r.View, move.Status.From.ID)
	isEmptying := disks != nil && disks.Spec.Draining
	return drain.IsCordoned(cluster.Peek[corev1.Node](ctx, r.View, nodeName)) && (isEmptying || move.Spec.IsSwitchover())
}

// checkTurn lets one move at a time take down a pod of a StatefulSet.
func (r *reconciler) checkTurn(ctx context.Context, move *api.LocalPathMove) error {
	if len(move.Status.StatefulSets) == 0 {
		return nil
	}
	var all api.LocalPathMoveList
	if err := r.Server.List(ctx, &all); err != nil {
		return err
	}
	for _, other := range all.Items {
		if other.Status.Phase != api.MoveSwitching && other.Status.Phase != api.MoveFinishing {
			continue
		}
		for _, set := range other.Status.StatefulSets {
			if slices.Contains(move.Status.StatefulSets, set) {
				return kube.Refuse("move %s is restarting another replica of StatefulSet %s", other.Name, set.Name)
			}
		}
	}
	return nil
}

func (r *reconciler) checkReplicas(ctx context.Context, ref api.ObjectReference, leaving []corev1.Pod) error {
	set, err := kube.FindByUID[appsv1.StatefulSet](ctx, r.Server, ref.Namespace, ref.Name, ref.UID)
	if set == nil {
		return err
	}
	var pods corev1.PodList
	if err := r.Server.List(ctx, &pods, client.InNamespace(ref.Namespace)); err != nil {
		return err
	}
	if down := replicaDown(set, pods.Items, leaving); down != "" {
		return kube.Refuse("pod %s, another replica of StatefulSet %s, is not Ready", down, set.Name)
	}
	return nil
}

// replicaDown goes by ordinals, so that a replica whose pod is yet to be made again counts too.
func replicaDown(set *appsv1.StatefulSet, pods, leaving []corev1.Pod) string {
	first := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	for n := range ptr.Deref(set.Spec.Replicas, 1) {
		name := kube.StatefulSetPod(set, int(first+n)).Name
		isNamed := func(pod corev1.Pod) bool { return pod.Name == name }
		isUp := func(pod corev1.Pod) bool { return isNamed(pod) && kube.IsPodReady(&pod) }
		if !slices.ContainsFunc(leaving, isNamed) && !slices.ContainsFunc(pods, isUp) {
			return name
		}
	}
	return ""
}

func (r *reconciler) checkBudgets(ctx context.Context, pods []corev1.Pod) error {
	for i := range pods {
		if err := cutover.CheckEviction(ctx, r, &pods[i]); err != nil {
			return kube.Refuse("%w", err)
		}
	}
	if len(pods) == 1 {
		return nil
	}

	var budgets policyv1.PodDisruptionBudgetList
	if err := r.Server.List(ctx, &budgets, client.InNamespace(pods[0].Namespace)); err != nil {
		return err
	}
	return checkAllMayGo(budgets.Items, pods)
}

// checkAllMayGo is for pods that share a volume: none of their successors can start before the last of them has gone.
func checkAllMayGo(budgets []policyv1.PodDisruptionBudget, pods []corev1.Pod) error {
	for _, budget := range budgets {
		var count int32
		for i := range pods {
			if kube.IsPodReady(&pods[i]) && placement.Selects(budget.Spec.Selector, &pods[i]) {
				count++
			}
		}
		if count > budget.Status.DisruptionsAllowed {
			return kube.Refuse("%d pods share the data and must be down together, but PodDisruptionBudget %s allows %d: "+
				"loosen it, or scale them down", count, budget.Name, budget.Status.DisruptionsAllowed)
		}
	}
	return nil
}
