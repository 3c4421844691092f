package mirror

import (
	"crypto/sha256"
	"encoding/binary"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// Destination is the receiving end. It has a current directory, which is its top at first.
// Whatever has an entry's name and is of another kind makes way for that entry.
type Destination interface {
	// Enter goes into a subdirectory, and makes it if need be.
	Enter(name string) error
	// Leave gives the current directory its attributes, and goes back to its parent.
	Leave(attributes Attributes) error
	// Prune removes the entries that are not to be kept.
	Prune(keep Names) error
	// Inventory describes the small files that an earlier mirror has left in the current directory.
	Inventory() (Inventory, error)
	// Open returns a regular file, and makes it if need be.
	Open(entry Entry) (File, error)
	// Put makes a symlink, FIFO, socket or device node.
	Put(entry Entry) error
	// Link gives one more name to what was opened or put with the same link id.
	Link(name string, id LinkID) error
	// Finish gives the top its attributes, and makes all durable. Nothing follows it.
	Finish(top Attributes) error
}

// File is a regular file at the destination. WriteAt and Punch may be called concurrently.
type File interface {
	io.WriterAt
	io.Closer

	// IsNew reports whether Open has just made the file. It and Digests may have to wait for another machine.
	IsNew() (bool, error)
	// Digests returns that of each chunk of a range, which begins at a chunk's start.
	Digests(offset, length int64) ([]Digest, error)
	Truncate(size int64) error
	// Punch turns a range into a hole.
	Punch(offset, length int64) error
	// SetAttributes comes after the last write.
	SetAttributes(attributes Attributes) error
}

// Digest stands for the contents of a chunk.
type Digest [sha256.Size]byte

// Names stands for the names in a directory, in 8 bytes each. It is sorted, and means the same in every process.
type Names []uint64

func hashName(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.LittleEndian.Uint64(sum[:])
}

// Has reports whether a name is among them.
func (n Names) Has(name string) bool {
	_, found := slices.BinarySearch(n, hashName(name))
	return found
}

// LinkID is the same for all names of one file, and 0 for a file with one name.
type LinkID uint64

// Entry is anything in a directory but a directory.
type Entry struct {
	Attributes

	Name string
	Link LinkID
	// Target is a symlink's, and Device a device node's.
	Target string
	Device uint64
}

// Attributes are what a copy keeps beside the contents.
type Attributes struct {
	// Mode includes the kind of file.
	Mode               uint32
	UID, GID           uint32
	Accessed, Modified unix.Timespec
	Extended           []Xattr
	// Flags are a regular file's or a directory's.
	Flags tree.Flags
}

// Xattr is an extended attribute. ACLs are stored as such.
type Xattr struct {
	Name  string
	Value []byte
}

func kindOf(mode uint32) uint32 { return mode & unix.S_IFMT }
