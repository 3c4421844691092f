// Package kernel tells which Linux is running.
package kernel

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Release is what uname -r prints.
type Release string

// Running returns the machine's release. With no answer, that is earlier than any.
func Running() Release {
	var name unix.Utsname
	_ = unix.Uname(&name)
	return Release(unix.ByteSliceToString(name.Release[:]))
}

// IsAtLeast compares the first two numbers.
func (r Release) IsAtLeast(major, minor int) bool {
	var ownMajor, ownMinor int
	_, _ = fmt.Sscanf(string(r), "%d.%d", &ownMajor, &ownMinor)
	return ownMajor > major || (ownMajor == major && ownMinor >= minor)
}
