package agent

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
)

// A paused container answers no probe. So a pause must end before kubelet kills the container, or takes it out of its Service.

// patienceOf returns the longest pause that the probes of all these pods allow.
func (a *Agent) patienceOf(ctx context.Context, podUIDs []string) copies.Patience {
	const wait = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()

	var pods corev1.PodList
	fromServersCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	if err := a.server.List(ctx, &pods, client.MatchingFields{"spec.nodeName": a.NodeName}, fromServersCache); err != nil {
		strictest := &corev1.Probe{FailureThreshold: 1, TimeoutSeconds: 1}
		return copies.Patience{Limit: allowedBy(strictest), Cure: fmt.Sprintf("let the driver read the pods' probes (%v)", err)}
	}
	pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !slices.Contains(podUIDs, string(pod.UID)) })
	return patienceOf(pods.Items)
}

func patienceOf(pods []corev1.Pod) (least copies.Patience) {
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe, container.StartupProbe} {
				if probe == nil || (least.Limit > 0 && least.Limit <= allowedBy(probe)) {
					continue
				}
				least.Limit = allowedBy(probe)
				least.Cure = fmt.Sprintf("raise the failureThreshold of the probes of container %s in pod %s", container.Name, pod.Name)
			}
		}
	}
	return least
}

// allowedBy is three quarters of the least time in which a probe can fail for good. The rest is for the container to answer.
func allowedBy(probe *corev1.Probe) time.Duration {
	timeout := max(probe.TimeoutSeconds, 1)
	seconds := int64(max(probe.FailureThreshold-1, 0))*int64(max(probe.PeriodSeconds, timeout)) + int64(timeout)
	return time.Duration(min(seconds, math.MaxInt32)) * time.Second / 4 * 3
}
