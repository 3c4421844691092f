package e2e_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// deleteNode also removes the Node's pods, which Kubernetes would do a minute later.
func deleteNode(s *h.Space, name string) {
	s.T.Helper()
	require.NoError(s.T, client.IgnoreNotFound(s.Delete(context.Background(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})))
	require.NoError(s.T, s.DeleteAllOf(context.Background(), &h.Pod{}, client.InNamespace(h.System), client.MatchingFields{"spec.nodeName": name}, client.GracePeriodSeconds(0)))
}

func idOf(s *h.Space, name string) (id string) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		var node corev1.Node
		s.Read(c, name, &node)
		id = node.Labels[api.NodeIDLabel]
		assert.NotEmpty(c, id)
	})
	return id
}

func TestVolumesFollowTheirDisksAndNotAName(t *testing.T) {
	h.Long(t)
	// The first name is the address that the third node has inside the cluster's own network.
	const address, hostname = "10.250.0.13", "n3.dc1.example.test"
	longest := strings.Repeat(strings.Repeat("n", 49)+".", 5) + "n3x"
	require.Len(t, longest, 253)
	s := cluster.NewSpace(t)
	t.Cleanup(func() {
		s.Do(t, "remove", "n3")
		for _, name := range []string{address, hostname, longest} {
			deleteNode(s, name)
		}
	})
	s.Do(t, "add", "n3", address, address)
	s.Remove(writer(s, "localpath", onNode(address)))
	id := idOf(s, address)
	requireServedBy := func(name string) {
		t.Helper()
		// The label alone is no sign: the driver's old pod may register with the renamed kubelet before that ends it.
		h.Eventually(t, func(c *assert.CollectT) {
			var disks api.LocalPathNode
			s.Read(c, id, &disks)
			assert.Equal(c, name, disks.Spec.NodeName)
			assert.Equal(c, "node/"+name, s.Kubectl(c, "get", "nodes", "-o", "name", "-l", api.NodeIDLabel+"="+id))
		})
		pod := requireProof(s, "reader", h.Preferring(n1))
		require.Equal(t, name, pod.Spec.NodeName)
		s.Remove(pod)
	}

	t.Log("It comes back under a hostname, and its old Node object stays.")
	s.Do(t, "rename", "n3", hostname, "n3")
	requireServedBy(hostname)
	deleteNode(s, address)

	t.Log("Its Node object is deleted and made again.")
	s.Do(t, "stop", "n3", "kubelet")
	deleteNode(s, hostname)
	s.Do(t, "start", "n3", "kubelet")
	requireServedBy(hostname)

	t.Log("It takes the longest name there is.")
	s.Do(t, "rename", "n3", longest, "n3")
	deleteNode(s, hostname)
	requireServedBy(longest)
	s.Claim("new", "localpath", "1Mi")
	s.Pod("new", h.Using("new"), onNode("n3"))
	s.Remove(s.Running("new"))

	t.Log("A new machine takes its first name and label.")
	s.Do(t, "remove", "n3")
	deleteNode(s, longest)
	s.Do(t, "add", "n3", address, address)
	require.NotEqual(t, id, idOf(s, address))
	s.Claim("fresh", "localpath", "1Mi")
	s.Pod("fresh", h.Using("fresh"), onNode(address))
	s.Remove(s.Running("fresh"))
	orphan := s.Pod("orphan", h.Using("data"), h.Preferring(address))
	s.Event("orphan", "FailedScheduling: 0/3 nodes.*3 node.s. .*(volume node affinity|PersistentVolume's node affinity)")
	s.Read(t, "orphan", orphan)
	require.Empty(t, orphan.Spec.NodeName)
}
