package store

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// ArchiveDir is the directory of an archive that holds a volume's files, or its image.
const ArchiveDir = "data"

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
	// Extras is the length of the file that package extras has put beside ArchiveDir, or 0.
	Extras int64
}

// Archive is a snapshot that lies outside the node.
type Archive struct {
	ID volume.ID
	Make
	// Open runs work once the archive can be read.
	Open func(ctx context.Context, work func(ArchiveReader) error) error
}

// ArchiveReader reads one archive.
type ArchiveReader interface {
	// Dump writes a file's contents, or a directory as a tar. The path leads from the parent of ArchiveDir.
	Dump(ctx context.Context, path string, to io.Writer) error
	// Restore makes, in a parent, all that is not there yet.
	Restore(ctx context.Context, parent string, progress func(bytes int64)) error
}

// item has no pool.
func (a *Archive) item() (item, error) {
	rec := record.New(string(a.ID))
	rec.Path, rec.Footprint = record.SnapshotPath(rec.Incarnation), a.Used
	rec.Kind, rec.Size, rec.FSType, rec.Journal, rec.Growing = a.Kind, a.Size, a.FSType, a.Journal, a.Growing

	i := item{Record: rec, ref: Ref{ID: a.ID, Snapshot: true}}
	if err := cmp.Or(rec.Validate(i.ref), kinds.Validate(rec)); err != nil {
		return item{}, volume.Errorf(volume.ErrInvalid, "the description of backup %s cannot be used: %w", a.ID, err)
	}
	return i, nil
}

// CreateFrom is Create for a volume that is filled from an archive.
func (s *Store) CreateFrom(ctx context.Context, archive *Archive, spec volume.Spec, companions ...volume.Spec) (Info, error) {
	ref := Ref{ID: spec.ID()}
	unlock, err := s.locks.Lock(ctx, ref)
	if err != nil {
		return Info{}, err
	}
	defer unlock()

	earlier, err := s.findEarlier(ref)
	if err != nil {
		return Info{}, err
	}
	if earlier != nil {
		return s.index.infoOf(*earlier), earlier.checkMatches(spec)
	}

	source, err := archive.item()
	if err != nil {
		return Info{}, err
	}
	p, err := s.planFromOutside(spec, companions, source, archive.holds())
	if err != nil {
		return Info{}, err
	}
	return Info{}, s.startCopy([]Ref{ref}, nil, func(ctx context.Context, j *job) error {
		return s.build(p, func(staged backend.Data) error {
			return s.copyOfArchive(ctx, j, archive, source, staged).Volume(ctx, source.backend(), s.backendFor(p), p.owner)
		})
	})
}

func (a *Archive) holds() tree.Usage { return tree.Usage{Bytes: a.Used, Inodes: a.Files} }

// planFromOutside sets the room aside for a volume whose source is not on this node.
func (s *Store) planFromOutside(spec volume.Spec, companions []volume.Spec, source item, holds tree.Usage) (*plan, error) {
	if err := source.checkCanFill(spec); err != nil {
		return nil, err
	}
	p, err := s.planFrom(spec, &source)
	if err != nil {
		return nil, err
	}

	p.holds = holds.Bytes
	p.room, err = s.keeper.reserve(p.need, s.needsOf(companions), p.record.Incarnation)
	if err != nil {
		return nil, err
	}
	if !kinds.IsPlain(source.Record) {
		return p, nil
	}
	return p, s.explainFailure(p, copies.CheckFits(source.ref, holds, s.backendFor(p), p.item().data()))
}

func (s *Store) copyOfArchive(ctx context.Context, j *job, archive *Archive, source item, staged backend.Data) copies.Copy {
	j.total.Store(archive.Bytes)
	fill := func(dir string) (*record.Record, error) {
		staged.Atomic, staged.Torn, staged.Instant = archive.Torn == "", archive.Torn, archive.Instant
		return source.Record, s.fetch(ctx, archive, dir, j.copied.Store)
	}
	return copies.Copy{Targets: []backend.Data{staged}, Afar: &copies.Afar{Ref: source.ref, Holds: archive.holds(), Fill: fill}}
}
