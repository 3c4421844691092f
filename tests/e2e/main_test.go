// Package e2e_test installs deploy on clusters with real kubelets. It has one file for each feature.
// Tests that disturb a node or the driver run one at a time, before the others run together.
package e2e_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const (
	n1 = "n1.dc1.example.test"
	n2 = "n2.dc1.example.test"

	pools = `config.yaml=pools:
  default: {path: /var/lib/localpath, requireMount: false}
  disk: {path: /mnt/disk}
`
)

var cluster *h.Cluster

func TestMain(m *testing.M) {
	h.Main(func() int {
		return h.Share(m, &cluster, 2, func(c *h.Cluster) error {
			if err := c.Install(); err != nil {
				return err
			}
			_, err := c.Try("kubectl", "-n", h.System, "create", "configmap", "localpath-config", "--from-literal", pools)
			return err
		})
	})
}

func parallel(t *testing.T) *h.Space {
	t.Helper()
	t.Parallel()
	return cluster.NewSpace(t)
}

func onNode(label string) func(*h.Pod) { return h.Needing(corev1.LabelHostname, label) }

// writer makes a claim named data, and a pod of the same name that has written to it.
func writer(s *h.Space, class string, changes ...func(*h.Pod)) *h.Pod {
	s.T.Helper()
	s.Claim("data", class, "64Mi")
	s.Pod("data", append(changes, h.Using("data"))...)
	pod := s.Running("data")
	s.In("data", "echo kept >/data/proof; sync /data/proof /data")
	return pod
}

// requireProof starts a new pod on the writer's claim, and checks that it sees what was written.
func requireProof(s *h.Space, name string, changes ...func(*h.Pod)) *h.Pod {
	s.T.Helper()
	s.Pod(name, append(changes, h.Using("data"))...)
	pod := s.Running(name)
	require.Equal(s.T, "kept", s.In(name, "cat /data/proof"))
	return pod
}

func driverPod(t require.TestingT, node string) *h.Pod {
	var pods corev1.PodList
	require.NoError(t, cluster.List(context.Background(), &pods, client.InNamespace(h.System),
		client.MatchingLabels{"app.kubernetes.io/component": "node"}, client.MatchingFields{"spec.nodeName": node}))
	require.Len(t, pods.Items, 1)
	return &pods.Items[0]
}

func awaitDriver(s *h.Space, node string) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		statuses := driverPod(c, node).Status.ContainerStatuses
		assert.True(c, len(statuses) == 1 && statuses[0].Ready)
	})
}

func restartDriver(s *h.Space, node string) {
	s.T.Helper()
	s.Remove(driverPod(s.T, node))
	awaitDriver(s, node)
}
