package drains_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const eksLabel = "eks.amazonaws.com/nodegroup"

func apart(pod *h.Pod) {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
		TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "pg"}},
	}}}}
}

func (s *site) drainPlainly(m machine) {
	assert.Contains(s.t, s.mustDrain(m), "a node pool of EKS manages it, and its data must leave first")
}

func (s *site) drainAndKillControllers(m machine) {
	killed := make(chan struct{})
	go func() {
		defer close(killed)
		assert.EventuallyWithT(s.t, func(c *assert.CollectT) {
			assert.Contains(c, s.Kubectl(c, "get", "localpathevacuations", "-o", "jsonpath={.items[?(@.status.moves)].spec.node}"), m.name)
		}, h.Patience, 200*time.Millisecond)
		for _, each := range machines {
			_, err := s.Try("node", each.unit, "sh", "-c", `for pid in $(pidof localpath); do ! grep -qa ^controller /proc/$pid/cmdline || kill -KILL $pid; done`)
			assert.NoError(s.t, err)
		}
	}()
	defer func() { <-killed }()
	s.mustDrain(m)
}

func (s *site) drainWithNoWebhook(m machine) {
	setPort := func(port string) {
		s.Kubectl(s.t, "-n", h.System, "patch", "service/localpath-drains", "--type=json", "-p", `[{"op":"replace","path":"/spec/ports/0/targetPort","value":`+port+`}]`)
	}
	setPort("1")
	defer setPort("9443")
	// The API server keeps a connection that it has, so the controllers are restarted to close it.
	s.Kubectl(s.t, "-n", h.System, "delete", "pods", "-l", controllers)
	s.awaitReady()
	assert.NotContains(s.t, s.mustDrain(m), "drains.localpath.io")
}

// With nine replacements, every node is replaced in each of the three ways.
func TestNodesAreReplacedUnderDatabasesAndLoseNothing(t *testing.T) {
	h.Long(t)
	s := newSite(t)
	servers := s.StartPostgres("pg", "localpath", apart, h.OnRootMismatch).Scale(3)
	s.Kubectl(t, "-n", s.Name, "create", "pdb", "pg", "--selector=app=pg", "--max-unavailable=1")
	s.Claim("data-maria-0", "localpath-standby", "256Mi", h.On(machines[0].name))
	maria := s.StartMariaDB("maria", "localpath-standby")
	idle := s.Bound(s.Claim("idle", "localpath", "32Mi", h.On(machines[0].name)).Name)
	s.Shell(t, machines[0].unit, "echo kept >"+s.Volume(idle).Status.Path+"/file")
	s.Listed(`data-maria-0 .*Standby,Lag`)
	starts := map[string]int{"pg-0": 1, "pg-1": 1, "pg-2": 1, maria.Pod: 1}

	ways := []func(machine){s.drainPlainly, s.drainAndKillControllers, s.drainWithNoWebhook}
	count := h.Setting("REPLACEMENTS", len(ways))
	for n := range count {
		old := machines[0]
		s.addMachine()
		s.manage(eksLabel)
		s.awaitGuard(old)
		for pod := range starts {
			if s.nodeOf(pod) == old.name {
				starts[pod]++
			}
		}

		began := time.Now()
		ways[n*len(ways)/count](old)
		s.destroy(old)
		t.Logf("%s is gone after %s.", old.name, time.Since(began).Round(time.Second))

		for _, server := range servers {
			server.Check()
		}
		maria.RequireRows(maria.Acknowledged())
		for pod, want := range starts {
			h.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, want, s.starts(c, pod), "the starts of %s", pod) })
		}
	}

	s.Pod("reader", h.Using("idle"))
	s.Running("reader")
	require.Equal(t, "kept", s.In("reader", "cat /idle/file"))
}
