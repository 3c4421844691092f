package placement

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestBarsNamesTheFirstObstacleButForACordon(t *testing.T) {
	node, pod := &corev1.Node{}, &corev1.Pod{}
	node.Name, node.Spec.Unschedulable = "n1", true
	node.Spec.Taints = []corev1.Taint{{Key: "soft", Effect: corev1.TaintEffectPreferNoSchedule}}
	require.Equal(t, []Obstacle{{WhyCordoned, "kubectl uncordon n1"}}, ObstaclesOn(node, pod))
	require.Empty(t, Bars(node, pod))
	require.True(t, node.Spec.Unschedulable)

	pod.Spec.NodeSelector = map[string]string{"disk": "ssd"}
	require.Equal(t, "its nodeSelector disk=ssd excludes that node", Bars(node, pod))

	node.Spec.Taints = []corev1.Taint{{Key: "hard", Effect: corev1.TaintEffectNoSchedule}}
	require.Contains(t, Bars(node, pod), "taint hard:NoSchedule")

	pod.Spec.NodeName = "n1"
	require.Empty(t, Bars(node, pod), "the pod is past the scheduler")
}
