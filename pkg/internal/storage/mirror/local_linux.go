package mirror

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// Local is a Destination in a directory of this machine, which nothing else writes to. It trusts no name that it is given.
type Local struct {
	// path leads from the top to the current directory.
	path []*tree.Dir

	// Each file with several names has one more in links until the end, since its other names may move or be too long to
	// link by. That directory lies in the top, because a link cannot cross into another quota project.
	links     *tree.Dir
	linksName string
}

var _ Destination = (*Local)(nil)

// OpenLocal opens a directory as a destination. Unless its mirror resumes, it must be empty.
func OpenLocal(dir string) (*Local, error) { return OpenLasting(dir, rand.Text()) }

// OpenLasting is OpenLocal for a destination that is opened many times before its Finish, each time with the same id.
func OpenLasting(dir, id string) (*Local, error) {
	top, err := tree.OpenDir(dir)
	if err != nil {
		return nil, err
	}
	if err := tree.SetFlags(top.FD(), tree.Locks, 0); err != nil {
		top.Close()
		return nil, err
	}
	return &Local{path: []*tree.Dir{top}, linksName: linksPrefix + id}, nil
}

const linksPrefix = ".localpath-"

// Close may be called at any point, and leaves what has been written.
func (l *Local) Close() {
	for _, dir := range l.path {
		dir.Close()
	}
	if l.links != nil {
		l.links.Close()
	}
}

func (l *Local) current() *tree.Dir { return l.path[len(l.path)-1] }

func (l *Local) checkName(name string) error {
	if name == "" || name == "." || name == ".." || name == l.linksName || strings.Contains(name, "/") {
		return fmt.Errorf("%q cannot be the name of an entry", name)
	}
	return nil
}

func unpaced() error { return nil }

// Enter implements Destination.
func (l *Local) Enter(name string) error {
	if err := l.checkName(name); err != nil {
		return err
	}

	parent := l.current()
	isDir := func(stat *unix.Stat_t) bool { return kindOf(stat.Mode) == unix.S_IFDIR }
	_, err := ensure(parent, name, isDir, func() error { return unix.Mkdirat(parent.FD(), name, 0o700) })
	if err != nil {
		return err
	}

	child, err := parent.Descend(name)
	if err != nil {
		return err
	}
	l.path = append(l.path, child)
	// Leave locks it again.
	return tree.SetFlags(child.FD(), tree.Locks, 0)
}

// Leave implements Destination.
func (l *Local) Leave(attributes Attributes) error {
	if err := attributes.applyTo(l.current().FD()); err != nil {
		return err
	}
	return l.ascend()
}

func (l *Local) ascend() error {
	if len(l.path) == 1 {
		return errors.New("the top cannot be left")
	}
	child := l.current()
	l.path = l.path[:len(l.path)-1]
	return l.current().Ascend(child)
}

// Prune implements Destination.
func (l *Local) Prune(keep Names) error {
	dir := l.current()
	if err := dir.Rewind(); err != nil {
		return err
	}
	return dir.Each(func(name string) error {
		if name == l.linksName || keep.Has(name) {
			return nil
		}
		return dir.Remove(name, unpaced)
	})
}

// ensure calls create, unless what has the name already fits. It reports whether it has.
func ensure(dir *tree.Dir, name string, fits func(*unix.Stat_t) bool, create func() error) (created bool, err error) {
	err = create()
	if !errors.Is(err, unix.EEXIST) {
		return true, err
	}

	var stat unix.Stat_t
	if err := unix.Fstatat(dir.FD(), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return false, err
	}
	if fits(&stat) {
		return false, nil
	}

	if err := dir.Remove(name, unpaced); err != nil {
		return false, err
	}
	return true, create()
}

// homeOf returns where an entry is made.
func (l *Local) homeOf(entry Entry) (dir *tree.Dir, name string, err error) {
	if err := l.checkName(entry.Name); err != nil {
		return nil, "", err
	}
	if entry.Link == 0 {
		return l.current(), entry.Name, nil
	}

	if l.links == nil {
		top := l.path[0]
		if err := unix.Mkdirat(top.FD(), l.linksName, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
			return nil, "", err
		}
		l.links, err = top.Descend(l.linksName)
	}
	return l.links, entry.Link.name(), err
}

func (id LinkID) name() string { return strconv.FormatUint(uint64(id), 16) }

// mayBecome reports whether what is there can be changed into the entry without changing any other.
func (e Entry) mayBecome(stat *unix.Stat_t) bool {
	return kindOf(stat.Mode) == kindOf(e.Mode) && (e.Link != 0 || stat.Nlink == 1)
}

