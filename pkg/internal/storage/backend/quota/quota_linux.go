// Package quota holds directories to a size with XFS or ext4 project quotas.
package quota

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// Our ids are drawn from far above those that admins (from 1) and kubelet (from 2^20) hand out.
const (
	firstProject = 1 << 30
	projectCount = 1 << 29
)

// Enforced reports whether the filesystem under dir holds projects to their limits.
func Enforced(dir string) bool {
	state := quotaState{version: 1}
	if quotactl(dir, qXGetStateV, 0, &state) != nil || state.flags&projectEnforced == 0 {
		return false
	}
	// Inside someone else's project, the kernel refuses to move a directory of another one.
	attributes, err := getAttributes(dir)
	return err == nil && attributes.flags&projectInherit == 0
}

// assign makes an empty directory a new project with the given limit.
func assign(pool, dir string, size int64) (uint32, error) {
	// The lock is on the directory, so that it also holds between two processes.
	lock, err := os.Open(pool)
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return 0, err
	}
	defer unix.Flock(int(lock.Fd()), unix.LOCK_UN) //nolint:errcheck // Closing unlocks too, unless a child has just inherited it.
	project, err := unusedProject(pool, func() uint32 { return firstProject + rand.Uint32N(projectCount) })
	if err != nil {
		return 0, err
	}
	// The directory comes first: after a crash it is what leads to the id.
	if err := setProject(dir, project); err != nil {
		return 0, err
	}
	return project, setLimit(pool, project, size)
}

func unusedProject(pool string, candidate func() uint32) (uint32, error) {
	for range 100 {
		project := candidate()
		limits, err := getLimits(pool, project)
		if err != nil {
			return 0, err
		}
		if limits.space|limits.inodes|limits.blockHard|limits.blockSoft|limits.inodeHard|limits.inodeSoft == 0 {
			return project, nil
		}
	}
	return 0, fmt.Errorf("found no unused project id on the filesystem of %s", pool)
}

func getLimits(pool string, project uint32) (diskQuota, error) {
	var limits diskQuota
	if err := quotactl(pool, qGetQuota, project, &limits); err != nil && !errors.Is(err, unix.ENOENT) {
		return limits, fmt.Errorf("read quota of project %d: %w", project, err)
	}
	return limits, nil
}

// setLimit holds a project to size bytes. Size 0 frees its id.
func setLimit(pool string, project uint32, size int64) error {
	limits := diskQuota{blockHard: uint64(size+limitUnit-1) / limitUnit, valid: validBlockLimits}
	if err := quotactl(pool, qSetQuota, project, &limits); err != nil {
		return fmt.Errorf("set quota of project %d: %w", project, err)
	}
	return nil
}

// usageOf returns what the kernel has counted for a project.
func usageOf(pool string, project uint32) (tree.Usage, error) {
	limits, err := getLimits(pool, project)
	return tree.Usage{Bytes: int64(limits.space), Inodes: int64(limits.inodes)}, err
}

// holds reports whether a directory still is the given project's, and that has a limit.
func holds(pool, dir string, project uint32) bool {
	limits, err := getLimits(pool, project)
	return err == nil && limits.blockHard != 0 && ProjectOf(dir) == project
}

// ProjectOf returns the project that assign gave a directory, or 0.
func ProjectOf(dir string) uint32 {
	attributes, err := getAttributes(dir)
	if err != nil || attributes.project < firstProject || attributes.project >= firstProject+projectCount {
		return 0
	}
	return attributes.project
}
