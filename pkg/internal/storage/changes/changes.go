// Package changes describes what has been written to a tree, for a mirror that wants to read no more than that.
// It has the interface that a mirror asks, and the scan, which knows nothing. Package track has the source that knows.
package changes

// LargeFile is the least size of a file whose written blocks are told apart. A smaller one is copied whole when it changes.
const LargeFile = 1 << 20

// Inode is a file's or a directory's number.
type Inode uint64

// Name is an entry of a directory. The entry Itself stands for the directory.
type Name struct {
	Directory Inode
	Entry     string
}

// Itself is the entry of a Name that stands for its directory: for its attributes, and for which entries it has.
const Itself = "."

// Source reports the changes to one tree.
//
// A write to a page that is dirty already is not reported again. So whoever takes a report must call AwaitDirty,
// and then write the file back, before it reads the file and forgets the report.
type Source interface {
	// WatchDirectory has the changes to an open directory's entries named from now on.
	WatchDirectory(fd int, directory Inode) error
	// Take returns what has changed since the last call.
	Take() *Set
	// AwaitDirty returns once a write-back would find each page that has been reported.
	AwaitDirty() error
	// IsTouched reports whether the next Take is going to have a large file.
	IsTouched(file Inode) bool
	// Distrust says that a write was found that the source had not reported.
	Distrust(finding string)
	Close()
}

// Set is what has changed.
type Set struct {
	// Gap says why changes may be missing. If it is set, only timestamps can tell what has changed.
	Gap string
	// IsOff means that the gap is for good.
	IsOff bool
	// HasMissed means that earlier sets may have been wrong too.
	HasMissed bool

	// Names has the changed entries, unless IsUnnamed is set.
	Names     map[Name]bool
	IsUnnamed bool
	// Written has the large files. One whose attributes alone have changed has no blocks.
	Written map[Inode]*Blocks

	// chunks counts the bitmaps in Written.
	chunks int
}

// These bound a set's memory, whatever a pod writes.
const (
	maxNames  = 50_000
	maxFiles  = 100_000
	maxChunks = 128 << 10
)

// NewSet returns a set with no changes.
func NewSet() *Set { return &Set{Names: map[Name]bool{}, Written: map[Inode]*Blocks{}} }

// AddName notes an entry that has changed.
func (s *Set) AddName(name Name) {
	if len(s.Names) >= maxNames {
		s.IsUnnamed = true
		return
	}
	s.Names[name] = true
}

// AddWrite notes that a range of a large file has been written. The range may be empty, or reach to End.
func (s *Set) AddWrite(file Inode, written Range) {
	if s.Gap != "" {
		return
	}
	if s.Written[file] == nil {
		s.Written[file] = &Blocks{}
	}
	s.chunks += s.Written[file].Add(written)

	if len(s.Written) > maxFiles || s.chunks > maxChunks {
		s.Gap = "too much was written between two passes to keep track of"
		clear(s.Written)
	}
}

// Scan is the source that knows of no change, which leaves the mirror to look at every entry. Its value says why.
type Scan string

// WatchDirectory implements Source.
func (Scan) WatchDirectory(int, Inode) error { return nil }

// Take implements Source.
func (s Scan) Take() *Set { return &Set{Gap: string(s), IsOff: true} }

// AwaitDirty implements Source.
func (Scan) AwaitDirty() error { return nil }

// IsTouched implements Source.
func (Scan) IsTouched(Inode) bool { return false }

// Distrust implements Source.
func (Scan) Distrust(string) {}

// Close implements Source.
func (Scan) Close() {}
