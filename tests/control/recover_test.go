package control_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAClaimDeletedByMistakeComesBack(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	class := s.Class(map[string]string{"keepDeleted": "1h", "subPath": "app"})
	claim := s.Claim("data", class, "4Mi", h.On(m.Node.Name))
	pv := s.Bound("data")
	dir := s.Volume(pv).Status.Path
	require.NoError(t, os.WriteFile(dir+"/big", make([]byte, 3*h.MiB), 0o600))
	s.Remove(claim)
	s.AwaitGone(pv)
	s.Listed("data .* Trashed")
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, 7)

	namesake := s.Claim("data", class, "1Mi")
	_, err := s.CLI("undelete", "-n", s.Name, "data")
	require.ErrorContains(t, err, "exists, and is for another volume")
	s.Remove(namesake)
	s.Localpath("undelete", "-n", s.Name, "data")
	back := s.Bound("data")
	require.FileExists(t, s.Volume(back).Status.Path+"/big")
	require.Equal(t, "app", back.Spec.CSI.VolumeAttributes["subPath"])
	require.Equal(t, "1h0m0s", back.Annotations["localpath.io/keep-deleted"])

	// The PV's annotation overrides the class.
	s.Merge(back, `{"metadata":{"annotations":{"localpath.io/keep-deleted":"0"}}}`)
	s.Remove(&h.Claim{ObjectMeta: s.Meta("data")})
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, 10)
}

func TestARebuiltClusterGetsItsDataBack(t *testing.T) {
	s, controller, m := start(t, 10*h.MiB)
	claim := s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	pv := s.Bound("data")
	object := s.Volume(pv)
	proof, id := seed(t, object.Status.Path), m.ID
	controller.Kill()
	m.Kill()
	s.Remove(claim)
	require.NoError(t, s.Delete(t.Context(), pv))
	s.Merge(pv, `{"metadata":{"finalizers":null}}`)
	s.Kubectl(t, "delete", "localpathvolumes,localpathnodes,nodes", "--all")
	require.NoError(t, os.RemoveAll(m.Dir+"/plugins"))

	controller.Start()
	m.Join(s.Name+"-new", nil)
	require.Equal(t, id, m.ID)
	s.Diagnosis("no PV owns .*localpath import " + pv.Name)
	s.Localpath("import", "--all")
	require.Equal(t, proof, s.Volume(s.Bound("data")).Status.Path+"/proof")
	require.FileExists(t, proof)
}

func TestAReplacedDiskIsAcceptedByCommand(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	object := s.Volume(s.Bound("data"))
	_, err := s.CLI("accept-disk", m.Node.Name, "default")
	require.ErrorContains(t, err, "nothing to accept")

	// The node is held between its two reports: the volume's is out, and the pool's is not.
	m.Kill()
	h.Run(t, "find", m.Pool, "-mindepth", "1", "-delete")
	s.Kubectl(t, "patch", "localpathvolume", object.Name, "--subresource=status", "--type=merge", "-p", `{"status":{"phase":"Unavailable","reason":"PoolOffline"}}`)
	early := h.StartProcess(t, h.Binary(), "accept-disk", m.Node.Name, "default", "--dry-run", "--kubeconfig", s.Kubeconfig())
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, early.Log(), "the node to report on pool default") })
	m.Start()
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, early.Log(), "given up for lost") })

	s.Diagnosis("offline.*localpath accept-disk "+m.Node.Name+" default", "-n", s.Name, "data")
	s.Localpath("accept-disk", m.Node.Name, "default")
	s.Event("data", "DataMissing.*no empty one is made")
	require.Empty(t, m.Volumes(t))
}

func TestAnAcceptedDiskThatReturnsIsGuardedAgain(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	proof, own, aside := seed(t, s.Volume(s.Bound("data")).Status.Path), m.Pool+"/.localpath", m.Pool+"/aside"
	marker, err := os.ReadFile(own + "/pool.json")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(own+"/pool.json", []byte("{"), 0o600))
	s.Diagnosis("node/" + m.Node.Name + ".*offline")
	_, err = s.CLI("accept-disk", m.Node.Name, "default")
	require.ErrorContains(t, err, "not offline for a missing disk")

	require.NoError(t, os.Rename(own, aside))
	require.NoError(t, os.WriteFile(aside+"/pool.json", marker, 0o600))
	s.Diagnosis("node/" + m.Node.Name + ".*accept-disk")
	// The disk returns before the node has heard the order.
	m.Kill()
	command := h.StartProcess(t, h.Binary(), "accept-disk", m.Node.Name, "default", "--kubeconfig", s.Kubeconfig())
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, command.Log(), "the pool to come online") })
	require.NoError(t, os.Rename(aside, own))
	m.Start()
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, command.Log(), "nothing is given up") })

	require.NoError(t, os.Rename(own, aside))
	s.Diagnosis("node/" + m.Node.Name + ".*accept-disk")

	// An order that the driver's restart has outlived is not given again unasked.
	m.Kill()
	command = h.StartProcess(t, h.Binary(), "accept-disk", m.Node.Name, "default", "--kubeconfig", s.Kubeconfig())
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, command.Log(), "the pool to come online") })
	m.Start()
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, command.Log(), "the order has lapsed") })
	require.NoDirExists(t, own)
	require.FileExists(t, proof)
}

