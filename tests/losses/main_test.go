// Package losses_test cuts the power of nodes with real kubelets in the middle of moves and rollbacks. Some never return.
// The controller runs on the first node, and each test adds a second one.
package losses_test

import (
	"cmp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const safe = "n1.dc1.example.test"

var cluster *h.Cluster

func TestMain(m *testing.M) {
	h.Main(func() int {
		return h.Share(m, &cluster, 1, func(c *h.Cluster) error {
			_, err := c.Try("load-image", h.Project("dist", "localpath.tar"))
			return err
		})
	})
}

// site has a StatefulSet db, whose one pod counts on its two claims.
type site struct {
	*h.Space

	t *testing.T
	// doomed is the name of the second node. Each test gives it its own, since a node that is gone is remembered.
	doomed string
	// lastNode is where the pod was last seen to count.
	lastNode string
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{Space: cluster.NewSpace(t), t: t}
	s.doomed = s.Name + ".dc1.example.test"
	s.install()
	s.Do(t, "add", "n2", s.doomed, "n2")
	t.Cleanup(func() {
		if t.Failed() {
			output, _ := s.Try("kubectl", "get", "localpathmoves,localpathreplicas,localpathvolumes,pv,pods", "-A", "-o", "wide")
			log, _ := s.Try("kubectl", "-n", h.System, "logs", "deployment/localpath-controller", "--tail=100")
			t.Log(output, log)
		}
		s.Do(t, "remove", "n2")
		s.deleteNode()
	})
	s.awaitDriver()
	return s
}

func (s *site) install() {
	s.Helm("upgrade", "--install", "localpath", h.Project("deploy", "chart"), "-n", "kube-system",
		"--set", "controller.recreateLostClaims=true", "--set", "controller.replicas=1", "--set", `controller.nodeSelector.kubernetes\.io/hostname=n1`,
		"--set-json", `pools={"default":{"path":"/var/lib/localpath","requireMount":false},"scratch":{"path":"/mnt/scratch","ephemeral":true}}`)
	s.Kubectl(s.t, "-n", h.System, "rollout", "status", "deployment/localpath-controller", "--timeout=3m")
}

func (s *site) awaitDriver() {
	h.Eventually(s.t, func(c *assert.CollectT) {
		output, _ := s.CLI("df", "--node", s.doomed)
		assert.Regexp(c, `default .*Online`, output)
	})
}

// deleteNode also does what the garbage collector does with the driver's pod, only sooner.
func (s *site) deleteNode() {
	s.Kubectl(s.t, "delete", "node", s.doomed, "--ignore-not-found")
	s.Kubectl(s.t, "-n", h.System, "delete", "pods", "--field-selector", "spec.nodeName="+s.doomed, "--force")
}

// counter writes each number to both claims, and only then shows it as acknowledged.
const counter = `n=$(tail -n 1 /log/count || echo 0); trap exit TERM
while :; do n=$((n+1)); echo $n >>/data/count; sync /data/count /data; echo $n >>/log/count; sync /log/count /log; echo $n >>/dev/shm/count; sleep 0.1; done`

func (s *site) start(node, class string) {
	pod := corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(2)), Containers: []corev1.Container{{
		Name: "main", Image: "busybox:1.37", Command: []string{"sh", "-c", counter},
		VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}, {Name: "log", MountPath: "/log"}},
	}}}
	for _, claim := range []string{"data-db-0", "log-db-0"} {
		s.Claim(claim, class, "16Mi", h.On(node))
		s.Volume(s.Bound(claim))
	}
	s.Add(s.NewStatefulSet("db", pod, h.ClaimTemplate("data", class, "16Mi"), h.ClaimTemplate("log", class, "16Mi")))
	s.requireCounting(node, 0)
}

