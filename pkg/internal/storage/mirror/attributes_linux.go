package mirror

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

const (
	// Linux limits both a list of attribute names and one value to this.
	maxXattr    = 64 << 10
	permissions = 0o7777

	// SELinuxLabel belongs to the node and the pod, and not to the data.
	SELinuxLabel = "security.selinux"
	// xfsACLPrefix begins the names under which XFS shows each ACL a second time, in its own form.
	xfsACLPrefix = "trusted.SGI_ACL_"
	// btrfsPrefix begins the names of btrfs's hints.
	btrfsPrefix = "btrfs."
)

// xattrs are the calls on one file's extended attributes.
type xattrs struct {
	list   func(names []byte) (int, error)
	get    func(name string, value []byte) (int, error)
	set    func(name string, value []byte) error
	remove func(name string) error
}

func xattrsOf(fd int) xattrs {
	return xattrs{
		list:   func(names []byte) (int, error) { return unix.Flistxattr(fd, names) },
		get:    func(name string, value []byte) (int, error) { return unix.Fgetxattr(fd, name, value) },
		set:    func(name string, value []byte) error { return unix.Fsetxattr(fd, name, value, 0) },
		remove: func(name string) error { return unix.Fremovexattr(fd, name) },
	}
}

// xattrsOfHandle is for an O_PATH descriptor, which the calls above refuse. Its path leads to a symlink itself.
func xattrsOfHandle(handle int) xattrs {
	path := fdPath(handle)
	return xattrs{
		list:   func(names []byte) (int, error) { return unix.Listxattr(path, names) },
		get:    func(name string, value []byte) (int, error) { return unix.Getxattr(path, name, value) },
		set:    func(name string, value []byte) error { return unix.Setxattr(path, name, value, 0) },
		remove: func(name string) error { return unix.Removexattr(path, name) },
	}
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func (x xattrs) names() ([]string, error) {
	length, err := x.list(nil)
	if errors.Is(err, unix.ENOTSUP) || (err == nil && length == 0) {
		return nil, nil
	}

	buffer := make([]byte, maxXattr)
	length, err = x.list(buffer)
	if err != nil {
		return nil, err
	}
	names := strings.FieldsFunc(string(buffer[:length]), func(r rune) bool { return r == 0 })
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, xfsACLPrefix) }), nil
}

func (x xattrs) read() ([]Xattr, error) {
	names, err := x.names()
	if len(names) == 0 {
		return nil, err
	}

	var all []Xattr
	buffer := make([]byte, maxXattr)
	for _, name := range names {
		length, err := x.get(name, buffer)
		if errors.Is(err, unix.ENODATA) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read extended attribute %q: %w", name, err)
		}
		all = append(all, Xattr{Name: name, Value: slices.Clone(buffer[:length])})
	}
	return all, nil
}

// write also removes what an earlier pass has set, or the file has inherited, and the source lacks.
func (x xattrs) write(wanted []Xattr) error {
	present, err := x.names()
	if err != nil {
		return err
	}
	for _, name := range present {
		isWanted := slices.ContainsFunc(wanted, func(w Xattr) bool { return w.Name == name })
		// SELinux lets no file go without a label.
		if isWanted || name == SELinuxLabel {
			continue
		}
		if err := x.remove(name); err != nil && !errors.Is(err, unix.ENODATA) {
			return fmt.Errorf("remove extended attribute %q: %w", name, err)
		}
	}

	for _, attribute := range wanted {
		err := x.set(attribute.Name, attribute.Value)
		// A filesystem mounted with context= takes no label.
		fixedLabel := attribute.Name == SELinuxLabel && errors.Is(err, unix.ENOTSUP)
		if err != nil && !fixedLabel && !strings.HasPrefix(attribute.Name, btrfsPrefix) {
			return fmt.Errorf("set extended attribute %q: %w", attribute.Name, err)
		}
	}
	return nil
}

func readAttributes(stat *unix.Stat_t, x xattrs) (Attributes, error) {
	extended, err := x.read()
	return Attributes{
		Mode: stat.Mode, UID: stat.Uid, GID: stat.Gid, Accessed: stat.Atim, Modified: stat.Mtim, Extended: extended,
	}, err
}