func TestAVanishedNodeRemovesOnlyWhatWasOrderedWhenItReturns(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	class := s.Class(map[string]string{"nodeLossGrace": "1s"})
	deleted := s.Claim("deleted", class, "1Mi", h.On(m.Node.Name))
	s.Claim("kept", class, "1Mi", h.On(m.Node.Name))
	pv, proof := s.Bound("deleted"), seed(t, s.Volume(s.Bound("kept")).Status.Path)
	m.Kill()
	s.Remove(m.Node)
	s.Event("kept", "NodeGone.*the claim waits")
	s.Diagnosis("is gone.*localpath release", "-n", s.Name, "kept")
	s.Remove(deleted)
	s.AwaitGone(pv)
	require.Len(t, m.Volumes(t), 2)

	m.Join(s.Name+"-back", nil)
	m.AwaitVolumes(1)
	require.FileExists(t, proof)
	s.Diagnosis("has been renamed.*localpath repin", "-n", s.Name, "kept")
}

func TestMissingDataFreesItsRoomAndItsPath(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	class := s.Class(map[string]string{"pathPattern": "{{ .PVC.Namespace }}/{{ .PVC.Name }}"}, h.Retain)
	lose := func() *corev1.PersistentVolume {
		claim := s.Claim("data", class, "4Mi", h.On(m.Node.Name))
		pv := s.Bound("data")
		require.Equal(t, m.Pool+"/"+s.Name+"/data", s.Volume(pv).Status.Path)
		require.NoError(t, os.Remove(s.Volume(pv).Status.Path))
		s.Remove(claim)
		h.Eventually(t, func(c *assert.CollectT) {
			s.Read(c, pv.Name, pv)
			assert.Equal(c, corev1.VolumeReleased, pv.Status.Phase)
		})
		return pv
	}
	for _, pv := range []*corev1.PersistentVolume{lose(), lose()} {
		s.Remove(pv)
	}
	awaitCapacity(s, class, api.NodeIDLabel, m.ID, 10)
	h.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, "[]", s.Localpath("ls", "-o", "json")) })
}

func TestAnEphemeralPoolReportsItsVolumesLost(t *testing.T) {
	s := newSpace(t)
	s.StartController()
	m := s.NewMachine(10 * h.MiB)
	require.NoError(t, os.WriteFile(m.Dir+"/config.yaml", fmt.Appendf(nil, "pools: {scratch: {path: %s, ephemeral: true}}", m.Pool), 0o600))
	m.Join(s.Name, nil)
	s.Claim("data", s.Class(map[string]string{"nodeLoss": "recreate"}), "1Mi", h.On(s.Name))
	s.Volume(s.Bound("data"))
	s.Event("data", "RecreateNotAllowed.*controller.recreateLostClaims")
	m.Kill()
	h.Run(t, "find", m.Pool, "-mindepth", "1", "-delete")
	m.Start()
	s.Event("data", "VolumeLost.*controller.recreateLostClaims")
	s.Claim("next", "localpath", "1Mi", h.On(s.Name))
	s.Bound("next")
	require.Len(t, m.Volumes(t), 1)
}

func TestARescuedPVsNewClaimIsNeverReplaced(t *testing.T) {
	s, _, m := start(t, 10*h.MiB, "--recreate-lost-claims")
	claim := s.Claim("rescue", "localpath", "1Mi", h.On(m.Node.Name))
	pv := s.Bound("rescue")
	s.Merge(pv, `{"metadata":{"labels":{"localpath.io/replacing":"set"},"annotations":{"localpath.io/replacing-claim":"an-earlier-claim"}}}`)
	h.Eventually(t, func(c *assert.CollectT) { assert.NotContains(c, s.Bound("rescue").Labels, "localpath.io/replacing") })
	s.Read(t, "rescue", claim)
	require.Nil(t, claim.DeletionTimestamp)
}
