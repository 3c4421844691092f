package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// Found is an entry or a directory, as Inspect meets it.
type Found struct {
	Entry

	Stat *unix.Stat_t
	// HasHoles can be set only on a regular file.
	HasHoles bool
	// PathLength is that of Path, which takes time to put together.
	PathLength int

	names []string
}

// Path leads from the top of the tree to the entry.
func (f *Found) Path() string { return cmp.Or(strings.Join(f.names, "/"), ".") }

// Inspect shows visit all of a tree but its files' contents, each directory after what it holds.
// It passes over what a writer removes meanwhile.
func Inspect(dir string, pace tree.Pace, visit func(*Found) error) error {
	top, err := tree.OpenDir(dir)
	if err != nil {
		return err
	}
	defer top.Close()

	i := &inspection{pace: pace, visit: visit, length: -1}
	return i.directory(top)
}

type inspection struct {
	pace  tree.Pace
	visit func(*Found) error
	// names lead to the entry at hand, and length is that of its path.
	names  []string
	length int
}

func (i *inspection) found(stat *unix.Stat_t) *Found {
	return &Found{Stat: stat, PathLength: i.length, names: i.names}
}

func (i *inspection) directory(dir *tree.Dir) error {
	err := each(dir, func(name string) error {
		i.names, i.length = append(i.names, name), i.length+len(name)+1
		defer func() { i.names, i.length = i.names[:len(i.names)-1], i.length-len(name)-1 }()
		return i.entry(dir, name)
	})
	if err != nil {
		return err
	}
	found := i.found(dir.Stat())
	if found.Attributes, err = readOpen(dir.Stat(), dir.FD()); err != nil {
		return err
	}
	return i.visit(found)
}

func (i *inspection) entry(parent *tree.Dir, name string) error {
	if err := i.pace(); err != nil {
		return err
	}
	handle, err := unix.Openat(parent.FD(), name, handleFlags, 0)
	if err != nil {
		return unlessVanished(err)
	}
	found := i.found(new(unix.Stat_t))
	err = errors.Join(found.read(handle), unix.Close(handle))
	switch {
	case err != nil:
		return fmt.Errorf("read %q: %w", name, err)
	case kindOf(found.Stat.Mode) != unix.S_IFDIR:
		return i.visit(found)
	}

	dir, err := parent.Descend(name)
	if err != nil {
		return unlessVanished(err)
	}
	err = i.directory(dir)
	return cmp.Or(err, parent.Ascend(dir))
}

func (f *Found) read(handle int) (err error) {
	if err := unix.Fstat(handle, f.Stat); err != nil || kindOf(f.Stat.Mode) == unix.S_IFDIR {
		return err
	}
	if kindOf(f.Stat.Mode) != unix.S_IFREG {
		return f.readSpecial(handle, f.Stat)
	}

	fd, err := reopen(handle)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	hole, err := unix.Seek(fd, 0, unix.SEEK_HOLE)
	f.HasHoles = err == nil && hole < f.Stat.Size
	f.Attributes, err = readOpen(f.Stat, fd)
	return err
}

// readSpecial fills in a symlink, FIFO, socket or device node.
func (e *Entry) readSpecial(handle int, stat *unix.Stat_t) (err error) {
	e.Device = stat.Rdev
	e.Attributes, err = readAttributes(stat, xattrsOfHandle(handle))
	if err == nil && kindOf(stat.Mode) == unix.S_IFLNK {
		e.Target, err = readLink(handle, "")
	}
	return err
}
