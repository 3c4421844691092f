// Package realnode_test runs the shipped manifests on a node as people run one: Linux 6.12, systemd, cgroup v2 with the
// systemd driver, enforced limits and project quotas. That node is an emulated guest. The cluster's other node is the usual kind.
package realnode_test

import (
	"cmp"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const usual, guest = "n1.dc1.example.test", "n2.dc1.example.test"

var cluster *h.Cluster

func TestMain(m *testing.M) {
	given, _ := time.ParseDuration(os.Getenv("LOCALPATH_PATIENCE"))
	h.Patience = cmp.Or(given, 10*time.Minute)
	h.Main(func() int {
		return h.Share(m, &cluster, 1, func(c *h.Cluster) error {
			// The controllers are placed before the guest joins.
			if err := c.Install(); err != nil {
				return err
			}
			_, err := c.Try("add-guest", "n2", guest, "n2")
			return err
		})
	})
}

func newSpace(t *testing.T) *h.Space {
	t.Helper()
	s := cluster.NewSpace(t)
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := s.Try("node", "n2", "tail", "-n", "20", "/var/log/kubelet.log")
			t.Log(log)
		}
	})
	awaitDriver(s)
	return s
}

func driverPod(t require.TestingT, s *h.Space) *h.Pod {
	var pods corev1.PodList
	require.NoError(t, s.List(s.T.Context(), &pods, client.InNamespace(h.System),
		client.MatchingLabels{"app.kubernetes.io/component": "node"}, client.MatchingFields{"spec.nodeName": guest}))
	require.Len(t, pods.Items, 1)
	return &pods.Items[0]
}

func awaitDriver(s *h.Space) {
	s.T.Helper()
	s.Kubectl(s.T, "-n", h.System, "rollout", "status", "daemonset/localpath-node", "--timeout", h.Patience.String())
	h.Eventually(s.T, func(c *assert.CollectT) {
		statuses := driverPod(c, s).Status.ContainerStatuses
		assert.True(c, len(statuses) == 1 && statuses[0].Ready)
	})
}

// awaitLogged waits for a line in the log of the guest's driver.
func awaitLogged(s *h.Space, pattern string) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		assert.Regexp(c, pattern, s.Kubectl(c, "-n", h.System, "logs", driverPod(c, s).Name))
	})
}

func onGuest(pod *h.Pod) { h.Needing(corev1.LabelHostname, "n2")(pod) }

func limited(pod *h.Pod) {
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("200m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
	}
}

func TestTheNodeHasPodCgroupsQuotasAndTheTracker(t *testing.T) {
	s := newSpace(t)
	s.Claim("data", "localpath", "16Mi")
	s.Pod("limited", h.Using("data"), onGuest, limited)
	pod := s.Running("limited")

	require.Equal(t, "systemd", s.Shell(t, "n2", "cat /proc/1/comm"))
	require.Equal(t, "67108864", s.Shell(t, "n2", "cat "+cgroupOf(s, pod)+"/memory.max"))
	_, err := s.TryIn("limited", "dd if=/dev/zero of=/data/large bs=1M count=20")
	require.ErrorContains(t, err, "quota exceeded")

	h.Eventually(t, func(c *assert.CollectT) {
		output, err := s.CLI("df", "-o", "wide")
		require.NoError(c, err)
		assert.Regexp(c, `(?m)^n2\S* .* true +false +tracker `, output)
	})
	require.Contains(t, s.Localpath("doctor", "node/"+guest), "use the tracker")
	require.Regexp(t, "use the tracker|use the scan, .* since .+", s.Localpath("doctor", "node/"+usual))
}
