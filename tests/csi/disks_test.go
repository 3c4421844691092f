package csi_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func awaitPoolProblem(t *testing.T, d *h.Driver, pattern string) {
	t.Helper()
	h.Eventually(t, func(c *assert.CollectT) {
		response, err := d.NodeGetStorageHealth(t.Context(), &csi.NodeGetStorageHealthRequest{})
		require.NoError(c, err)

		var messages []string
		for _, health := range response.GetBackendHealth() {
			messages = append(messages, health.GetMessage())
		}
		assert.Regexp(c, pattern, strings.Join(messages, "\n"))
	})
}

func inPool(name string) h.Kind { return h.Kind{Parameters: map[string]string{"pool": name}} }

func TestAFrozenPoolWaitsAloneAndTheDriverCanStillBeRestarted(t *testing.T) {
	for fsType, options := range map[string]string{"ext4": "noatime", "xfs": "nodiratime", "btrfs": "relatime"} {
		t.Run(fsType, func(t *testing.T) {
			cold, warm := h.NewDisk(t, fsType, h.GiB, options), h.NewDisk(t, "ext4", 100*h.MiB)
			d := h.StartDriver(t, "--pool", "cold="+cold.Path+"/pool", "--pool", "warm="+warm.Path)
			held := d.Create("held", inPool("cold"), 10*h.MiB)
			target := d.Publish(held)
			stamp(t, held.Kind, target, 1)
			thaw := cold.Freeze()

			for _, round := range []string{"before", "after"} {
				d.Create("any-"+round, h.Kind{}, h.MiB)
				require.DirExists(t, filepath.Join(warm.Path, "any-"+round), "though the frozen pool has more room")

				_, err := d.CreateVolume(t.Context(), inPool("cold").Request("waits", h.MiB))
				h.RequireCode(t, err, codes.Unavailable, "is stalled, because its filesystem is frozen")
				_, err = d.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: "held"})
				h.RequireCode(t, err, codes.Unavailable, "stalled")
				require.Equal(t, "INACCESSIBLE PoolOffline", healthOf(t, d, held))
				awaitPoolProblem(t, d, "^pool cold .* is stalled[^\n]*$")

				// A thread that had written to the frozen disk would keep the process from ending.
				if round == "before" {
					d.Restart()
				}
			}
			d.Unpublish(held, target)

			thaw()
			d.Create("waits", inPool("cold"), h.MiB)
			requireHolds(t, d, held, 1)
			awaitPoolProblem(t, d, "^$")
		})
	}
}

func TestAPoolThatKeepsNoAccessTimesIsNotTakenForFrozen(t *testing.T) {
	d, disk := start(t, "ext4")
	v := d.Create("v", h.Kind{}, h.MiB)
	target := d.Publish(v)
	stamp(t, v.Kind, target, 1)
	d.Unpublish(v, target)

	h.Run(t, "touch", "-a", "-d", "2001-01-01", disk.Path+"/.localpath")
	h.Run(t, "chattr", "+A", disk.Path+"/.localpath")
	requireHolds(t, d, v, 1)

	h.Run(t, "chattr", "-A", disk.Path+"/.localpath")
	d.Kill()
	h.Eventually(t, func(c *assert.CollectT) {
		assert.NoError(c, unix.Mount("", disk.Path, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	})
	d.Restart()
	requireHolds(t, d, v, 1)
}

// acceptOnNode accepts the new filesystem of a volume's pool as its message says, and returns the file that it has made.
func acceptOnNode(t *testing.T, d *h.Driver, v h.Volume) string {
	t.Helper()
	_, err := d.NodePublishVolume(t.Context(), d.PublishRequest(v))
	h.RequireCode(t, err, codes.Unavailable, "make the file")

	consent := regexp.MustCompile(`make the file (\S+)\)`).FindStringSubmatch(err.Error())[1]
	require.NoError(t, os.WriteFile(consent, nil, 0o600))
	return consent
}

func TestACopyOfAPoolOnAnotherFilesystemWaitsToBeAccepted(t *testing.T) {
	for _, fsType := range []string{"ext4", "xfs", "btrfs"} {
		t.Run(fsType, func(t *testing.T) {
			old, copied := h.NewDisk(t, fsType, 320*h.MiB), h.NewDisk(t, fsType, 320*h.MiB)
			d := h.StartDriver(t, "--pool", "default="+old.Path)
			v := d.Create("v", h.Kind{}, h.MiB)
			stamp(t, v.Kind, old.Path+"/v", 1)

			// As after a reboot, the two disks come back on each other's devices.
			d.Kill()
			old.Unmount()
			copied.Unmount()
			copied.Mount()
			old.Mount()
			d.Restart()
			requireHolds(t, d, v, 1)

			h.Run(t, "cp", "-a", old.Path+"/.", copied.Path)
			uncover := copied.Cover(old.Path)
			requireWaits := func() {
				t.Helper()
				_, err := d.NodePublishVolume(t.Context(), d.PublishRequest(v))
				h.RequireCode(t, err, codes.Unavailable, "--keep-volumes")
			}
			requireWaits()
			d.Kill()
			require.NoError(t, os.RemoveAll(d.Dir+"/state"))
			d.Restart()
			requireWaits()

			consent := acceptOnNode(t, d, v)
			requireHolds(t, d, v, 1)
			require.NoFileExists(t, consent)

			// The former disk is now the stale copy.
			uncover()
			requireWaits()
		})
	}
}

func TestAMountOnAFullDiskIsKnownAfterARestart(t *testing.T) {
	disk := h.NewDisk(t, "ext4", 32*h.MiB)
	d := h.StartDriver(t, "--pool", "default="+disk.Path)
	v := d.Create("v", h.Kind{}, h.MiB)
	d.Unpublish(v, d.Publish(v))
	h.Eventually(t, func(c *assert.CollectT) {
		_ = write(filepath.Join(disk.Path, rand.Text()), pattern(1, h.GiB))
		assert.ErrorIs(c, write(filepath.Join(disk.Path, rand.Text()), pattern(1, 4*h.KiB)), unix.ENOSPC)
	})

	target := d.Publish(v)
	stored, err := os.ReadFile(disk.Path + "/.localpath/volumes/v.json")
	require.NoError(t, err)
	require.NotContains(t, string(stored), target, "the disk is not full")

	d.Restart()
	_, err = d.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: "v"})
	h.RequireCode(t, err, codes.FailedPrecondition, "still mounted at "+target)

	d.Unpublish(v, target)
	d.Delete(v)
	require.Empty(t, names(t, d.Dir, "state", "publications"))
}

