// Package archive is the form that a snapshot has in a backup store, and fills a directory from one.
// It writes only in the directory that it is given, and knows nothing of the store's protocol or of room.
package archive

import (
	"context"
	"io"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Dir is the directory of an archive that holds a volume's files, or its image.
const Dir = "data"

// Make is all that must be known of a snapshot, besides its files, to make a volume of it.
type Make struct {
	Kind    volume.Kind
	Size    int64
	FSType  volume.FSType
	Journal int64
	Growing bool
	Instant time.Time
	// Torn is "" for an atomic snapshot.
	Torn string
	// Used is what it took on its disk. Files counts the names of its regular files, and Bytes adds up their lengths.
	Used, Files, Bytes int64
	// Extras is the length of the file that package extras has put beside Dir, or 0.
	Extras int64
}

// Archive is a snapshot that lies outside the node.
type Archive struct {
	ID volume.ID
	Make
	// Open runs work once the archive can be read.
	Open func(ctx context.Context, work func(Reader) error) error
}

// Reader reads one archive.
type Reader interface {
	// Dump writes a file's contents, or a directory as a tar. The path leads from the parent of Dir.
	Dump(ctx context.Context, path string, to io.Writer) error
	// Restore makes, in a parent, all that is not there yet.
	Restore(ctx context.Context, parent string, progress func(bytes int64)) error
}

// Item has no pool.
func (a *Archive) Item() (pool.Item, error) {
	rec := record.New(string(a.ID))
	rec.Path, rec.Footprint = record.SnapshotPath(rec.Incarnation), a.Used
	rec.Kind, rec.Size, rec.FSType, rec.Journal, rec.Growing = a.Kind, a.Size, a.FSType, a.Journal, a.Growing

	i := pool.Item{Record: rec, Ref: record.Ref{ID: a.ID, Snapshot: true}}
	if err := kinds.Validate(rec, i.Ref); err != nil {
		return pool.Item{}, volume.Errorf(volume.ErrInvalid, "the description of backup %s cannot be used: %w", a.ID, err)
	}
	return i, nil
}

// Holds returns what the snapshot took on its disk.
func (a *Archive) Holds() tree.Usage { return tree.Usage{Bytes: a.Used, Inodes: a.Files} }
