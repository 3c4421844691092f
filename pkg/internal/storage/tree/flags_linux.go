package tree

import (
	"errors"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Flags are what chattr sets on a regular file or a directory.
type Flags uint32

// The flags that a copy keeps.
const (
	Compress  Flags = 0x4      // c
	Sync      Flags = 0x8      // S
	Immutable Flags = 0x10     // i
	Append    Flags = 0x20     // a
	NoDump    Flags = 0x40     // d
	NoAtime   Flags = 0x80     // A
	DirSync   Flags = 0x10000  // D
	NoCOW     Flags = 0x800000 // C

	// Locks keep even root from changing or removing an entry.
	Locks = Immutable | Append
	// Behaviours change what a program may do, or what it is promised.
	Behaviours = Locks | Sync | NoDump | NoAtime | DirSync
	// Hints only choose how btrfs lays a file out, and mean nothing elsewhere.
	Hints = Compress | NoCOW
)

// FlagsOf returns none on a filesystem that has none.
func FlagsOf(fd int) Flags {
	flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	return Flags(flags)
}

// SetFlags makes the flags in mask as they are in wanted, and leaves the others.
func SetFlags(fd int, mask, wanted Flags) error {
	present := FlagsOf(fd)
	next := present&^mask | wanted&mask
	if next == present {
		return nil
	}
	return os.NewSyscallError("set chattr flags", unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(next)))
}

// DespiteLocks runs work on an entry, and if that is not permitted, runs it again with the entry unlocked.
// The locks are then put back, since the entry may have other names.
func DespiteLocks(dir int, name string, work func() error) error {
	refused := work()
	if !errors.Is(refused, unix.EPERM) {
		return refused
	}
	fd, err := openForFlags(dir, name)
	if err != nil {
		return refused
	}
	defer unix.Close(fd)

	locks := FlagsOf(fd) & Locks
	if locks == 0 || SetFlags(fd, Locks, 0) != nil {
		return refused
	}
	return errors.Join(work(), SetFlags(fd, Locks, locks))
}

// openForFlags never opens a device or a FIFO.
func openForFlags(dir int, name string) (int, error) {
	handle, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(handle)

	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil {
		return 0, err
	}
	if kind := stat.Mode & unix.S_IFMT; kind != unix.S_IFREG && kind != unix.S_IFDIR {
		return 0, unix.ENOTTY
	}
	return unix.Open("/proc/self/fd/"+strconv.Itoa(handle), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// unlock undoes what keeps a directory from being emptied. If it cannot, the removal says what is in the way.
func (d *Dir) unlock() {
	// On btrfs a pod needs no privilege to make a subvolume, and to make that read-only.
	const subvolumeRoot, setSubvolumeFlags = 256, 0x4008941a
	if d.stat.Ino == subvolumeRoot {
		var none uint64
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(d.FD()), setSubvolumeFlags, uintptr(unsafe.Pointer(&none)))
	}
	_ = SetFlags(d.FD(), Locks, 0)
}