// readOpen is readAttributes for a regular file or a directory.
func readOpen(stat *unix.Stat_t, fd int) (Attributes, error) {
	attributes, err := readAttributes(stat, xattrsOf(fd))
	attributes.Flags = tree.FlagsOf(fd) & (tree.Behaviours | tree.Hints)
	return attributes, err
}

// applyTo goes in this order because chown clears capabilities and setuid, and an ACL changes the mode.
// Each change is a write to the journal, so it first looks whether one is needed.
func (a Attributes) applyTo(fd int) error {
	var now unix.Stat_t
	if err := unix.Fstat(fd, &now); err != nil {
		return err
	}

	if now.Uid != a.UID || now.Gid != a.GID {
		if err := unix.Fchown(fd, int(a.UID), int(a.GID)); err != nil {
			return err
		}
	}
	if err := xattrsOf(fd).write(a.Extended); err != nil {
		return err
	}
	mayHaveChanged := len(a.Extended) > 0 || a.Mode&(unix.S_ISUID|unix.S_ISGID) != 0
	if mayHaveChanged || now.Mode&permissions != a.Mode&permissions {
		if err := unix.Fchmod(fd, a.Mode&permissions); err != nil {
			return err
		}
	}

	// This is futimens, which x/sys lacks.
	times := [2]unix.Timespec{a.Accessed, a.Modified}
	_, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	if err := a.checkTimeKept(fd); err != nil {
		return err
	}
	if a.Flags&tree.Hints != 0 {
		_ = tree.SetFlags(fd, tree.Hints, a.Flags) // Only btrfs takes them.
	}
	return tree.SetFlags(fd, tree.Behaviours, a.Flags)
}

// IsUsualTime reports whether every filesystem and every archive can hold a time.
func IsUsualTime(moment unix.Timespec) bool { return moment.Sec >= 0 && moment.Sec <= math.MaxInt32 }

// checkTimeKept is needed since the kernel stores the nearest time that a filesystem can hold, and reports no error.
func (a Attributes) checkTimeKept(fd int) error {
	if IsUsualTime(a.Modified) {
		return nil
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mtim.Sec != a.Modified.Sec {
		return fmt.Errorf("its modification time, in the year %d, is out of the filesystem's range", timeOf(a.Modified).UTC().Year())
	}
	return nil
}

// ApplyAt gives the attributes to an entry of their own kind. It opens no symlink, FIFO, socket or device node.
func (a Attributes) ApplyAt(dir int, name string) error {
	handle, err := unix.Openat(dir, name, handleFlags, 0)
	if err != nil {
		return err
	}
	defer unix.Close(handle)

	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil {
		return err
	}
	if kindOf(stat.Mode) != kindOf(a.Mode) {
		return fmt.Errorf("%q is another kind of entry than its attributes are for", name)
	}
	if canBeOpened(a.Mode) {
		fd, err := reopen(handle)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return a.applyTo(fd)
	}

	if err := unix.Fchownat(handle, "", int(a.UID), int(a.GID), unix.AT_EMPTY_PATH); err != nil {
		return err
	}
	if err := xattrsOfHandle(handle).write(a.Extended); err != nil {
		return err
	}
	if kindOf(a.Mode) != unix.S_IFLNK {
		if err := unix.Chmod(fdPath(handle), a.Mode&permissions); err != nil {
			return err
		}
	}
	if err := unix.UtimesNanoAt(dir, name, []unix.Timespec{a.Accessed, a.Modified}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	return a.checkTimeKept(handle)
}

func canBeOpened(mode uint32) bool {
	return kindOf(mode) == unix.S_IFREG || kindOf(mode) == unix.S_IFDIR
}

// reopen opens for reading what an O_PATH descriptor leads to.
func reopen(handle int) (int, error) {
	return unix.Open(fdPath(handle), unix.O_RDONLY|unix.O_NOATIME|unix.O_CLOEXEC, 0)
}

func readLink(dir int, name string) (string, error) {
	text := make([]byte, unix.PathMax)
	length, err := unix.Readlinkat(dir, name, text)
	if err != nil {
		return "", err
	}
	return string(text[:length]), nil
}
