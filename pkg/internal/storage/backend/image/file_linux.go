package image

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// allocate brings the file to its length, and fills the holes that a discard has punched. It changes no contents.
// The flags are added to those that the file is opened with.
func (i Image) allocate(flags int) error {
	file, err := os.OpenFile(i.Path, os.O_RDWR|flags, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	var before unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &before); err != nil {
		return err
	}
	if before.Size == 0 {
		disk.AvoidCopyOnWrite(int(file.Fd()))
	}
	if before.Size < i.Length || before.Blocks*512 < i.Length {
		if err := fillHoles(int(file.Fd()), &before, i.Length); err != nil {
			_ = file.Truncate(before.Size)
			return err
		}
	}
	return file.Sync()
}

func fillHoles(fd int, stat *unix.Stat_t, length int64) error {
	// XFS wants free room for the whole range of a call, even the part that is allocated, so go in steps.
	const step = 64 * volume.MiB
	offset := int64(0)
	if stat.Blocks*512 >= stat.Size {
		offset = stat.Size
	}
	for ; offset < length; offset += step {
		err := unix.Fallocate(fd, 0, offset, min(step, length-offset))
		if errors.Is(err, unix.ENOTSUP) {
			return volume.Errorf(volume.ErrUnsupported, "the pool's filesystem cannot allocate a file ahead of use: use another pool, or sizeLimit: preferred")
		}
		if err != nil {
			return os.NewSyscallError("allocate image", err)
		}
	}
	return nil
}
