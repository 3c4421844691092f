package image

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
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

// grow lets the image's users have the file's whole length. It can be repeated.
func (i Image) grow(ctx context.Context) error {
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
	err := i.withRoot(func(root string) error { return onDir(root, i.growMounted) })
	if i.FSType == volume.Ext4 && errors.Is(err, unix.EPERM) {
		err = i.growUnmounted(ctx)
	}
	if err != nil {
		return err
	}
	return i.allocate(0)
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
