//go:build guest

package csi_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// The guest's kernel is one whose pauses harm io_uring, and it can mount cgroups as systemd does, with nsdelegate.
func TestGuestPausesFromAPrivateCgroupNamespaceButNotIOUring(t *testing.T) {
	mountPoint := h.TempDir(t)
	require.NoError(t, unix.Mount("none", mountPoint, "cgroup2", 0, "nsdelegate"))
	t.Cleanup(func() { _ = unix.Unmount(mountPoint, unix.MNT_DETACH) })
	cgroups := h.NewCgroups(t, 2)
	d := h.StartDriver(t, cgroups.Flag(), "--freeze-limit=1m", "--pool", "default="+h.NewDisk(t, "ext4", 64*h.MiB).Path)

	d.Kill()
	container := cgroups.Pod().Command("unshare", "--cgroup")
	d.Under(container.Path, container.Args[1:]...)
	d.Restart()
	t.Cleanup(d.Kill)

	// System call 425 is io_uring_setup.
	const writer = `$ARGV[1] and (syscall(425, 1, $p = "\0" x 120) >= 0 or die $!); open F, ">$ARGV[0]/file"; syswrite F, "x" while select(undef, undef, undef, 0.001) + 1`
	snapshotUnder := func(name, usesRing string) error {
		pod, v := cgroups.Pod(), d.Create(name, h.Kind{}, h.MiB)
		target := d.Publish(v, pod.Mounting)
		defer d.Unpublish(v, target)
		program := pod.Command("perl", "-e", writer, target, usesRing)
		require.NoError(t, program.Start())
		defer func() {
			pod.End()
			_ = program.Wait()
		}()
		h.Eventually(t, func(c *assert.CollectT) { assert.FileExists(c, filepath.Join(target, "file")) })
		_, err := d.Snapshot(name, v, "required")
		return err
	}
	require.NoError(t, snapshotUnder("plain", "0"))
	h.RequireCode(t, snapshotUnder("ring", "1"), codes.InvalidArgument, `"perl" uses io_uring`)
}
