package mirror

import (
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// A source of changes names an entry by its directory's inode. To find it, the mirror keeps the tree of directories.

const (
	// Each watched directory keeps about a kilobyte in the kernel. A tree with more is walked whole.
	maxDirectories = 50_000
	// A change through one name of a file is not reported for its others, so every pass looks at them all.
	maxLinked = 1000
)

// directory is one that the source watches, and that the destination has.
type directory struct {
	parent   *directory
	name     string
	children map[string]*directory

	inode    changes.Inode
	identity uint64
	// path is random, so nothing counts as settled in a directory that the destination has had to make anew.
	path pathID
}

type directories struct {
	top     *directory
	byInode map[changes.Inode]*directory
	// device is the top's. A btrfs subvolume below it has another, and its inode numbers mean other files.
	device uint64
	// linked has the entries that have other names.
	linked map[changes.Name]bool

	// entries is how many the last whole walk has looked at. isComplete is set if it could watch each directory.
	entries    int64
	isComplete bool
}

func newDirectories() directories {
	return directories{byInode: map[changes.Inode]*directory{}, linked: map[changes.Name]bool{}}
}

// place is where a walk is. It has no directory if that is not watched.
type place struct {
	path      pathID
	directory *directory
}

// identityOf tells a file from an earlier one that had its inode number. It is 0 if that cannot be told.
func (m *Mirror) identityOf(fd int) uint64 {
	handle, _, err := unix.NameToHandleAt(fd, "", unix.AT_EMPTY_PATH)
	if err != nil {
		return 0
	}
	return maphash.Bytes(m.seed, handle.Bytes()) | 1
}

func (p *pass) placeOfTop(top *tree.Dir) place {
	if p.directories.top == nil {
		p.directories.device = top.Stat().Dev
		p.directories.top = p.watchDirectory(top)
	}
	if p.directories.top == nil {
		return place{}
	}
	return place{path: p.directories.top.path, directory: p.directories.top}
}

// placeOf returns the place of a subdirectory, and has it watched if it is new.
func (p *pass) placeOf(dir *tree.Dir, parent place, name string) place {
	unwatched := place{path: p.pathOf(parent.path, name)}
	if parent.directory == nil {
		return unwatched
	}

	known := parent.directory.children[name]
	if known != nil && known.identity == p.identityOf(dir.FD()) {
		// A directory that was moved during a walk may have been met under two names.
		p.directories.byInode[known.inode] = known
		return place{path: known.path, directory: known}
	}
	p.directories.forget(known)

	made := p.watchDirectory(dir)
	if made == nil {
		return unwatched
	}
	made.parent, made.name = parent.directory, name
	parent.directory.children[name] = made
	return place{path: made.path, directory: made}
}

// watchDirectory returns nil if it cannot.
func (p *pass) watchDirectory(dir *tree.Dir) *directory {
	if !p.isOn {
		return nil
	}
	made := &directory{
		children: map[string]*directory{}, inode: changes.Inode(dir.Stat().Ino), identity: p.identityOf(dir.FD()), path: pathID(rand.Uint64()),
	}
	canWatch := made.identity != 0 && dir.Stat().Dev == p.directories.device && len(p.directories.byInode) < maxDirectories
	// What has changed since the directory was opened has not been reported, so it is looked at again.
	if !canWatch || p.changes.WatchDirectory(dir.FD(), made.inode) != nil || unix.Fstat(dir.FD(), dir.Stat()) != nil {
		p.directories.isComplete = false
		return nil
	}
	p.directories.byInode[made.inode] = made
	return made
}

// forget is for a directory, or nil, that the destination is about to lose.
func (d *directories) forget(gone *directory) {
	if gone == nil {
		return
	}
	for _, child := range gone.children {
		d.forget(child)
	}
	delete(gone.parent.children, gone.name)
	if d.byInode[gone.inode] == gone {
		delete(d.byInode, gone.inode)
	}
}

// prune forgets the subdirectories that are not kept.
func (d *directories) prune(at place, isKept func(name string) bool) {
	if at.directory == nil {
		return
	}
	for name, child := range at.directory.children {
		if !isKept(name) {
			d.forget(child)
		}
	}
}

// noteFile is told of each entry that is no directory.
func (d *directories) noteFile(at place, name string, stat *unix.Stat_t) {
	if at.directory == nil {
		return
	}
	d.forget(at.directory.children[name])
	if stat.Nlink > 1 && len(d.linked) <= maxLinked {
		d.linked[at.nameOf(name)] = true
	}
}

func (at place) nameOf(entry string) changes.Name {
	if at.directory == nil {
		return changes.Name{}
	}
	return changes.Name{Directory: at.directory.inode, Entry: entry}
}

// route has the entries that a pass looks at in each directory, unless the directory itself has changed.
type route map[*directory]map[string]bool

// planRoute returns nil if the whole tree is to be walked.
func (p *pass) planRoute() route {
	d := &p.directories
	canName := p.result.Scanned == "" && !p.isUnnamed && d.isComplete && len(d.linked) <= maxLinked
	if !canName || p.Audits != nil || d.entries < p.FewEntries {
		return nil
	}

	r := route{}
	for _, names := range []map[changes.Name]bool{p.names, d.linked} {
		for name := range names {
			// An unknown directory is new, and is walked whole when its parent is listed.
			r.add(d.byInode[name.Directory], name.Entry)
		}
	}
	return r
}

// add puts in an entry, and the directories that lead to it.
func (r route) add(dir *directory, entry string) {
	for ; dir != nil && !r[dir][entry]; dir, entry = dir.parent, dir.name {
		if r[dir] == nil {
			r[dir] = map[string]bool{}
		}
		r[dir][entry] = true
	}
}

// each visits the entries that the route has in a directory.
func (r route) each(dir *directory, visit func(name string) error) error {
	for _, name := range slices.Sorted(maps.Keys(r[dir])) {
		if name == changes.Itself {
			continue
		}
		if err := visit(name); err != nil {
			return err
		}
	}
	return nil
}
