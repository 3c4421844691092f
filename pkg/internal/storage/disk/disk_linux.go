package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// Statfs returns the filesystem's figures.
func Statfs(path string) (Stat, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(path, &fs); err != nil {
		return Stat{}, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	return Stat{
		Total: int64(fs.Blocks) * fs.Frsize, Used: int64(fs.Blocks-fs.Bfree) * fs.Frsize, Available: int64(fs.Bavail) * fs.Frsize,
		Inodes: int64(fs.Files), InodesUsed: int64(fs.Files - fs.Ffree), InodesAvailable: int64(fs.Ffree),
		ReadOnly: fs.Flags&unix.ST_RDONLY != 0,
	}, nil
}

// Type is a kind of filesystem, by its magic number.
type Type int64

// TypeOf returns the kind that a path lies on.
func TypeOf(path string) (Type, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	return Type(stat.Type), nil
}

// IsWellKnown is true of ext4, XFS and btrfs, whose finer points have been tried.
func (t Type) IsWellKnown() bool {
	return t == unix.EXT4_SUPER_MAGIC || t == unix.XFS_SUPER_MAGIC || t == unix.BTRFS_SUPER_MAGIC
}
