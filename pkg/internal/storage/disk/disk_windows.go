package disk

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/windows"
)

// Statfs returns the filesystem's figures. NTFS has no fixed number of inodes.
func Statfs(path string) (Stat, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return Stat{}, err
	}
	var available, total, free uint64
	if err := windows.GetDiskFreeSpaceEx(name, &available, &total, &free); err != nil {
		return Stat{}, &os.PathError{Op: "read free space", Path: path, Err: err}
	}
	return Stat{Total: int64(total), Used: int64(total - free), Available: int64(available)}, nil
}

// PlaceOf says where a path lies, or would lie. The root is the volume that Windows itself lies on.
func PlaceOf(path string) (Place, error) {
	system, err := windows.GetSystemWindowsDirectory()
	if err != nil {
		return Place{}, err
	}
	systemVolume, err := volumeOf(system)
	if err != nil {
		return Place{}, err
	}

	own, err := volumeOf(Nearest(path))
	return Place{Disk: own, MountPoint: own, OnRoot: own == systemVolume}, err
}

// Identity names the volume under a directory by its serial number, which it gets when it is formatted.
func Identity(dir string) (string, error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return "", err
	}

	// A handle with no access is in nobody's way.
	const shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	handle, err := windows.CreateFile(name, 0, shareAll, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: dir, Err: err}
	}
	defer windows.CloseHandle(handle) //nolint:errcheck // Nothing was written.

	var info windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(handle, &info); err != nil {
		return "", &os.PathError{Op: "read volume serial", Path: dir, Err: err}
	}
	return fmt.Sprintf("serial-%08x", info.VolumeSerialNumber), nil
}

// Frozen is false, since Windows has no freeze that lasts.
func Frozen(string) bool { return false }

// CanShare is false, since Windows makes no copies.
func CanShare(string) bool { return false }

// IsEncrypted is false, since BitLocker is not looked for.
func IsEncrypted(string) bool { return false }

func volumeOf(path string) (string, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return "", err
	}
	buffer := make([]uint16, windows.MAX_LONG_PATH)
	if err := windows.GetVolumePathName(name, &buffer[0], uint32(len(buffer))); err != nil {
		return "", &os.PathError{Op: "find volume", Path: path, Err: err}
	}
	return strings.ToUpper(windows.UTF16ToString(buffer)), nil
}
