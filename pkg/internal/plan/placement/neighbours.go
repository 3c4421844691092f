package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Neighbours are the pods that bear on where another can run. They apply the scheduler's filters that Bars leaves out,
// and know nothing of preemption or of a scheduler's own plugins.
type Neighbours struct {
	// Pods have a node. They are at least those of the pod's namespace, and those of the node in question.
	Pods  []*corev1.Pod
	Nodes map[string]*corev1.Node
}

// Crowd says why the neighbours keep a pod off a node, or returns "".
func (n Neighbours) Crowd(node *corev1.Node, pod *corev1.Pod) string {
	return cmp.Or(n.lackOfResources(node, pod), n.portInUse(node, pod), n.repulsion(node, pod), n.lackOfCompany(node, pod), n.skew(node, pod))
}

func (n Neighbours) on(node *corev1.Node) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(n.Pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node.Name })
}

func (n Neighbours) lackOfResources(node *corev1.Node, pod *corev1.Pod) string {
	present := n.on(node)
	if int64(len(present)) >= node.Status.Allocatable.Pods().Value() {
		return "that node runs as many pods as it may"
	}

	left := node.Status.Allocatable.DeepCopy()
	for _, other := range present {
		for name, taken := range resourcehelper.PodRequests(other, resourcehelper.PodResourcesOptions{}) {
			rest := left[name]
			rest.Sub(taken)
			left[name] = rest
		}
	}
	asked := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		wanted, rest := asked[name], left[name]
		if !wanted.IsZero() && wanted.Cmp(rest) > 0 {
			return fmt.Sprintf("it requests %s of %s, and that node has %s left", &wanted, name, &rest)
		}
	}
	return ""
}

func hostPortsOf(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

func (n Neighbours) portInUse(node *corev1.Node, pod *corev1.Pod) string {
	for _, wanted := range hostPortsOf(pod) {
		clashes := func(taken corev1.ContainerPort) bool {
			shareAddress := taken.HostIP == wanted.HostIP || taken.HostIP == "" || wanted.HostIP == ""
			return shareAddress && taken.HostPort == wanted.HostPort && taken.Protocol == wanted.Protocol
		}
		for _, other := range n.on(node) {
			if slices.ContainsFunc(hostPortsOf(other), clashes) {
				return fmt.Sprintf("pod %s/%s has its host port %d there", other.Namespace, other.Name, wanted.HostPort)
			}
		}
	}
	return ""
}

// Selects reports whether a label selector matches a pod. A nil one matches none.
func Selects(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(pod.Labels))
}

// isAbout takes a namespace selector to match every namespace.
func isAbout(term corev1.PodAffinityTerm, owner, other *corev1.Pod) bool {
	inScope := term.NamespaceSelector != nil || slices.Contains(term.Namespaces, other.Namespace) ||
		(len(term.Namespaces) == 0 && other.Namespace == owner.Namespace)
	return inScope && Selects(term.LabelSelector, other)
}

func (n Neighbours) isNear(node *corev1.Node, other *corev1.Pod, topologyKey string) bool {
	value, has := node.Labels[topologyKey]
	theirs := n.Nodes[other.Spec.NodeName]
	return has && theirs != nil && theirs.Labels[topologyKey] == value
}

func antiAffinityOf(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func (n Neighbours) repulsion(node *corev1.Node, pod *corev1.Pod) string {
	for _, other := range n.Pods {
		repels := func(owner, target *corev1.Pod) bool {
			return slices.ContainsFunc(antiAffinityOf(owner), func(term corev1.PodAffinityTerm) bool {
				return isAbout(term, owner, target) && n.isNear(node, other, term.TopologyKey)
			})
		}
		if repels(pod, other) || repels(other, pod) {
			return fmt.Sprintf("pod anti-affinity keeps it away from pod %s/%s", other.Namespace, other.Name)
		}
	}
	return ""
}

func (n Neighbours) lackOfCompany(node *corev1.Node, pod *corev1.Pod) string {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return ""
	}
	for _, term := range pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		wanted := func(other *corev1.Pod) bool { return isAbout(term, pod, other) }
		near := func(other *corev1.Pod) bool { return wanted(other) && n.isNear(node, other, term.TopologyKey) }
		// The first pod of a group that keeps together may go anywhere.
		isFirst := wanted(pod) && !slices.ContainsFunc(n.Pods, wanted)
		if !isFirst && !slices.ContainsFunc(n.Pods, near) {
			return "its pod affinity wants a pod with the same " + term.TopologyKey + ", and there is none"
		}
	}
	return ""
}

func (n Neighbours) skew(node *corev1.Node, pod *corev1.Pod) string {
	for _, rule := range pod.Spec.TopologySpreadConstraints {
		if rule.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		counts := n.spread(pod, rule)
		here, has := counts[node.Labels[rule.TopologyKey]]
		if !has {
			return "its topology spread needs the label " + rule.TopologyKey + ", which that node lacks"
		}

		least := slices.Min(slices.Collect(maps.Values(counts)))
		if rule.MinDomains != nil && len(counts) < int(*rule.MinDomains) {
			least = 0
		}
		if Selects(rule.LabelSelector, pod) {
			here++
		}
		if here-least > rule.MaxSkew {
			return "its topology spread over " + rule.TopologyKey + " would be skewed"
		}
	}
	return ""
}

// spread counts the pods that a rule is about, by the values of its key among the nodes that it applies to.
func (n Neighbours) spread(pod *corev1.Pod, rule corev1.TopologySpreadConstraint) map[string]int32 {
	honoursTaints := rule.NodeTaintsPolicy != nil && *rule.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
	honoursAffinity := rule.NodeAffinityPolicy == nil || *rule.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor
	applies := func(node *corev1.Node) bool {
		if node == nil || node.Labels[rule.TopologyKey] == "" {
			return false
		}
		admitted, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
		isTainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return !tolerates(pod, &taint) })
		return (admitted || !honoursAffinity) && (!honoursTaints || !isTainted)
	}

	counts := map[string]int32{}
	for _, node := range n.Nodes {
		if applies(node) {
			counts[node.Labels[rule.TopologyKey]] = 0
		}
	}
	for _, other := range n.Pods {
		differs := func(key string) bool { return pod.Labels[key] != "" && other.Labels[key] != pod.Labels[key] }
		isCounted := other.Namespace == pod.Namespace && Selects(rule.LabelSelector, other) && !slices.ContainsFunc(rule.MatchLabelKeys, differs)
		if node := n.Nodes[other.Spec.NodeName]; isCounted && applies(node) {
			counts[node.Labels[rule.TopologyKey]]++
		}
	}
	return counts
}
