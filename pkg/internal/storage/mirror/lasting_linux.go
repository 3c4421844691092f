package mirror

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// A lasting destination, such as a standby, is brought up to date again and again, and is finished only when it is to serve.

// Top returns the attributes of the source's top, as the last pass has found them.
func (m *Mirror) Top() Attributes { return m.top }

// Rest is Finish for a destination that will be written to again.
func (l *Local) Rest(top Attributes) (err error) {
	if l.links == nil {
		if l.links, err = l.path[0].Descend(l.linksName); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := l.sweepLinks(); err != nil {
		return err
	}
	if err := top.applyTo(l.path[0].FD()); err != nil {
		return err
	}
	return l.syncFilesystem()
}

// FinishLasting finishes a destination that is at rest. It can be repeated.
func FinishLasting(dir, id string) error {
	top, err := tree.OpenDir(dir)
	if err != nil {
		return err
	}
	defer top.Close()
	if err := unix.Fstatat(top.FD(), linksPrefix+id, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOENT) {
		return nil
	}

	attributes, err := readOpen(top.Stat(), top.FD())
	if err != nil {
		return err
	}
	local, err := OpenLasting(dir, id)
	if err != nil {
		return err
	}
	defer local.Close()
	return local.Finish(attributes)
}

// Reader answers a resuming mirror's questions about a destination, and changes nothing there. The mirror's changes are
// being stored for later. A first pass asks about each entry once, and before it changes that entry, so the answers hold.
type Reader struct {
	local Local
	// absent counts the directories that were entered and do not exist.
	absent int
	// file is the one that is open, or nil if that would be made anew.
	file *localFile
}

// OpenReader starts at the top of a directory.
func OpenReader(dir string) (*Reader, error) {
	top, err := tree.OpenDir(dir)
	return &Reader{local: Local{path: []*tree.Dir{top}}}, err
}

// Close may be called at any point.
func (r *Reader) Close() {
	r.CloseFile()
	r.local.Close()
}

// lookUp returns nil if the current directory has no such entry.
func (r *Reader) lookUp(name string) (*unix.Stat_t, error) {
	if err := r.local.checkName(name); err != nil || r.absent > 0 {
		return nil, err
	}
	var stat unix.Stat_t
	err := unix.Fstatat(r.local.current().FD(), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	}
	return &stat, err
}

// Enter goes into a subdirectory, which need not exist.
func (r *Reader) Enter(name string) error {
	stat, err := r.lookUp(name)
	if err != nil {
		return err
	}
	if stat == nil || kindOf(stat.Mode) != unix.S_IFDIR {
		r.absent++
		return nil
	}

	child, err := r.local.current().Descend(name)
	if err == nil {
		r.local.path = append(r.local.path, child)
	}
	return err
}

// Leave goes back to the parent.
func (r *Reader) Leave() error {
	if r.absent > 0 {
		r.absent--
		return nil
	}
	return r.local.ascend()
}

// Inventory is that of the current directory.
func (r *Reader) Inventory() (Inventory, error) {
	if r.absent > 0 {
		return nil, nil
	}
	return r.local.Inventory()
}

// Open chooses the file that IsNew and Digests are about.
func (r *Reader) Open(entry Entry) error {
	r.CloseFile()
	stat, err := r.lookUp(entry.Name)
	if err != nil || stat == nil || entry.Link != 0 || kindOf(stat.Mode) != unix.S_IFREG || !entry.mayBecome(stat) {
		return err
	}
	fd, err := unix.Openat(r.local.current().FD(), entry.Name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == nil {
		r.file = &localFile{fd: fd}
	}
	return err
}

// CloseFile follows Open.
func (r *Reader) CloseFile() {
	if r.file != nil {
		_ = r.file.Close() // It was only read.
		r.file = nil
	}
}

// IsNew reports whether the open file is to be sent whole.
func (r *Reader) IsNew() bool { return r.file == nil }

// Digests is as in File.
func (r *Reader) Digests(offset, length int64) ([]Digest, error) {
	if r.file == nil {
		return nil, errors.New("the digests of a new file are asked for")
	}
	return r.file.Digests(offset, length)
}
