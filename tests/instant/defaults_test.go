package instant_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestNoTornCopyIsMadeUnlessItIsAskedFor(t *testing.T) {
	p := startBusyPod(t, 2, "--freeze-limit=0")
	p.run(p.Command("sh", "-c", `while :; do echo 1<>"$0/large"; done`, p.target))
	_, err := p.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: "plain", SourceVolumeId: p.volume.GetVolumeId()})
	h.RequireCode(t, err, codes.InvalidArgument, "stop the pod first")

	clone := h.Kind{}.Request("clone", volumeSize)
	clone.VolumeContentSource = p.volume.AsSource()
	_, err = p.CreateVolume(t.Context(), clone)
	h.RequireCode(t, err, codes.InvalidArgument, "stop the pod first")

	_, err = p.Snapshot("torn", p.volume, "preferred")
	require.NoError(t, err)
}

func TestABackupToolsFreezeIsThePauseOfAnImageAndRefusedForADirectory(t *testing.T) {
	disk := h.NewDisk(t, "ext4", h.GiB)
	d := h.StartDriver(t, "--pool", "default="+disk.Path)
	pod := h.NewCgroups(t, 2).Pod()
	image, directory := d.Create("image", h.Image("ext4"), 16*h.MiB), d.Create("directory", h.Kind{}, h.MiB)
	target := d.Publish(image, pod.Mounting)
	require.NoError(t, os.WriteFile(filepath.Join(target, "word"), []byte("before"), 0o600))

	h.Run(t, "fsfreeze", "--freeze", target)
	snapshot, err := d.Snapshot("of-image", image, "required")
	// This fails if the driver has thawed what it did not freeze.
	h.Run(t, "fsfreeze", "--unfreeze", target)
	require.NoError(t, err)
	restored := d.Create("restored", image.Kind, 16*h.MiB, snapshot)
	again := d.Publish(restored)
	require.Equal(t, "before", h.Run(t, "cat", filepath.Join(again, "word")))
	d.Unpublish(restored, again)
	d.Unpublish(image, target)

	defer disk.Freeze()()
	_, err = d.Snapshot("of-directory", directory, "required")
	h.RequireCode(t, err, codes.InvalidArgument, "take fsfreeze out of the backup tool's hooks")
}

func TestOneCommandThawsWhatADeadDriverHasLeft(t *testing.T) {
	p := startBusyPod(t, 2)
	p.image = p.Create("image", h.Image("ext4"), 16*h.MiB)
	target := p.Publish(p.image, p.Mounting)
	h.Run(t, "mount", "-o", "remount,bind,strictatime", target)
	guard, outcome := p.catchPause()
	h.Eventually(t, func(c *assert.CollectT) { assert.True(c, seemsFrozen(target)) })
	require.NoError(t, unix.Kill(guard, unix.SIGKILL))
	p.Kill()
	require.Error(t, <-outcome)
	assert.True(t, p.IsPaused())

	assert.Contains(t, h.Run(t, h.Binary(), "thaw", "--state-dir", filepath.Join(p.Dir, "state"), p.cgroups.Flag()), "Thawed cgroup")
	assert.False(t, p.IsPaused())
	assert.False(t, isFrozen(t, target))
	p.Restart()
	p.Unpublish(p.image, target)
}

func TestAVolumeOverItsSizeIsStoppedBeforeItTakesPromisedRoom(t *testing.T) {
	for _, version := range []int{1, 2} {
		t.Run(fmt.Sprint("cgroup v", version), func(t *testing.T) {
			cgroups, disk := h.NewCgroups(t, version), h.NewDisk(t, "ext4", 2*h.GiB)
			d := h.StartDriver(t, cgroups.Flag(), "--pool", "default="+disk.Path)
			p := &busyPod{t: t, cgroups: cgroups, Driver: d, PodCgroup: cgroups.Pod()}
			p.volume = d.Create("greedy", h.Kind{}, 64*h.MiB)
			target, quiet := d.Publish(p.volume, p.Mounting), cgroups.Pod()
			other := d.Create("neighbour", h.Kind{}, 1200*h.MiB)
			neighbour := d.Publish(other, quiet.Mounting)

			writer := p.Command("sh", "-c", `while head -c 4M /dev/zero; do sleep 0.01; done >"$0/endless"`, target)
			p.run(writer)
			h.Eventually(t, func(c *assert.CollectT) { assert.True(c, p.IsPaused()) })
			_, err := h.Output(quiet.Command("fallocate", "-l", "1199M", filepath.Join(neighbour, "promised")))
			require.NoError(t, err)
			require.False(t, quiet.IsPaused())

			t.Log("The stop outlasts the driver, and ends once the disk has room to spare.")
			d.Kill()
			d.Restart()
			require.True(t, p.IsPaused())
			d.Unpublish(other, neighbour)
			d.Delete(other)
			h.Eventually(t, func(c *assert.CollectT) { assert.False(c, p.IsPaused()) })

			t.Log("It is stopped again before the disk is full, and can still be killed.")
			h.Eventually(t, func(c *assert.CollectT) { assert.True(c, p.IsPaused()) })
			_, available := h.Statfs(t, disk.Path)
			require.Greater(t, available, 64*h.MiB)
			kill := func(writer *exec.Cmd) {
				require.NoError(t, writer.Process.Kill())
				h.Eventually(t, func(c *assert.CollectT) {
					status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", writer.Process.Pid))
					assert.Contains(c, string(status), ") Z ")
				})
			}
			kill(writer)

			t.Log("A liveness probe has it started again and again, and that takes no more than half of the margin.")
			for round := 0; available > 64*h.MiB && round < 14; round++ {
				writer = p.Command("sh", "-c", `while head -c 1M /dev/zero; do sleep 0.002; done >>"$0/endless"`, target)
				p.run(writer)
				h.Eventually(t, func(c *assert.CollectT) { assert.True(c, p.Holds(writer) && p.IsPaused()) })
				kill(writer)
				_, available = h.Statfs(t, disk.Path)
			}
			require.Greater(t, available, 64*h.MiB)
		})
	}
}
