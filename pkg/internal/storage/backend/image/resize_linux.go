package image

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Ext4's tools have no journal, and write the superblock a few bytes at a time. With meta_bg they move no files,
// so a whole superblock and a check mend whatever a crash leaves. A copy of it lies beside the image while they run.

const (
	superblockOffset = 1024
	superblockSize   = 1024
)

type superblock []byte

func readSuperblock(device loop) (superblock, error) {
	block := make(superblock, superblockSize)
	_, err := device.ReadAt(block, superblockOffset)
	return block, err
}

// isWhole checks the last four bytes, which are a CRC32C of the rest without its final inversion.
func (b superblock) isWhole() bool {
	const body = superblockSize - crc32.Size
	return len(b) == superblockSize && ^crc32.Checksum(b[:body], crc32.MakeTable(crc32.Castagnoli)) == binary.LittleEndian.Uint32(b[body:])
}

func (i Image) savedSuperblockPath() string { return i.Path + ".superblock" }

func (i Image) dropSavedSuperblock(device loop) error {
	if err := device.Sync(); err != nil {
		return err
	}
	return errors.Join(os.Remove(i.savedSuperblockPath()), durable.SyncDir(filepath.Dir(i.Path)))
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
	before, err := readSuperblock(device)
	if err == nil {
		err = durable.WriteFile(i.savedSuperblockPath(), before)
	}
	if err != nil {
		return err
	}
	// Neither tool is stopped halfway because a caller gave up.
	ctx = context.WithoutCancel(ctx)
	if err := check(ctx, device); err != nil {
		// The growth has not begun, so the filesystem is as fit to mount as it was.
		if now, _ := readSuperblock(device); now.isWhole() {
			err = errors.Join(err, i.dropSavedSuperblock(device))
		}
		return err
	}
	if err := run(ctx, "resize2fs", device.Name(), fmt.Sprintf("%dK", i.Length/volume.KiB)); err != nil {
		return err
	}
	return i.dropSavedSuperblock(device)
}

func check(ctx context.Context, device loop) error {
	const repaired = 1
	err := run(ctx, "e2fsck", "-f", "-p", device.Name())
	if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.ExitCode() == repaired {
		return nil
	}
	return err
}

// mend makes the filesystem whole if a growth was cut short. It must come before a mount or a copy.
func (i Image) mend() error {
	saved, err := os.ReadFile(i.savedSuperblockPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	device, err := attach(i.Path, false, blockSize)
	if err != nil {
		return err
	}
	defer device.Close()

	err = restoreIfTorn(device, saved)
	if err == nil {
		err = check(context.Background(), device)
	}
	if err != nil {
		return fmt.Errorf("a growth was cut short, and the filesystem is not mended yet (%w): if this lasts, copy %s, and run e2fsck -f on it", err, i.Path)
	}
	return i.dropSavedSuperblock(device)
}

// restoreIfTorn keeps a superblock that is whole, since it may be that of the finished growth.
func restoreIfTorn(device loop, saved superblock) error {
	now, err := readSuperblock(device)
	if err != nil {
		return err
	}
	if now.isWhole() || !saved.isWhole() {
		return nil
	}

	writer, err := os.OpenFile(device.Name(), os.O_WRONLY|unix.O_EXCL, 0)
	if err != nil {
		return err
	}
	_, err = writer.WriteAt(saved, superblockOffset)
	return errors.Join(err, writer.Sync(), writer.Close())
}
