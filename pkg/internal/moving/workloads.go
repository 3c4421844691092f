package moving

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/placement"
)

// workloads are those of one namespace.
type workloads struct {
	pods        []corev1.Pod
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
	if len(users) > 0 {
		return users
	}

	addIfUser := func(pod *corev1.Pod) {
		if slices.Contains(kube.ClaimsOf(pod), claim) {
			users = append(users, user{pod: pod, isIdle: true, pinnedTo: pod.Spec.NodeName})
		}
	}
	for i := range w.sets {
		ordinal, _ := strconv.Atoi(claim[strings.LastIndex(claim, "-")+1:]) // A claim that all replicas share has none.
		addIfUser(kube.ReplicaOf(&w.sets[i], ordinal))
	}
	for _, deployment := range w.deployments {
		pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
		pod.Namespace, pod.Name = deployment.Namespace, deployment.Name+"-*"
		addIfUser(pod)
	}
	return users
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
