package placement

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Obstacle is one reason for which a pod cannot run on a node.
type Obstacle struct{ Why, Fix string }

// WhyCordoned is the Why of a cordon.
const WhyCordoned = "that node is cordoned, as after a drain"

// ObstaclesOn applies the scheduler's filters that need only the pod and the node.
func ObstaclesOn(node *corev1.Node, pod *corev1.Pod) []Obstacle {
	// A pod that has a node is past the scheduler.
	if pod.Spec.NodeName == node.Name {
		return nil
	}
	if pod.Spec.NodeName != "" {
		return []Obstacle{{"its spec.nodeName is " + pod.Spec.NodeName, "create the pod again without spec.nodeName"}}
	}

	var obstacles []Obstacle
	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if node.Spec.Unschedulable && !tolerates(pod, cordon) {
		obstacles = append(obstacles, Obstacle{WhyCordoned, "kubectl uncordon " + node.Name})
	}

	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		isCordon := taint.Key == cordon.Key && node.Spec.Unschedulable
		if !isCordon && !tolerates(pod, taint) {
			obstacles = append(obstacles, taintObstacle(node, taint))
		}
	}

	if !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels)) {
		why := fmt.Sprintf("its nodeSelector %s excludes that node", labels.Set(pod.Spec.NodeSelector))
		obstacles = append(obstacles, Obstacle{why, "change the pod's nodeSelector so that it admits node " + node.Name})
	}

	matches, _ := nodeaffinity.NewRequiredNodeAffinity(nil, pod.Spec.Affinity).Match(node)
	if !matches {
		const why = "its required node affinity excludes that node"
		obstacles = append(obstacles, Obstacle{why, "change the pod's node affinity so that it admits node " + node.Name})
	}
	return obstacles
}

// Bars says why a pod cannot run on a node, or returns "". It leaves the node's spec.unschedulable to the caller.
func Bars(node *corev1.Node, pod *corev1.Pod) string {
	uncordoned := *node
	uncordoned.Spec.Unschedulable = false
	if obstacles := ObstaclesOn(&uncordoned, pod); len(obstacles) > 0 {
		return obstacles[0].Why
	}
	return ""
}

func tolerates(pod *corev1.Pod, taint *corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectPreferNoSchedule ||
		corev1helpers.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, taint, true)
}

// taintObstacle never advises tolerating a taint by which Kubernetes marks a sick node.
func taintObstacle(node *corev1.Node, taint *corev1.Taint) Obstacle {
	why := "it does not tolerate that node's taint " + taint.ToString()
	mend := "mend the node; see what ails it with: kubectl describe node " + node.Name

	switch taint.Key {
	case corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable:
		if !kube.IsReady(node) {
			why = "that node is NotReady"
		}
		return Obstacle{why, mend}
	case corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure,
		corev1.TaintNodeNetworkUnavailable, corev1.TaintNodeOutOfService, corev1.TaintNodeUnschedulable:
		return Obstacle{why, mend}
	}
	return Obstacle{why, "give the pod a toleration for " + taint.ToString()}
}
