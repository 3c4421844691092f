package doctor

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// obstacle is one reason for which a pod cannot run on a node.
type obstacle struct{ why, fix string }

const whyCordoned = "that node is cordoned, as after a drain"

// obstaclesOn applies the scheduler's filters that need only the pod and the node.
func obstaclesOn(node *corev1.Node, pod *corev1.Pod) []obstacle {
	// A pod that has a node is past the scheduler.
	if pod.Spec.NodeName == node.Name {
		return nil
	}
	if pod.Spec.NodeName != "" {
		return []obstacle{{"its spec.nodeName is " + pod.Spec.NodeName, "create the pod again without spec.nodeName"}}
	}

	var obstacles []obstacle
	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if node.Spec.Unschedulable && !tolerates(pod, cordon) {
		obstacles = append(obstacles, obstacle{whyCordoned, "kubectl uncordon " + node.Name})
	}

	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		isCordon := taint.Key == cordon.Key && node.Spec.Unschedulable
		if !isCordon && taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, taint) {
			obstacles = append(obstacles, taintObstacle(node, taint))
		}
	}

	if !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels)) {
		why := fmt.Sprintf("its nodeSelector %s excludes that node", labels.Set(pod.Spec.NodeSelector))
		obstacles = append(obstacles, obstacle{why, "change the pod's nodeSelector so that it admits node " + node.Name})
	}

	matches, _ := nodeaffinity.NewRequiredNodeAffinity(nil, pod.Spec.Affinity).Match(node)
	if !matches {
		const why = "its required node affinity excludes that node"
		obstacles = append(obstacles, obstacle{why, "change the pod's node affinity so that it admits node " + node.Name})
	}
	return obstacles
}

func tolerates(pod *corev1.Pod, taint *corev1.Taint) bool {
	return corev1helpers.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, taint, true)
}

// taintObstacle never advises tolerating a taint by which Kubernetes marks a sick node.
func taintObstacle(node *corev1.Node, taint *corev1.Taint) obstacle {
	why := "it does not tolerate that node's taint " + taint.ToString()
	mend := "mend the node; see what ails it with: kubectl describe node " + node.Name

	switch taint.Key {
	case corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable:
		if !kube.IsReady(node) {
			why = "that node is NotReady"
		}
		return obstacle{why, mend}
	case corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure,
		corev1.TaintNodeNetworkUnavailable, corev1.TaintNodeOutOfService, corev1.TaintNodeUnschedulable:
		return obstacle{why, mend}
	}
	return obstacle{why, "give the pod a toleration for " + taint.ToString()}
}
