package csi_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestDataOutlivesPodsAndTheDriver(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind h.Kind) {
		d, disk := start(t, "ext4")
		v := d.Create("v", kind, 16*h.MiB)
		first := d.Publish(v)
		if !kind.Block {
			require.Empty(t, names(t, first))
		}
		stamp(t, kind, first, 1)
		loops := disk.Loops()
		for _, device := range loops {
			require.Equal(t, "1", h.Run(t, "cat", "/sys/block/"+filepath.Base(device)+"/loop/dio"))
		}

		d.Restart()
		d.Create("v", kind, 16*h.MiB)
		second := d.Publish(v)
		require.Equal(t, loops, disk.Loops(), "the loop device is found again")
		requireStamp(t, kind, second, 1)
		_, err := d.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: "v"})
		h.RequireCode(t, err, codes.FailedPrecondition, "still mounted")
		d.Unpublish(v, first)
		stamp(t, kind, second, 2)
		d.Unpublish(v, second)
		requireHolds(t, d, v, 2)

		d.Delete(v)
		awaitEmpty(t, disk.Path, ".localpath/trash")
		require.Equal(t, []string{".localpath", "lost+found"}, names(t, disk.Path))
	})
}

func TestReadOnlyIsReadOnly(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind h.Kind) {
		d, _ := start(t, "ext4")
		v := d.Create("v", kind, 16*h.MiB)
		writable := d.Publish(v)
		stamp(t, kind, writable, 1)
		target := d.Publish(v, readOnly)
		require.Error(t, write(dataPath(kind, target), pattern(2, stampSize)))
		requireStamp(t, kind, target, 1)
		stamp(t, kind, writable, 3)
		d.Unpublish(v, target)
		d.Unpublish(v, writable)
	})
}

// The driver's container and kubelet are in different mount namespaces, and a remount does not cross from one to the other.
func TestFlagsReachKubeletsNamespace(t *testing.T) {
	d, _ := start(t, "ext4")
	pods := filepath.Join(d.Dir, "pods")
	require.NoError(t, os.Mkdir(pods, 0o700))
	h.Run(t, "mount", "--bind", "--make-shared", pods, pods)
	defer h.Run(t, "umount", "-R", pods)
	kubelet := h.StartProcess(t, "unshare", "--mount", "--propagation", "unchanged", "sh", "-c", "echo ready; exec sleep 1000")
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, kubelet.Log(), "ready") })

	target := d.Publish(d.Create("v", h.Kind{}, h.MiB), readOnly, func(request *csi.NodePublishVolumeRequest) {
		request.VolumeCapability.GetMount().MountFlags = []string{"noexec", "noatime"}
	})
	require.Equal(t, "ro,noexec,noatime", h.Run(t, "findmnt", "-N", strconv.Itoa(kubelet.PID()), "-no", "VFS-OPTIONS", target))
}

func TestAWritableBindLeftByACrashIsMadeReadOnly(t *testing.T) {
	d, disk := start(t, "ext4")
	v := d.Create("v", h.Kind{}, h.MiB)
	request := d.PublishRequest(v)
	request.Readonly = true
	scratch := filepath.Join(d.Dir, "state", "scratch", "left")
	for _, path := range []string{request.GetTargetPath(), scratch} {
		require.NoError(t, os.MkdirAll(path, 0o700))
		h.Run(t, "mount", "--bind", filepath.Join(disk.Path, "v"), path)
	}
	d.Restart()
	_, err := d.NodePublishVolume(t.Context(), request)
	require.NoError(t, err)
	require.ErrorIs(t, os.WriteFile(filepath.Join(request.GetTargetPath(), "x"), nil, 0o600), unix.EROFS)
	require.Equal(t, []string{request.GetTargetPath()}, d.Mounts())

	request.Readonly = false
	_, err = d.NodePublishVolume(t.Context(), request)
	h.RequireCode(t, err, codes.AlreadyExists, "read-only true")
}

func TestReadWriteOncePodHoldsAcrossARestart(t *testing.T) {
	d, _ := start(t, "ext4")
	v := d.Create("v", h.Kind{}, h.MiB)
	first := d.Publish(v, func(request *csi.NodePublishVolumeRequest) {
		request.VolumeCapability.AccessMode.Mode = csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER
	})
	d.Restart()
	_, err := d.NodePublishVolume(t.Context(), d.PublishRequest(v))
	h.RequireCode(t, err, codes.FailedPrecondition, "ReadWriteOncePod")
	// After a reboot the record still lists the first pod, but the kernel does not.
	require.NoError(t, unix.Unmount(first, 0))
	d.Publish(v)
}

func TestTheRootHasItsOwnerModeAndLabel(t *testing.T) {
	d, disk := start(t, "ext4")
	// This is how a directory looks where SELinux is on.
	require.NoError(t, unix.Setxattr(filepath.Join(disk.Path, ".localpath/staging"), "security.selinux", []byte("system_u:object_r:var_lib_t:s0\x00"), 0))
	plain := d.Publish(d.Create("plain", h.Kind{}, h.MiB))
	label := make([]byte, 100)
	length, err := unix.Getxattr(plain, "security.selinux", label)
	require.NoError(t, err)
	require.Equal(t, "system_u:object_r:container_file_t:s0\x00", string(label[:length]))
	require.Equal(t, "0:0 777\n0:0 700\n0:0 600", h.Run(t, "stat", "-c", "%u:%g %a", plain, disk.Path, filepath.Join(d.Dir, "csi.sock")))

	for _, limit := range []string{"preferred", "required"} {
		kind := h.Kind{Parameters: map[string]string{"uid": "999", "gid": "70", "mode": "2750", "sizeLimit": limit}}
		require.Equal(t, "999:70 2750", h.Run(t, "stat", "-c", "%u:%g %a", d.Publish(d.Create(limit, kind, h.MiB))))
	}
}

func TestUnpublishNeverRemovesContents(t *testing.T) {
	d, _ := start(t, "ext4")
	dir := h.TempDir(t)
	stamp(t, h.Kind{}, dir, 1)
	for _, target := range []string{dir, dataPath(h.Kind{}, dir)} {
		_, err := d.NodeUnpublishVolume(t.Context(), &csi.NodeUnpublishVolumeRequest{VolumeId: "v", TargetPath: target})
		require.Error(t, err)
	}
	requireStamp(t, h.Kind{}, dir, 1)
}

func TestASecondDriverDoesNotStart(t *testing.T) {
	d, _ := start(t, "ext4")
	_, err := h.Output(h.Command(h.Binary(), d.Args...))
	require.ErrorContains(t, err, "another process serves")
	d.Create("v", h.Kind{}, h.MiB)
}
