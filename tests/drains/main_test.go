// Package drains_test drains, reboots and replaces nodes that have real kubelets. The controller runs on those same nodes.
package drains_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// machine has a unit, which is the cluster script's name for it, and its Node's name.
type machine struct{ unit, name string }

var (
	cluster *h.Cluster
	// machines are those that exist, the oldest first.
	machines = []machine{{"n1", "n1.dc1.example.test"}, {"n2", "n2.dc1.example.test"}, {"n3", "n3.dc1.example.test"}}
	made     = len(machines)
)

func TestMain(m *testing.M) {
	h.Main(func() int { return h.Share(m, &cluster, len(machines), (*h.Cluster).Install) })
}

type site struct {
	*h.Space

	t *testing.T
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{Space: cluster.NewSpace(t), t: t}
	t.Cleanup(func() {
		if t.Failed() {
			state, _ := s.Try("kubectl", "get", "localpathevacuations,localpathmoves,localpathreplicas", "-o", "yaml")
			pods, _ := s.Try("kubectl", "get", "nodes,pods,pdb", "-A", "-o", "wide")
			log, _ := s.Try("kubectl", "-n", h.System, "logs", "-l", controllers, "--tail=40")
			t.Log(state, pods, log)
		}
	})
	s.awaitReady()
	return s
}

const controllers = "app.kubernetes.io/component=controller"

// awaitReady waits until every node has its driver, and the API server trusts the webhook.
func (s *site) awaitReady() {
	s.Kubectl(s.t, "-n", h.System, "rollout", "status", "deployment/localpath-controller", "--timeout", h.Patience.String())
	h.Eventually(s.t, func(c *assert.CollectT) {
		output, _ := s.CLI("df")
		assert.Equal(c, len(machines), strings.Count(output, "Online"), output)
		assert.NotEmpty(c, s.Kubectl(c, "get", "validatingwebhookconfiguration/localpath-drains", "-o", "jsonpath={..caBundle}"))
	})
}

// manage gives the nodes a node pool's label until the test ends.
func (s *site) manage(label string) {
	s.Kubectl(s.t, "label", "nodes", "--all", "--overwrite", label+"=pool")
	s.t.Cleanup(func() { s.Kubectl(s.t, "label", "nodes", "--all", label+"-") })
}

func (s *site) addMachine() {
	made++
	added := machine{unit: fmt.Sprintf("n%d", (made-1)%9+1), name: fmt.Sprintf("m%d.dc1.example.test", made)}
	s.Do(s.t, "add", added.unit, added.name, fmt.Sprintf("m%d", made))
	machines = append(machines, added)
	s.awaitReady()
}

func (s *site) destroy(m machine) {
	s.Do(s.t, "remove", m.unit)
	machines = slices.DeleteFunc(machines, func(other machine) bool { return other == m })
	s.Kubectl(s.t, "delete", "node", m.name, "--wait=false")
}

// drain returns what kubectl has printed, its warnings too.
func (s *site) drain(m machine, flags ...string) (string, error) {
	args := []string{"--kubeconfig", s.Kubeconfig(), "--cache-dir", s.State + "/cache", "drain", m.name, "--ignore-daemonsets", "--timeout=8m"}
	output, err := h.Command(s.State+"/bin/kubectl", append(args, flags...)...).CombinedOutput()
	return string(output), err
}

func (s *site) mustDrain(m machine, flags ...string) string {
	s.t.Helper()
	output, err := s.drain(m, flags...)
	require.NoError(s.t, err, output)
	return output
}

// awaitGuard waits until a machine's guard pod counts for its budget.
func (s *site) awaitGuard(m machine) {
	h.Eventually(s.t, func(c *assert.CollectT) {
		name := s.Kubectl(c, "-n", h.System, "get", "pods", "-l", "localpath.io/guards", "--field-selector", "spec.nodeName="+m.name, "-o", "jsonpath={.items[0].metadata.name}")
		assert.Equal(c, "1", s.Kubectl(c, "-n", h.System, "get", "pdb", name, "-o", "jsonpath={.status.currentHealthy}"))
	})
}

// startWriter starts the pod NAME-0 with its claim on a machine. The pod adds a line to a file each time that it starts.
func (s *site) startWriter(name, class string, m machine, changes ...func(*h.Pod)) {
	pod := &h.Pod{Spec: corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(1)), Containers: []corev1.Container{{
		Name: "main", Image: "busybox:1.37", Command: []string{"sh", "-c", "echo started >>/data/starts; exec sleep 100000"},
		VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
	}}}}
	for _, change := range changes {
		change(pod)
	}
	s.Claim("data-"+name+"-0", class, "32Mi", h.On(m.name))
	s.Add(s.NewStatefulSet(name, pod.Spec, h.ClaimTemplate("data", class, "32Mi")))
	s.awaitStarts(name+"-0", 1)
}

func (s *site) awaitStarts(pod string, count int) {
	s.t.Helper()
	h.Eventually(s.t, func(c *assert.CollectT) {
		lines, err := s.TryIn(pod, "cat /data/starts")
		require.NoError(c, err)
		assert.Equal(c, count, strings.Count(lines, "started"))
	})
}

func (s *site) nodeOf(pod string) string {
	var found h.Pod
	s.Read(s.t, pod, &found)
	return found.Spec.NodeName
}

// starts counts by kubelet's Events how often a pod of this name has been started.
func (s *site) starts(t require.TestingT, pod string) (count int) {
	var events corev1.EventList
	require.NoError(t, s.List(s.t.Context(), &events, client.InNamespace(s.Name), client.MatchingFields{"involvedObject.name": pod, "reason": "Started"}))
	for _, event := range events.Items {
		count += int(event.Count)
	}
	return count
}

// movesOfSite lists the claims of this test that a move has been asked for.
func (s *site) movesOfSite(t require.TestingT) string {
	return s.Kubectl(t, "get", "localpathmoves", "-o", `jsonpath={.items[*].spec.claims[?(@.namespace=="`+s.Name+`")].name}`)
}