// requireCounting waits for the pod to count on a node, or on any with "", and checks that it has kept all up to a number.
// It returns the last number that is acknowledged.
func (s *site) requireCounting(node string, kept int) (acknowledged int) {
	s.t.Helper()
	var counts []string
	h.Eventually(s.t, func(c *assert.CollectT) {
		var pod h.Pod
		s.Read(c, "db-0", &pod)
		require.Equal(c, cmp.Or(node, pod.Spec.NodeName), pod.Spec.NodeName)
		require.Nil(c, pod.DeletionTimestamp)
		require.True(c, s.isReady(pod.Spec.NodeName))
		output, err := s.TryIn("db-0", "head -n 1 /dev/shm/count; tail -n 1 /dev/shm/count; sort -u /data/count | wc -l; sort -u /log/count | wc -l")
		require.NoError(c, err)
		counts = strings.Fields(output)
		require.Len(c, counts, 4)
	})

	number := func(at int) int {
		n, err := strconv.Atoi(counts[at])
		require.NoError(s.t, err)
		return n
	}
	first, acknowledged := number(0), number(1)
	require.GreaterOrEqual(s.t, min(number(2), number(3)), acknowledged, "a claim lacks a number")
	require.GreaterOrEqual(s.t, acknowledged, kept, "acknowledged writes are lost")
	if s.Scheduled("db-0") != s.lastNode {
		require.Greater(s.t, first, kept, "the pod has started without acknowledged writes")
	}
	s.lastNode = s.Scheduled("db-0")
	return acknowledged
}

func (s *site) isReady(node string) bool {
	ready, _ := s.Try("kubectl", "get", "node", node, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
	return ready == "True"
}

// copyTo takes a move as far as it goes without touching the pod. The returned function lets it go on.
func (s *site) copyTo(node string, flags ...string) (proceed func()) {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: s.Meta("db"), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
	}}
	s.Add(budget)
	s.Localpath(append([]string{"move", "-n", s.Name, "data-db-0", "--to", node, "--wait=false"}, flags...)...)
	s.awaitMove("disruption budget")
	return func() { s.Remove(budget) }
}

// awaitMove waits for the move's phase and message to match a pattern.
func (s *site) awaitMove(pattern string) {
	s.t.Helper()
	h.Eventually(s.t, func(c *assert.CollectT) {
		var move api.LocalPathMove
		s.Read(c, s.Name+".data-db-0-move", &move)
		assert.Regexp(c, pattern, string(move.Status.Phase)+": "+move.Status.Message)
	})
}

// refuse has the API server refuse the changes of replicas for which an expression is true, which stops a move at an exact point.
func (s *site) refuse(expression string) (allow func()) {
	name := metav1.ObjectMeta{Name: s.Name}
	rule := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
		Rule:       admissionv1.Rule{APIGroups: []string{"localpath.io"}, APIVersions: []string{"v1"}, Resources: []string{"localpathreplicas"}},
	}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: rule}}},
		Validations:      []admissionv1.Validation{{Expression: "object.metadata.name != 'probe' && !(" + expression + ")"}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: s.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	s.Add(policy)
	s.Add(binding)

	h.Eventually(s.t, func(c *assert.CollectT) {
		probe := &api.LocalPathReplica{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		assert.ErrorContains(c, s.Create(s.t.Context(), probe, client.DryRunAll), "ValidatingAdmissionPolicy")
	})
	return func() { s.Remove(binding) }
}

func (s *site) awaitFenced(count int) {
	s.t.Helper()
	h.Eventually(s.t, func(c *assert.CollectT) {
		assert.Equal(c, count, strings.Count(s.Kubectl(c, "get", "localpathreplicas", "-o", "jsonpath={.items[*].status.role}"), "Fenced"))
	})
}

// awaitOneCopy waits until the named machines hold nothing but what serves.
func (s *site) awaitOneCopy(machines ...string) {
	s.t.Helper()
	h.Eventually(s.t, func(c *assert.CollectT) {
		assert.Empty(c, s.Kubectl(c, "get", "localpathreplicas", "-o", "name"))
		for _, machine := range machines {
			assert.Empty(c, s.Shell(c, machine, "ls -A /var/lib/localpath/.localpath/moves"))
		}
	})
}
