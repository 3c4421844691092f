package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAPoolFollowsItsDisk(t *testing.T) {
	const mount = "mkdir -p /mnt/disk; mount -o loop /opt/disk.img /mnt/disk"
	s := cluster.NewSpace(t)
	class := s.Class(map[string]string{"pool": "disk"})
	s.Claim("early", class, "1Mi")
	s.Event("early", "on the root filesystem: mount its disk")
	s.Diagnosis("pool disk at /mnt/disk is offline")
	require.Empty(t, s.Shell(t, "n2", "ls -A /mnt"))

	// A disk that is mounted after the driver has started comes online.
	s.Shell(t, "n2", "truncate -s 300M /opt/disk.img; mkfs.ext4 -q /opt/disk.img; "+mount)
	s.Remove(writer(s, class))
	h.Eventually(t, func(c *assert.CollectT) { s.Shell(c, "n2", "umount /mnt/disk") })
	restartDriver(s, n2)

	pod := s.Pod("blocked", h.Using("data"))
	s.Event("blocked", "FailedMount.*pool disk at /mnt/disk is offline.*disk is probably not mounted")
	s.Event("data", "PoolOffline")
	s.Read(t, "blocked", pod)
	require.Equal(t, corev1.PodPending, pod.Status.Phase)
	require.Empty(t, s.Shell(t, "n2", "ls -A /mnt/disk"))

	s.Shell(t, "n2", mount)
	s.Running("blocked")
	require.Equal(t, "kept", s.In("blocked", "cat /data/proof"))
}
