package store

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// fixFor says what to do about an error of work on a path.
func fixFor(err error, path string) string {
	switch {
	case errors.Is(err, tree.ErrMountPoint), errors.Is(err, syscall.EBUSY):
		return "on the node, unmount what is mounted below " + path
	case errors.Is(err, os.ErrPermission) && runtime.GOOS == "linux":
		return "on the node, clear the immutable and append-only flags: chattr -R -f -i -a " + path
	case pool.IsFull(err):
		return "free some room on the pool's disk"
	case errors.Is(err, syscall.EROFS):
		return "look for disk errors in the node's kernel log, and mount the pool's disk writable again"
	}
	return "on the node, look at " + path + ", and for disk errors in the kernel log"
}

// Work that has failed once is tried again this soon, and reported if it fails again.
const firstRetry = 2 * time.Second
