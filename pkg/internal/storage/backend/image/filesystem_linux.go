package image

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/directory"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	blockSize = 4096
	// Pods see this directory of the filesystem, and so no lost+found.
	dataDir = "data"
)

// format gives a new image its filesystem. It is called only on a file that no record names yet.
func (i Image) format(ctx context.Context, journal int64, owner volume.Owner) error {
	if err := i.mkfs(ctx, journal); err != nil {
		return err
	}
	return i.withRoot(func(root string) error {
		if err := directory.MakeRoot(filepath.Join(root, dataDir), owner); err != nil {
			return err
		}
		return onDir(root, unix.Syncfs)
	})
}

// withRoot mounts the image for the length of work.
func (i Image) withRoot(work func(root string) error) error {
	if err := i.mend(); err != nil {
		return err
	}
	device, err := attach(i.Path, false, blockSize)
	if err != nil {
		return err
	}
	defer device.Close()
	// Ext4's zeroing of inode tables would punch holes in the file. A clone has its source's XFS UUID.
	options := map[volume.FSType]string{volume.Ext4: "noinit_itable", volume.XFS: "nouuid"}[i.FSType]
	return i.Mounter.WithFilesystem(device.Name(), i.FSType, options, work)
}

// ifAttached runs work on the filesystem, if the image has a loop device. Without one it is neither frozen nor has a cache.
func (i Image) ifAttached(work func(fd int) error) error {
	return withLoop(i.Path, false, func(loop) error {
		return i.withRoot(func(root string) error { return onDir(root, work) })
	})
}

func onDir(path string, work func(fd int) error) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return work(int(dir.Fd()))
}

func run(ctx context.Context, command ...string) error {
	// A tool must not outlive a killed driver, whose successor would then run a second one on the same image.
	// The signal is tied to the thread that starts it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", command[0], err, bytes.TrimSpace(output))
	}
	return nil
}
