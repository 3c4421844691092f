package drains_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// These replay what the programs ask of the API server. The programs themselves do not run.

// podsToEvict leaves out the pods of DaemonSets, and those that tolerate a taint.
func (s *site) podsToEvict(m machine, tolerated string) []corev1.Pod {
	var pods corev1.PodList
	require.NoError(s.t, s.List(s.t.Context(), &pods, client.MatchingFields{"spec.nodeName": m.name}))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		owner := metav1.GetControllerOf(&pod)
		return (owner != nil && owner.Kind == "DaemonSet") || slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.Effect != corev1.TaintEffectNoExecute && (t.Key == "" || t.Key == tolerated)
		})
	})
}

// evict takes a refusal as the programs do: they ask again later.
func (s *site) evict(pod *corev1.Pod, options *metav1.DeleteOptions) {
	_ = s.SubResource("eviction").Create(s.t.Context(), pod, &policyv1.Eviction{DeleteOptions: options})
}

// Karpenter deletes the Node under its finalizer, taints it, and evicts by UID until no pod is left. Then the machine goes.
func TestKarpentersExpiryWaitsForTheData(t *testing.T) {
	h.Long(t)
	const taint = "karpenter.sh/disrupted"
	s := newSite(t)
	old := machines[0]
	s.manage("karpenter.sh/nodepool")
	s.startWriter("db", "localpath", old)
	s.awaitGuard(old)

	s.Kubectl(t, "patch", "node", old.name, "--type=merge", "-p", `{"metadata":{"finalizers":["karpenter.sh/termination"]}}`)
	s.Kubectl(t, "delete", "node", old.name, "--wait=false")
	s.Kubectl(t, "taint", "node", old.name, taint+":NoSchedule")
	h.Eventually(t, func(c *assert.CollectT) {
		pods := s.podsToEvict(old, taint)
		for _, pod := range pods {
			s.evict(&pod, &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}})
		}
		time.Sleep(time.Second)
		assert.Empty(c, pods)
	})
	s.destroy(old)
	s.Kubectl(t, "patch", "node", old.name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)

	s.awaitStarts("db-0", 2)
	s.addMachine()
}

// cluster-autoscaler taints a node, and evicts by name the pods that it has listed. If its time runs out, it takes the taint off.
func TestAnAutoscalerThatGivesUpAndReturnsFindsTheCopyFurtherOn(t *testing.T) {
	h.Long(t)
	const taint = "ToBeDeletedByClusterAutoscaler"
	s := newSite(t)
	old := machines[0]
	s.manage("cloud.google.com/gke-nodepool")
	s.startWriter("db", "localpath", old)
	s.awaitGuard(old)
	// The budget keeps the first try from ending, as a long copy would.
	s.Kubectl(t, "-n", s.Name, "create", "pdb", "db", "--selector=app=db", "--min-available=1")
	move := func(t require.TestingT) string {
		return s.Kubectl(t, "get", "localpathmoves", "-o", `jsonpath={.items[?(@.spec.claims[0].namespace=="`+s.Name+`")].metadata.uid}`)
	}

	s.Kubectl(t, "taint", "node", old.name, taint+"=1:NoSchedule")
	for _, pod := range s.podsToEvict(old, "") {
		s.evict(&pod, nil)
	}
	s.Listed(`data-db-0 .*Incoming`)
	first := move(t)
	s.Kubectl(t, "taint", "node", old.name, taint+"-")
	h.Eventually(t, func(c *assert.CollectT) {
		assert.NotContains(c, s.Kubectl(c, "get", "localpathevacuations", "-o", "jsonpath={.items[*].spec.node}"), old.name)
	})
	s.Kubectl(t, "-n", s.Name, "delete", "pdb/db")
	time.Sleep(15 * time.Second)
	s.awaitStarts("db-0", 1)
	require.Equal(t, old.name, s.nodeOf("db-0"), "the pod has moved although no drain is under way")

	s.Kubectl(t, "taint", "node", old.name, taint+"=2:NoSchedule")
	h.Eventually(t, func(c *assert.CollectT) {
		pods := s.podsToEvict(old, "")
		for _, pod := range pods {
			s.evict(&pod, nil)
		}
		time.Sleep(time.Second)
		assert.Empty(c, pods)
	})
	require.Equal(t, first, move(t), "the copy has begun again")
	s.destroy(old)
	s.awaitStarts("db-0", 2)
	s.addMachine()
}
