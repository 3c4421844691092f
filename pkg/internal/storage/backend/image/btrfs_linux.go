package image

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
)

// On btrfs, direct IO to a copy-on-write file is unsafe: a page that changes while it is written no longer matches its
// checksum, and synced data has been lost in a power cut. So a new image is made without copy-on-write. That can be
// chosen only while a file is empty, so an image that has it is served through the page cache instead.

// protect turns direct IO off on a device that an earlier release attached with it, if the file cannot bear it.
// Pods that use the device notice nothing.
func (i Image) protect() error {
	copiesOnWrite, err := disk.CopiesOnWrite(i.Path)
	if !copiesOnWrite || err != nil {
		return err
	}

	return withLoop(i.Path, false, func(device loop) error {
		if err := unix.IoctlSetInt(device.fd(), unix.LOOP_SET_DIRECT_IO, 0); err != nil {
			return fmt.Errorf("turn off direct IO on %s: %w", device.Name(), err)
		}
		return nil
	})
}
