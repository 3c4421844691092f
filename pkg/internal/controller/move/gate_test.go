package move

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestAReplicaWithNoPodCountsAsDown(t *testing.T) {
	set := &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Replicas: new(int32(3))}}
	set.Name = "db"
	ready := func(names ...string) (pods []corev1.Pod) {
		for _, name := range names {
			pod := corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}}
			pod.Name = name
			pods = append(pods, pod)
		}
		return pods
	}
	require.Empty(t, replicaDown(set, ready("db-1", "db-2"), ready("db-0")))
	require.Equal(t, "db-1", replicaDown(set, ready("db-0", "db-2"), ready("db-0")))
}
