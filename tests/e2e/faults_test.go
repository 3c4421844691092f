package e2e_test

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestPublishingNeedsNoAPIServer(t *testing.T) {
	s := cluster.NewSpace(t)
	s.Claim("image", "localpath-strict", "16Mi")
	pod := writer(s, "localpath", onNode("n1"), h.Using("image"))
	s.In("data", "echo kept >/image/proof; sync /image/proof /image")

	t.Log("The node is cut off, and its driver is killed. The new one serves under its last binding.")
	handle, driver := s.Bound("data").Name, driverPod(t, n1).Name
	s.Do(t, "link", "n1", "down")
	s.Shell(t, "n1", `for task in $(ctr -n k8s.io containers ls -q 'labels."io.kubernetes.pod.name"==`+driver+`,labels."io.cri-containerd.kind"==container'); do
		ctr -n k8s.io tasks kill -s KILL "$task" || true; done`)
	s.Do(t, "stop", "cp", "apiserver")
	const target = "/var/lib/kubelet/offline/mount"
	node := csi.NewNodeClient(s.DialDriver("n1"))
	h.Eventually(t, func(c *assert.CollectT) {
		_, err := node.NodePublishVolume(t.Context(), &csi.NodePublishVolumeRequest{VolumeId: handle, TargetPath: target, VolumeCapability: h.Kind{}.Capability()})
		assert.NoError(c, err)
	})
	require.Equal(t, "kept", s.Shell(t, "n1", "cat "+target+"/proof"))
	s.Do(t, "start", "cp", "apiserver")
	s.Do(t, "link", "n1", "up")
	h.Eventually(t, func(c *assert.CollectT) { s.Kubectl(c, "get", "--raw", "/readyz") })
	s.Claim("after", "localpath", "1Mi", h.On(n1))
	s.Bound("after")

	t.Log("The node loses power, and its pod comes back with both volumes.")
	s.Do(t, "off", "n1")
	s.Do(t, "on", "n1")
	require.Equal(t, pod.UID, s.Running("data").UID)
	require.Equal(t, "kept\nkept", s.In("data", "cat /data/proof /image/proof"))
}

func TestAFullOrReadOnlyPoolAndACorruptRecord(t *testing.T) {
	s := cluster.NewSpace(t)
	s.Shell(t, "n1", "truncate -s 200M /opt/disk.img; mkfs.ext4 -qm0 /opt/disk.img; mkdir -p /mnt/disk; mount -o loop /opt/disk.img /mnt/disk")
	class := s.Class(map[string]string{"pool": "disk"})
	hog, corrupt := s.Claim("hog", class, "1Mi"), s.Claim("corrupt", class, "1Mi")
	pod := writer(s, class, onNode("n1"), h.Using("hog"), h.Using("corrupt"))
	hogged, damaged := s.Bound("hog"), s.Volume(s.Bound("corrupt"))
	s.In("data", "echo kept >/corrupt/proof")
	s.Remove(pod)
	// A pod that did this would be stopped before the disk was full.
	s.Shell(t, "n1", "cat /dev/zero >"+s.Volume(hogged).Status.Path+"/big || true; sync")

	t.Log("On a full disk a pod starts, and a deletion frees room.")
	s.Remove(requireProof(s, "on-full"))
	s.Remove(hog)
	s.AwaitGone(hogged)

	t.Log("A corrupt record stops only its own volume, and is not deleted.")
	s.Shell(t, "n1", "echo garbage >/mnt/disk/.localpath/volumes/"+damaged.Name+".json")
	restartDriver(s, n1)
	s.Event("corrupt", "RecordDamaged")
	s.Remove(corrupt)
	s.Event(damaged.Name, "RecordDamaged")
	require.Equal(t, "kept", s.Shell(t, "n1", "cat "+damaged.Status.Path+"/proof"))

	t.Log("A read-only pool serves what it has, and takes nothing new.")
	h.Eventually(t, func(c *assert.CollectT) { s.Shell(c, "n1", "mount -o remount,ro /mnt/disk") })
	restartDriver(s, n1)
	s.Remove(requireProof(s, "on-read-only"))
	s.Claim("new", class, "1Mi", h.On(n1))
	s.Event("new", "pool disk has 0 free")
}

func TestDeletingTheCRDsLosesNothing(t *testing.T) {
	h.Long(t)
	own := h.UpFor(t, h.Latest, 1)
	require.NoError(t, own.Install())
	own.StartSnapshotController(t)
	s := own.NewSpace(t)
	s.Shell(t, "n1", "truncate -s 200M /opt/disk.img; mkfs.ext4 -q /opt/disk.img; mkdir /mnt/disk; mount -o loop /opt/disk.img /mnt/disk")
	s.Kubectl(t, "-n", h.System, "create", "configmap", "localpath-config", "--from-literal", pools)
	s.Claim("offline", s.Class(map[string]string{"pool": "disk"}), "1Mi")
	s.Remove(writer(s, "localpath", h.Using("offline")))
	s.Snapshot("s", "data", "required")
	s.Taken("s")

	s.Kubectl(t, "delete", "-k", h.Project("deploy"))
	h.Eventually(t, func(c *assert.CollectT) { s.Shell(c, "n1", "umount /mnt/disk") })
	require.NoError(t, own.Install())

	s.Event("offline", "PoolOffline")
	s.Claim("restored", "localpath", "64Mi", h.From("VolumeSnapshot", "s"))
	requireProof(s, "reader", h.Using("restored"))
	require.Equal(t, "kept", s.In("reader", "cat /restored/proof"))
	require.Empty(t, s.Shell(t, "n1", "ls -A /mnt/disk"))
	require.NotContains(t, s.Shell(t, "n1", "ls /var/lib/localpath"), "_offline")
}