// Open implements Destination.
func (l *Local) Open(entry Entry) (File, error) {
	if kindOf(entry.Mode) != unix.S_IFREG {
		return nil, fmt.Errorf("%q is no regular file", entry.Name)
	}
	dir, name, err := l.homeOf(entry)
	if err != nil {
		return nil, err
	}

	const flags = unix.O_RDWR | unix.O_NOFOLLOW | unix.O_CLOEXEC
	file := &localFile{}
	file.made, err = ensure(dir, name, entry.mayBecome, func() (err error) {
		file.fd, err = unix.Openat(dir.FD(), name, flags|unix.O_CREAT|unix.O_EXCL, entry.Mode&0o777|0o600)
		return err
	})
	if err == nil && !file.made {
		file.fd, err = openUnlocked(dir, name, flags)
	}
	if err != nil {
		return nil, err
	}
	if file.made && entry.Flags&tree.Hints != 0 {
		_ = tree.SetFlags(file.fd, tree.Hints, entry.Flags) // Only btrfs takes them, and only on an empty file.
	}

	if entry.Link != 0 {
		if err := l.Link(entry.Name, entry.Link); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return file, nil
}

// openUnlocked leaves it to SetAttributes to lock the file again.
func openUnlocked(dir *tree.Dir, name string, flags int) (fd int, err error) {
	err = tree.DespiteLocks(dir.FD(), name, func() (err error) {
		fd, err = unix.Openat(dir.FD(), name, flags, 0)
		return err
	})
	if err != nil {
		return 0, err
	}
	if err := tree.SetFlags(fd, tree.Locks, 0); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// MakeSpecial makes a symlink, FIFO, socket or device node, without its attributes.
func (e Entry) MakeSpecial(dir int, name string) error {
	if kindOf(e.Mode) == unix.S_IFLNK {
		return unix.Symlinkat(e.Target, dir, name)
	}
	return unix.Mknodat(dir, name, e.Mode, int(e.Device))
}

// Put implements Destination.
func (l *Local) Put(entry Entry) error {
	dir, name, err := l.homeOf(entry)
	if err != nil {
		return err
	}

	fits := func(stat *unix.Stat_t) bool {
		target, _ := readLink(dir.FD(), name) // Anything but a symlink has none.
		return entry.mayBecome(stat) && stat.Rdev == entry.Device && target == entry.Target
	}
	_, err = ensure(dir, name, fits, func() error { return entry.MakeSpecial(dir.FD(), name) })
	if err != nil {
		return err
	}

	if err := entry.ApplyAt(dir.FD(), name); err != nil || entry.Link == 0 {
		return err
	}
	return l.Link(entry.Name, entry.Link)
}

// Link implements Destination.
func (l *Local) Link(name string, id LinkID) error {
	links, linkName, err := l.homeOf(Entry{Name: name, Link: id})
	if err != nil {
		return err
	}
	var linked unix.Stat_t
	if err := unix.Fstatat(links.FD(), linkName, &linked, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}

	dir := l.current()
	isSame := func(stat *unix.Stat_t) bool { return stat.Ino == linked.Ino }
	link := func() error {
		err := unix.Linkat(links.FD(), linkName, dir.FD(), name, 0)
		// A file with as many names as the filesystem allows has none to spare, so its last one is the spare.
		if errors.Is(err, unix.EMLINK) {
			return unix.Renameat(links.FD(), linkName, dir.FD(), name)
		}
		return err
	}
	_, err = ensure(dir, name, isSame, func() error { return tree.DespiteLocks(links.FD(), linkName, link) })
	return err
}

// sweepLinks comes between passes, and removes the files that only their spare name keeps.
func (l *Local) sweepLinks() error {
	if l.links == nil {
		return nil
	}
	if err := l.links.Rewind(); err != nil {
		return err
	}
	return l.links.Each(func(name string) error {
		var stat unix.Stat_t
		if err := unix.Fstatat(l.links.FD(), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil || stat.Nlink > 1 {
			return err
		}
		return l.links.Remove(name, unpaced)
	})
}

// Finish implements Destination.
func (l *Local) Finish(attributes Attributes) error {
	top := l.path[0]
	if err := top.Remove(l.linksName, unpaced); err != nil {
		return err
	}
	if err := attributes.applyTo(top.FD()); err != nil {
		return err
	}
	return l.syncFilesystem()
}

// Sync comes after a pass, and makes what has been written durable.
func (l *Local) Sync() error {
	if err := l.sweepLinks(); err != nil {
		return err
	}
	return l.syncFilesystem()
}

func (l *Local) syncFilesystem() error {
	return os.NewSyscallError("syncfs", unix.Syncfs(l.path[0].FD()))
}

type localFile struct {
	fd   int
	made bool
}

func (f *localFile) IsNew() (bool, error) { return f.made, nil }

func (f *localFile) Digests(offset, length int64) ([]Digest, error) {
	if length > pieceSize {
		return nil, fmt.Errorf("the digests of %d bytes are asked for at once", length)
	}
	buffer := takeBuffer()
	defer buffers.Put(buffer)

	var digests []Digest
	for end := offset + length; offset < end; offset += chunkSize {
		chunk := buffer[:min(chunkSize, end-offset)]
		if err := readChunk(f.fd, chunk, offset); err != nil {
			return nil, err
		}
		digests = append(digests, sha256.Sum256(chunk))
	}
	return digests, nil
}

// StartWriteBack has the disk begin on what has been written to a file of a Local, which leaves a sync little to do.
func StartWriteBack(file File) {
	if local, isLocal := file.(*localFile); isLocal {
		_ = unix.SyncFileRange(local.fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE)
	}
}

func (f *localFile) WriteAt(data []byte, offset int64) (written int, err error) {
	for written < len(data) {
		n, err := unix.Pwrite(f.fd, data[written:], offset+int64(written))
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

func (f *localFile) Truncate(size int64) error { return unix.Ftruncate(f.fd, size) }

func (f *localFile) Punch(offset, length int64) error { return punch(f.fd, offset, length) }

func (f *localFile) SetAttributes(attributes Attributes) error { return attributes.applyTo(f.fd) }

func (f *localFile) Close() error { return unix.Close(f.fd) }

func punch(fd int, offset, length int64) error {
	if length <= 0 {
		return nil
	}
	return os.NewSyscallError("punch a hole", unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length))
}
