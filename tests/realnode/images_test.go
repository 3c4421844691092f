package realnode_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// scatter writes each number to two places that lie 20 MiB apart.
const scatter = `put() { printf '%-4095s\n' $n | dd of=$0 bs=4096 seek=$1 conv=notrunc,fsync 2>/dev/null; }
while n=$((n + 1)); do put 0; put 5120; touch /tmp/counting; done`

func TestImagesAndBlockVolumesAreTracked(t *testing.T) {
	h.Long(t)
	asDevice := func(pod *h.Pod) {
		container := &pod.Spec.Containers[0]
		container.VolumeDevices, container.VolumeMounts = []corev1.VolumeDevice{{Name: container.VolumeMounts[0].Name, DevicePath: "/dev/data"}}, nil
	}
	for name, kind := range map[string]struct {
		claim        func(*h.Claim)
		pod          func(*h.Pod)
		file, cloned string
	}{
		"image": {func(*h.Claim) {}, func(*h.Pod) {}, "/data/file", "/clone/file"},
		"block": {h.Block, asDevice, "/dev/data", "/dev/data"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t)
			s.Claim("data", "localpath-strict", "64Mi", kind.claim)
			s.Pod("writer", h.Using("data"), kind.pod, onGuest, func(pod *h.Pod) { pod.Spec.Containers[0].Command = []string{"sh", "-ec", scatter, kind.file} })
			s.Running("writer")
			s.In("writer", "until [ -e /tmp/counting ]; do sleep 1; done")

			s.Claim("clone", "localpath-strict", "64Mi", kind.claim, h.From("PersistentVolumeClaim", "data"))
			s.Pod("reader", h.Using("clone"), kind.pod, onGuest)
			s.Running("reader")
			awaitLogged(s, `Paused a volume.*`+s.Bound("data").Name+`.*tracked\W+true`)

			var first, second int
			_, err := fmt.Sscan(s.In("reader", "for at in 0 5120; do dd if="+kind.cloned+" bs=4096 skip=$at count=1 2>/dev/null; done"), &first, &second)
			require.NoError(t, err)
			require.Contains(t, []int{first, first - 1}, second)
		})
	}
}
