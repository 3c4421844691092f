package disk

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// CopiesOnWrite reports whether a file lies on btrfs with copy-on-write, and so with checksums, turned on.
func CopiesOnWrite(path string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()

	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &fs); err != nil {
		return false, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	if fs.Type != unix.BTRFS_SUPER_MAGIC {
		return false, nil
	}

	flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	if err != nil {
		return false, &os.PathError{Op: "read flags", Path: path, Err: err}
	}
	return tree.Flags(flags)&tree.NoCOW == 0, nil
}

// AvoidCopyOnWrite turns copy-on-write off for an empty file, if its filesystem has that choice and allows it.
// CopiesOnWrite tells the outcome.
func AvoidCopyOnWrite(fd int) { _ = tree.SetFlags(fd, tree.NoCOW, tree.NoCOW) }

// MatchCopyOnWrite gives an empty file the choice of another, since btrfs shares blocks only between files that agree.
// Where that is refused, a copy merely shares no blocks.
func MatchCopyOnWrite(fd, other int) { _ = tree.SetFlags(fd, tree.NoCOW, tree.FlagsOf(other)) }

// CanShare reports whether the filesystem under dir can share blocks between files.
func CanShare(dir string) bool {
	var files [2]int
	for i := range files {
		fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return false
		}
		defer unix.Close(fd)
		files[i] = fd
	}
	return unix.IoctlFileClone(files[0], files[1]) == nil
}
