package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/volume"
)

const (
	ext4ResizeIOC = 0x40086610
	xfsGrowIOC    = 0x4010586e
)

// growRequest is XFS's struct xfs_growfs_data. Ext4 reads only the first field.
type growRequest struct {
	blocks          uint64
	maxInodePercent uint32
}

// Grow lets the image's users have the file's whole length. It can be repeated.
func (i Image) Grow(ctx context.Context) error {
	for _, readOnly := range []bool{false, true} {
		err := withLoop(i.Path, readOnly, func(device loop) error { return unix.IoctlSetInt(device.fd(), unix.LOOP_SET_CAPACITY, 0) })
		if err != nil {
			return err
		}
	}
	if i.FSType == "" {
		return nil
	}
	// Growing a mounted filesystem goes through its journal, so it is the first choice even when no pod has it.
	err := i.withRoot(func(_ loop, root string) error { return onDir(root, i.growMounted) })
	if i.FSType == volume.Ext4 && errors.Is(err, unix.EPERM) {
		err = i.growUnmounted(ctx)
	}
	if err != nil {
		return err
	}
	return i.Allocate()
}

func (i Image) growMounted(fd int) error {
	request, command := growRequest{blocks: uint64(i.Length / blockSize), maxInodePercent: 25}, uintptr(ext4ResizeIOC)
	if i.FSType == volume.XFS {
		command = xfsGrowIOC
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), command, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return fmt.Errorf("grow %s: %w", i.FSType, errno)
	}
	return unix.Syncfs(fd)
}

func (i Image) growUnmounted(ctx context.Context) error {
	device, err := attach(i.Path, false, blockSize)
	if err != nil {
		return err
	}
	defer device.Close()
	// An exclusive open fails if the device is mounted in any namespace.
	probe, err := os.OpenFile(device.Name(), os.O_RDONLY|unix.O_EXCL, 0)
	if errors.Is(err, unix.EBUSY) {
		return volume.Errorf(volume.ErrDeferred, "this node's kernel refuses to grow ext4 while it is mounted; the room is reserved, and the growth ends at the next mount: restart the pod")
	}
	if err != nil {
		return err
	}
	_ = probe.Close()
	// Neither tool is stopped halfway because a caller gave up.
	ctx = context.WithoutCancel(ctx)
	const repaired = 1
	err = run(ctx, "e2fsck", "-f", "-p", device.Name())
	if exit, exited := errors.AsType[*exec.ExitError](err); err != nil && (!exited || exit.ExitCode() != repaired) {
		return err
	}
	return run(ctx, "resize2fs", device.Name(), fmt.Sprintf("%dK", i.Length/volume.KiB))
}
