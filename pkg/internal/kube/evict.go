package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Evict asks for the end of this very pod, within its disruption budget.
func Evict(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	return c.SubResource("eviction").Create(ctx, pod, evictionOf(pod))
}

// TryEviction asks whether a pod could be evicted now. The dry run is in the request as well as in its body,
// since a webhook that acts on evictions, such as Strimzi's Drain Cleaner, looks only at the request.
func TryEviction(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	eviction := evictionOf(pod)
	eviction.DeleteOptions.DryRun = []string{metav1.DryRunAll}
	return c.SubResource("eviction").Create(ctx, pod, eviction, client.DryRunAll)
}

func evictionOf(pod *corev1.Pod) *policyv1.Eviction {
	return &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}}
}

// ExplainBudget names the budget, for an eviction that was answered with Too Many Requests.
func ExplainBudget(pod *corev1.Pod, refusal error) string {
	said := refusal.Error()
	if cause, found := apierrors.StatusCause(refusal, policyv1.DisruptionBudgetCause); found {
		said = cause.Message
	}
	return fmt.Sprintf("the disruption budget of pod %s does not allow its eviction (%s)", pod.Name, said)
}
