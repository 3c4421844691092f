package control_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAClonedDiskDoesNotServeWhileItsOriginalMayLive(t *testing.T) {
	s, _, original := start(t, 10*h.MiB)
	s.Claim("data", "localpath", "1Mi", h.On(original.Node.Name))
	pv := s.Bound("data")
	s.Volume(pv)
	clone := s.NewMachine(10 * h.MiB)
	h.Run(t, "sh", "-ec", `cp -a "$0/plugins" "$1"; cp -a "$2/." "$3"`, original.Dir, clone.Dir, original.Pool, clone.Pool)
	// A Node that is cut off looks just like one that is dead.
	setReady(s, original, false)
	clone.Boot(s.Name+"-clone", map[string]string{api.NodeIDLabel: original.ID})

	s.Event(clone.Node.Name, "NodeIDInUse.* is bound to node "+original.Node.Name)
	h.Eventually(t, func(c *assert.CollectT) {
		code, why := h.Fetch(c, clone.Address, "/readyz")
		assert.Equal(c, http.StatusInternalServerError, code)
		assert.Contains(c, why, "is bound to node "+original.Node.Name)
		var node corev1.Node
		s.Read(c, clone.Node.Name, &node)
		assert.NotContains(c, node.Labels, api.NodeIDLabel)
	})
	require.NotContains(t, clone.Log(), "msg=Serving")

	// Once the original's Node is deleted the id moves, and the original stops serving.
	s.Remove(original.Node)
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, clone.Log(), "msg=Serving")
		assert.Contains(c, original.Log(), "does not serve")
		assert.Equal(c, clone.Node.Name, s.Volume(pv).Spec.NodeName)
	})
}

func TestANodeThatLostItsStateAndItsDiskKeepsItsIDAndMakesNothing(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	s.Volume(s.Bound("data"))
	h.Eventually(t, func(c *assert.CollectT) {
		var disks api.LocalPathNode
		s.Read(c, m.ID, &disks)
		assert.True(c, disks.Status.Pools[0].Held)
	})
	m.Kill()
	h.Run(t, "sh", "-ec", `rm -r "$0/plugins"; find "$1" -mindepth 1 -delete`, m.Dir, m.Pool)
	m.Start()
	s.Event("data", "PoolOffline.*disk is probably not mounted")
	require.Empty(t, h.Run(t, "ls", "-A", m.Pool))
}

func TestAMachineThatReturnsAfterANamesakeIsServedAgain(t *testing.T) {
	s, _, original := start(t, 10*h.MiB)
	name := original.Node.Name
	s.Claim("data", "localpath", "1Mi", h.On(name))
	s.Bound("data")
	original.Kill()
	s.Remove(original.Node)
	namesake := s.AddMachine(name, 10*h.MiB, nil)
	awaitCapacity(s, "localpath", api.NodeIDLabel, namesake.ID, 10)
	namesake.Kill()
	s.Remove(namesake.Node)

	original.Boot(name, nil)
	h.Eventually(t, func(c *assert.CollectT) {
		var disks api.LocalPathNode
		s.Read(c, original.ID, &disks)
		assert.Nil(c, disks.Spec.GoneSince)
		s.Read(c, namesake.ID, &disks)
		assert.NotNil(c, disks.Spec.GoneSince)
	})
}
