package moving

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
)

// workloads are those of one namespace.
type workloads struct {
	pods        []corev1.Pod
	claims      []corev1.PersistentVolumeClaim
	sets        []appsv1.StatefulSet
	deployments []appsv1.Deployment
}

// user is a pod that uses a claim, or would if its workload were scaled up.
type user struct {
	pod *corev1.Pod
	// isIdle means that the pod does not exist.
	isIdle bool
	// pinnedTo is the one node that its successor can have, or "".
	pinnedTo string
}

// successor returns the pod as the scheduler will see it.
func (u user) successor() *corev1.Pod {
	pod := *u.pod
	pod.Spec.NodeName = u.pinnedTo
	return &pod
}

// usersOf goes by templates where there is no pod, so that a workload that is scaled down can start again.
func (w *workloads) usersOf(claim string) (users []user) {
	for i := range w.pods {
		pod := &w.pods[i]
		if !kube.HasPodEnded(pod) && slices.Contains(kube.ClaimsOf(pod), claim) {
			users = append(users, user{pod: pod, pinnedTo: w.pinOf(pod)})
		}
	}
	hasPods := len(users) > 0

	addIfUser := func(pod *corev1.Pod) {
		exists := slices.ContainsFunc(users, func(u user) bool { return u.pod.Name == pod.Name })
		if !exists && slices.Contains(kube.ClaimsOf(pod), claim) {
			users = append(users, user{pod: pod, isIdle: true, pinnedTo: pod.Spec.NodeName})
		}
	}
	for i := range w.sets {
		for _, ordinal := range w.ordinalsOf(&w.sets[i]) {
			addIfUser(kube.StatefulSetPod(&w.sets[i], ordinal))
		}
	}
	if hasPods {
		return users
	}
	for _, deployment := range w.deployments {
		pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
		pod.Namespace, pod.Name = deployment.Namespace, deployment.Name+"-*"
		addIfUser(pod)
	}
	return users
}

// ordinalsOf returns the first, and those of the replicas that have a claim.
func (w *workloads) ordinalsOf(set *appsv1.StatefulSet) []int {
	ordinals := []int{int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)}
	for _, template := range set.Spec.VolumeClaimTemplates {
		for _, claim := range w.claims {
			suffix, isOfSet := strings.CutPrefix(claim.Name, template.Name+"-"+set.Name+"-")
			ordinal, err := strconv.Atoi(suffix)
			if isOfSet && err == nil && !slices.Contains(ordinals, ordinal) {
				ordinals = append(ordinals, ordinal)
			}
		}
	}
	return ordinals
}

func (w *workloads) pinOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	switch {
	case owner == nil:
		return ""
	case owner.Kind == "DaemonSet":
		return pod.Spec.NodeName
	}
	for _, set := range w.sets {
		if set.UID == owner.UID {
			return set.Spec.Template.Spec.NodeName
		}
	}
	for _, deployment := range w.deployments {
		if owner.Kind == "ReplicaSet" && placement.Selects(deployment.Spec.Selector, pod) {
			return deployment.Spec.Template.Spec.NodeName
		}
	}
	return ""
}
