package csi_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func configFile(t *testing.T, format string, args ...any) string {
	t.Helper()
	path := filepath.Join(h.TempDir(t), "config.yaml")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

func healthOf(t require.TestingT, d *h.Driver, v h.Volume) string {
	response, err := d.NodeGetVolumeHealth(context.Background(), &csi.NodeGetVolumeHealthRequest{VolumeId: v.GetVolumeId()})
	require.NoError(t, err)
	for _, entry := range response.GetVolumeHealth().GetHealthStatuses() {
		return entry.GetStatus().String() + " " + entry.GetReason()
	}
	return "healthy"
}

func awaitMetric(t *testing.T, address, pattern string) {
	t.Helper()
	h.Eventually(t, func(c *assert.CollectT) {
		_, metrics := h.Fetch(c, address, "/metrics")
		assert.Regexp(c, "(?m)^localpath_"+pattern+"$", metrics)
	})
}

func TestAMissingDiskIsReportedAndNothingIsWrittenInItsPlace(t *testing.T) {
	address := h.FreeAddress(t)
	d, disk := start(t, "ext4", "--http-address", address)
	v := d.Create("v", h.Kind{}, h.MiB)
	target := d.Publish(v)
	stamp(t, v.Kind, target, 1)
	d.Unpublish(v, target)
	disk.Unmount()
	for range 2 {
		_, err := d.NodePublishVolume(t.Context(), d.PublishRequest(v))
		h.RequireCode(t, err, codes.Unavailable, "disk is probably not mounted")
		_, err = d.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: "v"})
		h.RequireCode(t, err, codes.Unavailable, "offline")
		_, err = d.CreateVolume(t.Context(), h.Kind{}.Request("w", h.MiB))
		h.RequireCode(t, err, codes.ResourceExhausted, "offline")
		require.Equal(t, "INACCESSIBLE PoolOffline", healthOf(t, d, v))
		awaitMetric(t, address, `pool_online{pool="default"} 0`)
		require.Empty(t, names(t, disk.Path))
		d.Restart()
	}
	disk.Mount()
	requireHolds(t, d, v, 1)

	require.NoError(t, os.RemoveAll(filepath.Join(disk.Path, "v")))
	require.Equal(t, "DATA_LOSS DataMissing", healthOf(t, d, v))
	awaitMetric(t, address, `volume_data_missing{.*volume="v"} 1`)
	awaitMetric(t, address, `operation_duration_seconds_count{code="OK",operation="NodePublishVolume"} 1`)
}

func TestRoomCountsWhateverFillsTheDisk(t *testing.T) {
	disk := h.NewDisk(t, "ext4", h.GiB)
	d := h.StartDriver(t, "--config", configFile(t, "pools: {a: {path: %[1]s/a, reserved: 100Mi}, b: {path: %[1]s/b, reserved: 100Mi}}", disk.Path))
	_, available := h.Statfs(t, disk.Path)
	require.InDelta(t, available-100*h.MiB, d.Room(), float64(h.MiB))

	v := d.Create("v", h.Kind{}, 300*h.MiB)
	require.NoError(t, write(filepath.Join(disk.Path, "stranger"), pattern(1, 50*h.MiB)))
	require.InDelta(t, available-450*h.MiB, d.Room(), float64(h.MiB))

	// What a volume stores within its reservation is not counted twice, once it has been sampled.
	target := d.Publish(v)
	require.NoError(t, write(dataPath(v.Kind, target), pattern(1, 100*h.MiB)))
	d.Restart()
	h.Eventually(t, func(c *assert.CollectT) { assert.InDelta(c, available-450*h.MiB, d.Room(), float64(h.MiB)) })
}

func TestAPoolOutsideTheRootsIsRefusedWithTheCommandThatAddsIt(t *testing.T) {
	root, outside := h.TempDir(t), h.TempDir(t)
	require.NoError(t, os.Symlink(outside, filepath.Join(root, "link")))
	d := h.StartDriver(t, "--pool-root", root, "--pool", "a="+root+"/link/pool")
	_, err := d.CreateVolume(t.Context(), h.Kind{}.Request("v", h.MiB))
	h.RequireCode(t, err, codes.ResourceExhausted, "kubectl -n localpath-system patch daemonset localpath-node")
	require.Empty(t, names(t, outside))
}

func TestAFullDiskStillServesAndDeletes(t *testing.T) {
	for _, fsType := range []string{"ext4", "xfs"} {
		disk := h.NewDisk(t, fsType, 320*h.MiB)
		d := h.StartDriver(t, "--pool", "default="+disk.Path)
		kept, hog := d.Create("kept", h.Kind{}, h.MiB), d.Create("hog", h.Kind{}, h.MiB)
		target := d.Publish(kept)
		stamp(t, kept.Kind, target, 1)
		d.Unpublish(kept, target)
		target = d.Publish(hog)
		var err error
		for i := 0; i < 2000 && (i < 50 || err == nil); i++ {
			err = write(filepath.Join(target, fmt.Sprint(i)), pattern(1, max(h.GiB>>min(8*i, 30), 4*h.KiB)))
		}
		require.ErrorIs(t, err, unix.ENOSPC)

		d.Restart()
		requireHolds(t, d, kept, 1)
		d.Unpublish(hog, target)
		d.Delete(hog)
		awaitEmpty(t, disk.Path, ".localpath/trash")
		d.Create("next", h.Kind{}, 100*h.MiB)
	}
}

func TestDeletingFollowsNoLinkAndCrossesNoMount(t *testing.T) {
	d, disk := start(t, "ext4")
	outside := filepath.Join(disk.Path, "outside")
	root := filepath.Join(disk.Path, d.Create("v", h.Kind{}, h.MiB).GetVolumeId())
	require.NoError(t, errors.Join(os.Mkdir(outside, 0o700), os.Mkdir(root+"/mounted", 0o700), os.Symlink(outside, root+"/link")))
	stamp(t, h.Kind{}, outside, 1)
	h.Run(t, "mount", "--bind", outside, root+"/mounted")
	makeDeep(t, root, 10_000)

	_, err := d.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: "v"})
	require.NoError(t, err)
	h.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, d.Log(), "a filesystem is mounted here") })
	requireStamp(t, h.Kind{}, outside, 1)

	h.Run(t, "sh", "-c", "umount "+disk.Path+"/.localpath/trash/*/mounted")
	d.Restart()
	awaitEmpty(t, disk.Path, ".localpath/trash")
	requireStamp(t, h.Kind{}, outside, 1)
}

func makeDeep(t *testing.T, root string, levels int) {
	t.Helper()
	fd, err := unix.Open(root, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	require.NoError(t, err)
	for range levels {
		require.NoError(t, errors.Join(unix.Mkdirat(fd, "d", 0o700), unix.Symlinkat("d", fd, "before"), unix.Symlinkat("d", fd, "zafter")))
		next, err := unix.Openat(fd, "d", unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		require.NoError(t, errors.Join(err, unix.Close(fd)))
		fd = next
	}
	require.NoError(t, unix.Close(fd))
}
