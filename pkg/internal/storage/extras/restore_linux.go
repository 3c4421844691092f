package extras

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Restore fills a directory from a backup that has extras.
type Restore struct {
	// Dir is empty, and File holds the extras.
	Dir, File string
	// Spare is the room that Dir may take, for a while, beyond what its source did.
	Spare int64
	// Dump writes the contents of the regular file at a path from Dir.
	Dump func(path string, to io.Writer) error
	// Rest has restic restore all that is not there yet.
	Rest func() error
}

// Restic fills most holes with zeros. That may be undone afterwards for holes up to this size, which spares a run of Dump.
const smallHoles = 4 * volume.MiB

// Run refuses first if Dir's filesystem cannot keep the tree.
func (r Restore) Run() error {
	var specimens []mirror.Specimen
	err := eachEntry(r.File, func(e entry) error {
		if e.Specimen {
			specimens = append(specimens, mirror.Specimen{Entry: e.mirrored(), Size: e.Size, Links: e.Links})
		}
		return nil
	})
	if err := cmp.Or(err, mirror.Try(r.Dir, specimens)); err != nil {
		return err
	}

	// No path in the file can lead out of a root.
	root, err := os.OpenRoot(r.Dir)
	if err != nil {
		return err
	}
	defer root.Close()

	// Entries are made before restic runs, so that it gives their directories the right times.
	work := &restoration{Restore: r, root: root, made: map[string]bool{}}
	if err := eachEntry(r.File, work.make); err != nil {
		return err
	}
	if err := r.Rest(); err != nil {
		return err
	}
	return eachEntry(r.File, work.finish)
}

type restoration struct {
	Restore

	root *os.Root
	// made has the paths of the entries with holes or further names that were made before restic ran.
	made map[string]bool
}

func (r *restoration) make(e entry) error {
	path := string(e.Path)
	switch {
	case e.Specimen:
		return nil
	case r.made[string(e.SameAs)]:
		return cmp.Or(r.makeParent(path), r.root.Link(string(e.SameAs), path))
	case e.SameAs != nil:
		return nil
	case isSpecial(e.Mode):
		r.made[path] = true
		return cmp.Or(r.makeParent(path), r.inParent(path, e.mirrored().MakeSpecial))
	case e.Holes <= min(smallHoles, r.Spare):
		r.Spare -= e.Holes
		return nil
	}
	r.made[path] = true
	return cmp.Or(r.makeParent(path), r.dumpSparsely(path, e.Size))
}

func (r *restoration) makeParent(path string) error {
	return r.root.MkdirAll(filepath.Dir(path), 0o700)
}

func (r *restoration) inParent(path string, work func(dir int, name string) error) error {
	parent, err := r.root.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	if filepath.Base(path) == ".." {
		return errors.New("it does not lie in the volume")
	}
	return work(int(parent.Fd()), filepath.Base(path))
}

func (r *restoration) dumpSparsely(path string, size int64) error {
	file, err := r.root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()

	// With its length set first, XFS allocates nothing ahead of the writes.
	if err := file.Truncate(size); err != nil {
		return err
	}
	sparse := &sparseWriter{file: file}
	if err := r.Dump(path, sparse); err != nil {
		return cmp.Or(sparse.err, err)
	}
	if sparse.offset != size {
		return volume.Errorf(volume.ErrBadBackup, "the backup is DAMAGED: %d of its %d bytes have come back: use another one", sparse.offset, size)
	}
	return file.Close()
}

func (r *restoration) finish(e entry) error {
	path := string(e.Path)
	if e.Specimen || e.SameAs != nil {
		return nil
	}
	if e.Holes > 0 && !r.made[path] {
		file, err := r.root.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(punchZeros(file), file.Close()); err != nil {
			return err
		}
	}
	return r.inParent(path, e.mirrored().ApplyAt)
}
