package disk

import (
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// Frozen reports whether the filesystem under a directory is known to be frozen. It does not wait for a thaw.
//
// A thread that writes to a frozen filesystem cannot be killed, and keeps its whole process from ending. The kernel has
// no call that asks, but there is one write that it skips when it would have to wait: that of an access time. So this
// reads the directory through a private mount that always updates access times, and looks whether it did.
//
// The answer is false wherever that proves nothing: before Linux 5.12, without the right to mount, on a read-only
// filesystem, and on any but ext4, XFS and btrfs.
func Frozen(dir string) bool {
	mount, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return false
	}
	defer unix.Close(mount)

	always := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_STRICTATIME, Attr_clr: unix.MOUNT_ATTR__ATIME | unix.MOUNT_ATTR_NODIRATIME}
	if unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &always) != nil {
		return false
	}

	fd, err := unix.Openat(mount, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)

	return keepsAccessTime(fd) && skipsAccessTime(fd)
}

// keepsAccessTime reports whether nothing but a freeze would stop a read from updating the directory's access time.
func keepsAccessTime(fd int) bool {
	var stat unix.Statfs_t
	if unix.Fstatfs(fd, &stat) != nil || stat.Flags&(unix.ST_RDONLY|unix.ST_NOATIME) != 0 {
		return false
	}
	if !Type(stat.Type).IsWellKnown() {
		return false
	}

	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	if err != nil || tree.Flags(flags)&tree.NoAtime != 0 {
		return false
	}
	// This finds a read-only subvolume, and an owner that an id-mapped mount cannot store.
	return unix.Faccessat(fd, ".", unix.W_OK, 0) == nil
}

// skipsAccessTime reads the directory, and reports whether its access time stayed in the past.
func skipsAccessTime(fd int) bool {
	var before unix.Timespec
	if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &before) != nil {
		return false
	}
	if _, err := unix.Getdents(fd, make([]byte, 512)); err != nil {
		return false
	}

	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return false
	}
	// Ext4 with small inodes keeps whole seconds.
	if stat.Atim.Nsec == 0 {
		before.Nsec = 0
	}
	return stat.Atim.Nano() < before.Nano()
}
