package control_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAReleaseOutlivesItsCommandAndItsController(t *testing.T) {
	s, controller, m := start(t, 10*h.MiB)
	node := m.Node.Name
	old := s.Claim("data", "localpath", "1Mi", h.On(node))
	s.Volume(s.Bound("data"))
	_, err := s.CLI("release", node)
	require.ErrorContains(t, err, "kubectl cordon "+node)

	t.Log("A finalizer holds the work up halfway.")
	s.Merge(old, `{"metadata":{"finalizers":["example.test/hold"]}}`)
	m.Kill()
	s.Remove(m.Node)
	command := h.StartProcess(t, h.Binary(), "release", node, "--kubeconfig", s.Kubeconfig())
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, command.Log(), "for claim data and its pods to go") })
	require.Contains(t, command.Log(), "is replaced with an empty one")
	command.Kill()
	controller.Kill()

	output, err := s.CLI("release", node, "--timeout=1s")
	require.Contains(t, output, "Joining the request")
	require.ErrorContains(t, err, "kubectl delete localpathrelease "+node)
	_, err = s.CLI("release", node, "--empty")
	require.ErrorContains(t, err, "a request with other options has not ended")

	s.StartController()
	s.Merge(old, `{"metadata":{"finalizers":null}}`)
	s.Kubectl(t, "wait", "--for=condition=Ready", "localpathrelease/"+node, "--timeout", h.Patience.String())
	var successor h.Claim
	s.Read(t, "data", &successor)
	require.NotEqual(t, old.UID, successor.UID)
	require.Len(t, m.Volumes(t), 1, "the data stays")
}
