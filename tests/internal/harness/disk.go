package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Disk is a real filesystem on a loop device.
type Disk struct {
	Path string

	t         testing.TB
	image     string
	options   string
	unmounted bool
}

// NewDisk makes and mounts a filesystem: ext4, xfs or btrfs. At the end it checks that nothing on it is left attached.
func NewDisk(t testing.TB, fsType string, size int64, options ...string) *Disk {
	t.Helper()
	dir := TempDir(t)
	d := &Disk{t: t, Path: filepath.Join(dir, "disk"), image: filepath.Join(dir, "disk.img"), options: strings.Join(append(options, "loop"), ",")}
	require.NoError(t, errors.Join(os.Mkdir(d.Path, 0o755), os.WriteFile(d.image, nil, 0o600), os.Truncate(d.image, size)))
	flags := []string{"-q"}
	if fsType == "ext4" {
		flags = append(flags, "-m", "0", "-b", "4096", "-E", "lazy_journal_init=1")
		if strings.Contains(d.options, "prjquota") {
			flags = append(flags, "-O", "quota,project")
		}
	}
	Run(t, "mkfs."+fsType, append(flags, d.image)...)
	d.Mount()
	t.Cleanup(func() {
		// A bare mount point lies on the machine's filesystem, with other tests' loop devices.
		if !t.Failed() && !d.unmounted {
			Eventually(t, func(c *assert.CollectT) { assert.Empty(c, d.Loops(), "loop devices leaked") })
		}
		_ = unix.Unmount(d.Path, unix.MNT_DETACH)
		detachLoopsUnder(dir)
		require.NoError(t, os.Remove(d.image))
	})
	return d
}

// NewTmpfs mounts a tmpfs for the length of a test.
func NewTmpfs(t testing.TB, size int64) string {
	t.Helper()
	dir := TempDir(t)
	require.NoError(t, unix.Mount("pool", dir, "tmpfs", 0, fmt.Sprint("size=", size)))
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

// Mount mounts the disk.
func (d *Disk) Mount() {
	d.t.Helper()
	Run(d.t, "mount", "-o", d.options, d.image, d.Path)
	d.unmounted = false
}

// Unmount leaves the bare mount point.
func (d *Disk) Unmount() {
	d.t.Helper()
	Eventually(d.t, func(c *assert.CollectT) { assert.NoError(c, unix.Unmount(d.Path, 0)) })
	AwaitDetached(d.t, d.image)
	d.unmounted = true
}

// Discard gives the disk's room back to the machine before the test ends.
func (d *Disk) Discard() {
	d.t.Helper()
	d.Unmount()
	require.NoError(d.t, os.Truncate(d.image, 0))
}

// Loops returns the loop devices whose files lie on the disk.
func (d *Disk) Loops() []string { return LoopsOn(d.Path) }

// LoopsOn returns the loop devices whose files lie on a path's filesystem.
func LoopsOn(path string) (devices []string) {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat)
	for _, l := range loops() {
		if l.backing == fmt.Sprintf("%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev)) {
			devices = append(devices, l.device)
		}
	}
	return devices
}

// MountsUnder returns the mount points at or below the directories.
func MountsUnder(t require.TestingT, dirs ...string) (points []string) {
	for _, dir := range dirs {
		mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
		require.NoError(t, err)
		for _, mount := range mounts {
			points = append(points, mount.Mountpoint)
		}
	}
	return points
}

// LimitedProjects returns the project ids that have a quota on a filesystem.
func LimitedProjects(t testing.TB, mountPoint string) (ids []string) {
	t.Helper()
	for line := range strings.Lines(Run(t, "xfs_quota", "-f", "-x", "-c", "report -p -n -N", mountPoint)) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[3] != "0" {
			ids = append(ids, fields[0])
		}
	}
	return ids
}

// Statfs returns the size and the free room of the filesystem at a path.
func Statfs(t testing.TB, path string) (total, available int64) {
	t.Helper()
	var fs unix.Statfs_t
	require.NoError(t, unix.Statfs(path, &fs))
	return int64(fs.Blocks) * fs.Frsize, int64(fs.Bavail) * fs.Frsize
}

type loop struct{ device, number, backing, file string }

func loops() (found []loop) {
	output, _ := Output(Command("losetup", "-ln", "-O", "NAME,MAJ:MIN,BACK-MAJ:MIN,BACK-FILE"))
	for line := range strings.Lines(output) {
		var l loop
		if _, err := fmt.Sscan(line, &l.device, &l.number, &l.backing, &l.file); err == nil {
			found = append(found, l)
		}
	}
	return found
}

// detachLoopsUnder detaches the loop devices of files in a directory, and those that are stacked on them.
func detachLoopsUnder(dir string) {
	all := loops()
	var detach func(l loop)
	detach = func(l loop) {
		for _, upper := range all {
			if upper.backing == l.number {
				detach(upper)
			}
		}
		_ = Command("losetup", "-d", l.device).Run() // it may have detached itself
	}
	for _, l := range all {
		if strings.HasPrefix(l.file, dir+"/") {
			detach(l)
		}
	}
}

// AwaitDetached waits until no loop device serves a file.
func AwaitDetached(t testing.TB, file string) {
	t.Helper()
	Eventually(t, func(c *assert.CollectT) { assert.Empty(c, Run(t, "losetup", "-j", file)) })
}

// Fill leaves a filesystem no block, until the returned function is called.
func Fill(t testing.TB, dir string) (free func()) {
	t.Helper()
	file, err := os.CreateTemp(dir, "filler")
	require.NoError(t, err)
	defer file.Close()
	var offset int64
	for size := 64 * MiB; size >= 4*KiB; size /= 2 {
		for unix.Fallocate(int(file.Fd()), 0, offset, size) == nil {
			offset += size
		}
	}
	return func() { require.NoError(t, os.Remove(file.Name())) }
}
