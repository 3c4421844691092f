// Package cutover is the one way in which the controller stops pods, to switch the data under them.
// Moves, failovers, rollbacks, PV replacements and healing all use it.
package cutover

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// Manner is how a pod is stopped.
type Manner int

const (
	// Evict keeps to the pod's disruption budget. It is for work that can still be taken back.
	Evict Manner = iota
	// Delete gives the pod its grace period, whatever its budget says.
	Delete
	// Force does not wait for the pod's kubelet. It is for a pod that cannot be writing to the data that serves.
	Force
)

// Blocked is the API server's refusal to evict a pod. Asking again later may succeed.
type Blocked struct {
	Pod *corev1.Pod
	// ByBudget means that the pod's disruption budget allows no eviction now.
	ByBudget bool
	Why      string
}

func (b Blocked) Error() string { return b.Why }

// StopPods asks for the end of these very pods, and does not wait for it. It goes on after a pod that cannot be stopped.
// A pod whose Node is lost is forced in any manner, since no kubelet is left to end it.
func StopPods(ctx context.Context, c client.Client, manner Manner, why string, pods ...corev1.Pod) (err error) {
	for i := range pods {
		err = errors.Join(err, stop(ctx, c, manner, why, &pods[i]))
	}
	return err
}

func stop(ctx context.Context, c client.Client, manner Manner, why string, pod *corev1.Pod) error {
	node, err := kube.Find[corev1.Node](ctx, c, "", pod.Spec.NodeName)
	if err != nil {
		return err
	}
	if node == nil || replicas.StateOf(nil, node).IsLost() {
		manner = Force
	}

	switch {
	case manner == Force:
		err = kube.DeleteByUID(ctx, c, pod, client.GracePeriodSeconds(0))
	case pod.DeletionTimestamp != nil:
		return nil
	case manner == Delete:
		err = kube.DeleteByUID(ctx, c, pod)
	default:
		err = explain(pod, kube.Evict(ctx, c, pod))
	}
	if err == nil {
		log.FromContext(ctx).Info("Stopped a pod", "pod", klog.KObj(pod), "node", pod.Spec.NodeName, "forced", manner == Force, "reason", why)
	}
	return err
}

// CheckEviction asks whether a pod could be evicted now.
func CheckEviction(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	return explain(pod, kube.TryEviction(ctx, c, pod))
}

func explain(pod *corev1.Pod, err error) error {
	_, isAnswer := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil || kube.IsRace(err):
		return nil
	case apierrors.IsTooManyRequests(err):
		return Blocked{Pod: pod, ByBudget: true, Why: kube.ExplainBudget(pod, err)}
	case isAnswer:
		return Blocked{Pod: pod, Why: fmt.Sprintf("pod %s cannot be evicted: %v", pod.Name, err)}
	}
	return err
}
