package pause

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/kernel"
)

// Freezing a process can make its io_uring writes fail with ECANCELED, when one needs a new kernel worker just then.
// That was seen on Linux 6.1 and 6.12, and not on this release, the first that was found to be safe.
const safeMajor, safeMinor = 7, 3

const ringName = "anon_inode:[io_uring]"

// Harm says why a pause would hurt the processes of these cgroups, and what to do. It returns "" if it would not.
func Harm(cgroups []Cgroup) string {
	release := kernel.Running()
	if release.IsAtLeast(safeMajor, safeMinor) {
		return ""
	}
	for _, cgroup := range cgroups {
		for _, process := range cgroup.processes() {
			if !hasRing(process) {
				continue
			}
			name, _ := os.ReadFile(filepath.Join(process, "comm"))
			return fmt.Sprintf("%q uses io_uring, whose writes a pause can make fail on Linux %s (turn io_uring off in it, "+
				"as innodb_use_native_aio=0 does in MariaDB, or use a class with sizeLimit: required)", bytes.TrimSpace(name), release)
		}
	}
	return ""
}

// hasRing looks in two places, since a ring can do without either a mapping or a descriptor.
func hasRing(process string) bool {
	mappings, _ := os.ReadFile(filepath.Join(process, "maps"))
	if bytes.Contains(mappings, []byte(ringName)) {
		return true
	}
	descriptors, _ := os.ReadDir(filepath.Join(process, "fd"))
	return slices.ContainsFunc(descriptors, func(descriptor fs.DirEntry) bool {
		target, _ := os.Readlink(filepath.Join(process, "fd", descriptor.Name()))
		return target == ringName
	})
}
