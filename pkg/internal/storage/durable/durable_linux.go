package durable

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// SyncDir makes a directory's entries durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// WriteBackDuring has a directory's filesystem written back while work fills it, so that the sync at the end has little to do.
// The kernel by itself would wait for half a minute, with the disk idle.
func WriteBackDuring(dir int, work func() error) error {
	const rest = 500 * time.Millisecond
	done, failure := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(failure)
		for {
			select {
			case <-done:
				return
			case <-time.After(rest):
			}
			// The kernel tells of a failed write only once.
			if err := unix.Syncfs(dir); err != nil {
				failure <- os.NewSyscallError("syncfs", err)
				return
			}
		}
	}()

	err := work()
	close(done)
	return errors.Join(err, <-failure)
}

// renameNoReplace also moves a volume whose pod has made its top directory immutable.
func renameNoReplace(from, to string) error {
	return tree.DespiteLocks(unix.AT_FDCWD, from, func() error { return renameIfFree(from, to) })
}

func renameIfFree(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	// Some filesystems, such as ZFS before 2.2, lack the flag.
	if _, err := os.Lstat(to); err == nil {
		return fs.ErrExist
	}
	return unix.Rename(from, to)
}

// On Linux a reader is in nobody's way.
func whenUnshared(change func() error) error { return change() }
