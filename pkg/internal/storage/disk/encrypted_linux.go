package disk

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// IsEncrypted reports whether all of a directory's filesystem lies on dm-crypt, as with LUKS.
// It cannot see encryption by a cloud, a drive or the filesystem itself.
func IsEncrypted(dir string) bool {
	var stat unix.Stat_t
	identity, err := Identity(dir)
	if err != nil || unix.Stat(dir, &stat) != nil {
		return false
	}

	sysfs := os.DirFS("/sys")
	// Btrfs may span devices, and its files have the number of none.
	if uuid, isBtrfs := strings.CutPrefix(identity, "btrfs-"); isBtrfs {
		return areAllEncrypted(sysfs, path.Join("fs/btrfs", uuid, "devices"))
	}
	return isDeviceEncrypted(sysfs, fmt.Sprintf("dev/block/%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
}

// Cryptsetup begins a mapping's UUID with its type. Its other types, such as VERITY and INTEGRITY, hide nothing.
var encryptingTypes = []string{"CRYPT-LUKS", "CRYPT-PLAIN"}

// isDeviceEncrypted looks through layers such as LVM and RAID.
func isDeviceEncrypted(sysfs fs.FS, device string) bool {
	uuid, _ := fs.ReadFile(sysfs, path.Join(device, "dm/uuid"))
	if slices.ContainsFunc(encryptingTypes, func(prefix string) bool { return strings.HasPrefix(string(uuid), prefix) }) {
		return true
	}
	return areAllEncrypted(sysfs, path.Join(device, "slaves"))
}

// areAllEncrypted takes a directory of links to devices. It is false if there are none.
func areAllEncrypted(sysfs fs.FS, devices string) bool {
	entries, _ := fs.ReadDir(sysfs, devices)
	for _, entry := range entries {
		if !isDeviceEncrypted(sysfs, path.Join(devices, entry.Name())) {
			return false
		}
	}
	return len(entries) > 0
}
