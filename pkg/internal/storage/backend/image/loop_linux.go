package image

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
)

// loop is an open loop device, which cannot be detached or reused until it is closed.
type loop struct{ *os.File }

func (l loop) fd() int { return int(l.Fd()) }

// findLoop asks the kernel for the file's loop device. A device's backing path reads as its maker saw it,
// so only the device and inode numbers prove a match.
func findLoop(path string, readOnly bool) (found loop, ok bool, err error) {
	var want unix.Stat_t
	if err := unix.Stat(path, &want); err != nil {
		return loop{}, false, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	attached, err := filepath.Glob("/sys/block/loop*/loop/backing_file")
	if err != nil {
		return loop{}, false, err
	}
	for _, backing := range attached {
		name, err := os.ReadFile(backing)
		if err != nil || !strings.Contains(string(name), "/"+FileName) {
			continue
		}
		device, info, err := openLoop("/dev/" + strings.Split(backing, "/")[3])
		if errors.Is(err, unix.ENXIO) {
			continue // detached meanwhile
		}
		if err != nil {
			// Going on could attach the file twice, and two mounts of one image destroy it.
			return loop{}, false, err
		}
		if info.Device == want.Dev && info.Inode == want.Ino && (info.Flags&unix.LO_FLAGS_READ_ONLY != 0) == readOnly {
			return device, true, nil
		}
		_ = device.Close()
	}
	return loop{}, false, nil
}

func openLoop(path string) (loop, *unix.LoopInfo64, error) {
	file, err := os.Open(path)
	if err != nil {
		return loop{}, nil, err
	}
	info, err := unix.IoctlLoopGetStatus64(int(file.Fd()))
	if err != nil {
		_ = file.Close()
		return loop{}, nil, &os.PathError{Op: "read status", Path: path, Err: err}
	}
	return loop{file}, info, nil
}

// attach returns the file's loop device, making one if need be. A new one detaches itself when its last user goes.
func attach(path string, readOnly bool, sectorSize uint32) (loop, error) {
	existing, found, err := findLoop(path, readOnly)
	if found || err != nil {
		return existing, err
	}

	// Direct IO is unsafe on such a file: see protect.
	copiesOnWrite, err := disk.CopiesOnWrite(path)
	if err != nil {
		return loop{}, err
	}
	config := unix.LoopConfig{Size: sectorSize, Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	if !copiesOnWrite {
		config.Info.Flags |= unix.LO_FLAGS_DIRECT_IO
	}

	access := os.O_RDWR
	if readOnly {
		access = os.O_RDONLY
		config.Info.Flags |= unix.LO_FLAGS_READ_ONLY
	}
	backing, err := os.OpenFile(path, access, 0)
	if err != nil {
		return loop{}, err
	}
	defer backing.Close()
	config.Fd = uint32(backing.Fd())
	// Another process can take the free device first.
	for range 1000 {
		var device loop
		device, err = configureFree(&config)
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) {
			return device, err
		}
	}
	return loop{}, err
}

func configureFree(config *unix.LoopConfig) (loop, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return loop{}, fmt.Errorf("%w: load the node's loop module", err)
	}
	defer control.Close()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return loop{}, fmt.Errorf("find a free loop device: %w", err)
	}
	file, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
	if err != nil {
		return loop{}, err
	}
	if err := unix.IoctlLoopConfigure(int(file.Fd()), config); err != nil {
		_ = file.Close()
		return loop{}, fmt.Errorf("attach %s (needs Linux 5.8): %w", file.Name(), err)
	}
	return loop{file}, nil
}

// keep stops the device from detaching itself: a bind of a device node does not count as a user.
func (l loop) keep() error {
	info, err := unix.IoctlLoopGetStatus64(l.fd())
	if err != nil || info.Flags&unix.LO_FLAGS_AUTOCLEAR == 0 {
		return err
	}
	info.Flags &^= unix.LO_FLAGS_AUTOCLEAR
	return unix.IoctlLoopSetStatus64(l.fd(), info)
}

// withLoop runs work on the file's loop device, if it has one.
func withLoop(path string, readOnly bool, work func(loop) error) error {
	device, ok, err := findLoop(path, readOnly)
	if !ok {
		return err
	}
	defer device.Close()
	return work(device)
}
