package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func checkStatefulSet(t *testing.T, s *h.Space) {
	t.Helper()
	s.Apply("statefulset.yaml")
	first := s.Running("db-0")
	require.Equal(t, "1000 1000", s.In("db-0", "echo kept >/data/proof; stat -c '%u %g' /data/proof"))
	s.Remove(first)
	require.Equal(t, first.Spec.NodeName, s.Running("db-0").Spec.NodeName)
	require.Equal(t, "kept\n2", s.In("db-0", "cat /data/proof; wc -l </data/started"))
}

func TestAStatefulSetKeepsItsDataOnOlderReleases(t *testing.T) {
	h.Long(t)
	for _, version := range []string{"1.29.4", "1.30.3"} {
		t.Run(version, func(t *testing.T) {
			old := h.UpFor(t, version, 2)
			require.NoError(t, old.Install())
			checkStatefulSet(t, old.NewSpace(t))
		})
	}
}

func TestAStatefulSetKeepsItsData(t *testing.T) { checkStatefulSet(t, parallel(t)) }

func TestANonRootPodWritesThroughFSGroup(t *testing.T) {
	s := parallel(t)
	class := s.Class(map[string]string{"mode": "0700"}, func(class *storagev1.StorageClass) { class.MountOptions = []string{"noexec"} })
	writer(s, class, func(pod *h.Pod) {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000)), FSGroup: new(int64(2000))}
	})
	require.Equal(t, "0:2000 2770", s.In("data", "stat -c '%u:%g %a' /data"))
	require.Contains(t, s.In("data", "grep ' /data ' /proc/mounts"), "noexec")
}

func TestReadOnlyAndReadWriteOncePod(t *testing.T) {
	s := parallel(t)
	s.Claim("data", "localpath", "1Mi", func(claim *h.Claim) { claim.Spec.AccessModes[0] = corev1.ReadWriteOncePod })
	s.Pod("first", onNode("n1"), h.Using("data"), func(pod *h.Pod) { pod.Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = true })
	first := s.Running("first")
	require.Contains(t, s.Shell(t, "n1", "findmnt -rno TARGET,OPTIONS | grep "+string(first.UID)), "/mount ro,")
	s.Pod("second", h.Using("data"))
	s.Event("second", "ReadWriteOncePod")
	s.Remove(first)
	s.Running("second")
	s.In("second", "touch /data/writable")
}

func TestDeleteRemovesTheDataAndRetainKeepsIt(t *testing.T) {
	s := parallel(t)
	s.Claim("kept", s.Class(nil, h.Retain), "1Mi")
	pod := writer(s, "localpath", onNode("n1"), h.Using("kept"))
	s.In("data", "echo kept >/kept/proof")
	deleted, retained := s.Bound("data"), s.Bound("kept")
	deletedPath := s.Volume(deleted).Status.Path
	require.Equal(t, "/var/lib/localpath/"+deleted.Name+"_"+s.Name+"_data", deletedPath)
	s.Remove(pod)
	s.Remove(&h.Claim{ObjectMeta: s.Meta("kept")})
	s.Remove(&h.Claim{ObjectMeta: s.Meta("data")})
	s.AwaitGone(deleted)
	s.Shell(t, "n1", "test ! -e "+deletedPath)

	// A retained PV can be bound to a new claim, as backup tools do.
	h.Eventually(t, func(c *assert.CollectT) {
		s.Read(c, retained.Name, retained)
		assert.Equal(c, corev1.VolumeReleased, retained.Status.Phase)
	})
	s.Merge(retained, `{"spec":{"claimRef":{"name":"data","uid":null,"resourceVersion":null}}}`)
	s.Claim("data", retained.Spec.StorageClassName, "1Mi", func(claim *h.Claim) { claim.Spec.VolumeName = retained.Name })
	requireProof(s, "heir", h.Preferring(n2))
}

func TestThePodExampleAndTheTopology(t *testing.T) {
	s := parallel(t)
	s.Apply("pod.yaml")
	node := s.Running("notes").Spec.NodeName
	s.Event("notes", "SizeNotEnforced")
	require.False(t, *s.Volume(s.Bound("notes")).Status.Enforced)
	var registered storagev1.CSINode
	s.Read(t, node, &registered)
	require.Equal(t, []string{api.NodeIDLabel}, registered.Spec.Drivers[0].TopologyKeys)
}