func tryClone(t *testing.T, d *h.Driver, source h.Volume, kind h.Kind, size int64) error {
	t.Helper()
	request := kind.Request("clone", size)
	request.VolumeContentSource = source.AsSource()
	_, err := d.CreateVolume(t.Context(), request)
	return err
}

func TestACopyThatItsTargetCannotHoldIsRefusedWithBothSizes(t *testing.T) {
	d, disk := start(t, "xfs")
	large := d.Create("large", h.Kind{}, h.MiB)
	require.NoError(t, write(disk.Path+"/large/data", pattern(1, 30*h.MiB)))
	before, err := os.Stat(disk.Path + "/.localpath/staging")
	require.NoError(t, err)
	err = tryClone(t, d, large, h.Image("ext4"), 10*h.MiB)
	h.RequireCode(t, err, codes.OutOfRange, "holds 30Mi, but the new volume is held to 10Mi")
	after, err := os.Stat(disk.Path + "/.localpath/staging")
	require.NoError(t, err)
	require.Equal(t, before.ModTime(), after.ModTime(), "something was written")

	// Empty files take hardly any room, so it shows only in the image that they are more than it has inodes.
	require.NoError(t, os.Remove(disk.Path+"/large/data"))
	for i := range 9000 {
		require.NoError(t, os.WriteFile(fmt.Sprint(disk.Path, "/large/", i), nil, 0o600))
	}
	err = tryClone(t, d, large, h.Image("ext4"), 2*h.MiB)
	h.RequireCode(t, err, codes.OutOfRange, "in 9001 files, and its copy filled the new volume of 2Mi")
	awaitEmpty(t, disk.Path, ".localpath/staging")
	require.NoError(t, tryClone(t, d, large, h.Kind{}, 2*h.MiB))
}

func TestAnImageThatIsRemovedUnderItsPodSaysToCopyTheDataOut(t *testing.T) {
	d, disk := start(t, "ext4")
	v := d.Create("v", h.Image("ext4"), h.MiB)
	target := d.Publish(v)
	stamp(t, v.Kind, target, 1)
	require.NoError(t, os.RemoveAll(disk.Path+"/v"))

	_, err := d.NodePublishVolume(t.Context(), d.PublishRequest(v))
	h.RequireCode(t, err, codes.NotFound, "copy the data out of that pod first")
	requireStamp(t, v.Kind, target, 1)

	d.Unpublish(v, target)
	_, err = d.NodePublishVolume(t.Context(), d.PublishRequest(v))
	h.RequireCode(t, err, codes.NotFound, "all the claims that must be replaced together")
}
