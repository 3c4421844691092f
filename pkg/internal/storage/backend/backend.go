// Package backend says what the store needs of a kind of storage. Each kind is a type in a package below this one, and has
// Backend, either Filesystem or Device, and whichever other abilities apply. Package kinds lists them.
//
// A backend works inside one volume's directory, and on what the kernel keeps for it. It takes no lock of the
// store's, writes no record, and neither moves nor removes the directory. Every method can be repeated after a crash.
package backend

import (
	"context"
	"os"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Data is one volume or snapshot.
type Data struct {
	*record.Record

	// Pool is the pool's path. Dir is the data's directory, which lies in the staging area while it is being made.
	Pool, Dir string
	Mounter   *mount.Mounter
	// Allocated, if set, is called by Make once the volume's room is taken on the disk, so that it is not counted twice.
	Allocated func()
}

// Backend is what every kind of storage can do.
type Backend interface {
	// Make makes the directory and an empty volume in it. It may add to the record, which is not stored yet.
	Make(ctx context.Context, data Data, owner volume.Owner) error
	// Measure returns what the data takes in its pool.
	Measure(data Data, pace tree.Pace) (tree.Usage, error)
}

// Limited is a kind that holds a volume to its size.
type Limited interface {
	// Capacity returns the most that an empty volume could hold.
	Capacity(data Data) int64
	// Enforced reports whether the limit is still in force.
	Enforced(data Data) bool
	// Grow lets the volume hold its record's size. With volume.ErrDeferred that must wait for the next mount.
	Grow(ctx context.Context, data Data) error
	// Filled reports whether a failed write into the volume met the volume's own limit, and not the end of its pool.
	Filled(data Data, err error) bool
}

// Registered is a kind that has an entry outside its directory, which would outlive it.
type Registered interface {
	// Unregister drops that entry, and leaves the files.
	Unregister(data Data) error
}

// Filesystem is a kind that pods see as a directory.
type Filesystem interface {
	// WithRoot runs work on the directory that pods see.
	WithRoot(data Data, work func(root string) error) error
	// Stats returns the use of a volume that is published at the target. It calls sampled if it has no quicker way.
	Stats(data Data, target string, sampled func() tree.Usage) (disk.Stat, error)
}

// Device is a kind that pods see as a block device.
type Device interface {
	// Publish shows the device at a target.
	Publish(data Data, target string, readOnly bool) error
	// Detach lets go of the writable or the read-only device.
	Detach(data Data, readOnly bool) error
}

// File is a kind that keeps a volume in one allocated file.
type File interface {
	// File returns the file's path.
	File(data Data) string
	// Allocate brings the file to its record's length, with no holes. It changes no contents.
	Allocate(data Data) error
	// Mend makes the file whole if work on it was cut short. It comes before a copy.
	Mend(data Data) error
	// Flush moves what has been written from the volume's own cache into the file.
	Flush(data Data) error
	// Resume looks after what an earlier process has left in the kernel.
	// It is called once for each volume that has been published, when its pool is first read.
	Resume(data Data) error
}

// Freezer is a File with a filesystem of its own, which is frozen to hold its writers still.
type Freezer interface {
	// BeforeFreeze notes the freeze for Resume, and opens the filesystem.
	BeforeFreeze(data Data) (*os.File, error)
	// AfterFreeze removes that note.
	AfterFreeze(data Data) error
}
