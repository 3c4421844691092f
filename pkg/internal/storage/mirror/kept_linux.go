package mirror

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// Not every filesystem keeps every family of extended attributes. These functions find that out before a copy.

// familySamples has, for the prefix of each family's names, an attribute that a filesystem takes if it keeps any of them.
func familySamples() map[string]Xattr {
	const aclVersion, owner, group, others = 2, 0x01, 0x04, 0x20
	acl := binary.LittleEndian.AppendUint32(nil, aclVersion)
	for _, tag := range []uint64{owner, group, others} {
		acl = binary.LittleEndian.AppendUint64(acl, tag)
	}
	return map[string]Xattr{
		"user.":             {Name: "user.localpath", Value: []byte{1}},
		"trusted.":          {Name: "trusted.localpath", Value: []byte{1}},
		"security.":         {Name: "security.localpath", Value: []byte{1}},
		"system.posix_acl_": {Name: "system.posix_acl_access", Value: acl},
	}
}

// LackedXattrs returns the prefixes of the extended attributes that the filesystem under dir cannot keep.
func LackedXattrs(dir string) (prefixes []string) {
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil // The copy itself then fails at the first such attribute.
	}
	defer unix.Close(fd)

	for prefix, sample := range familySamples() {
		if errors.Is(unix.Fsetxattr(fd, sample.Name, sample.Value, 0), unix.ENOTSUP) {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// ErrHasXattr is what CheckNoXattrs finds.
var ErrHasXattr = errors.New("has the extended attribute")

// CheckNoXattrs names the first entry of a tree that has an extended attribute with one of the prefixes.
func CheckNoXattrs(dir string, prefixes []string, pace tree.Pace) error {
	if len(prefixes) == 0 {
		return nil
	}
	top, err := tree.OpenDir(dir)
	if err != nil {
		return err
	}
	defer top.Close()
	return xattrSearch{prefixes: prefixes, pace: pace}.inDir(top, ".")
}

type xattrSearch struct {
	prefixes []string
	pace     tree.Pace
}

func (s xattrSearch) inDir(dir *tree.Dir, dirName string) error {
	if err := s.check(xattrsOf(dir.FD()), dirName); err != nil {
		return err
	}
	return each(dir, func(name string) error {
		if err := s.pace(); err != nil {
			return err
		}
		err := dir.Within(name, func(child *tree.Dir) error { return s.inDir(child, name) })
		if !tree.Vanished(err) {
			return err
		}
		handle, err := unix.Openat(dir.FD(), name, handleFlags, 0)
		if err != nil {
			return unlessVanished(err)
		}
		defer unix.Close(handle)
		return s.check(xattrsOfHandle(handle), name)
	})
}

func (s xattrSearch) check(x xattrs, entry string) error {
	names, err := x.names()
	for _, name := range names {
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if name != selinuxLabel && slices.ContainsFunc(s.prefixes, hasPrefix) {
			return fmt.Errorf("%.100q %w %.100q", entry, ErrHasXattr, name)
		}
	}
	return err
}
