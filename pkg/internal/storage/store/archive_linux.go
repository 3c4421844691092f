package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/extras"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Export shows a snapshot to work as the ArchiveDir of a parent. It cannot be deleted meanwhile.
func (s *Store) Export(ctx context.Context, id volume.ID, work func(parent string, m Make) error) error {
	i, err := s.findData(Ref{ID: id, Snapshot: true}, toRead)
	if err != nil {
		return err
	}
	m := Make{Kind: i.Kind, Size: i.Size, FSType: i.FSType, Journal: i.Journal, Growing: i.Growing, Instant: i.Created, Used: i.Footprint}
	if !i.Atomic {
		m.Torn = i.WhyTorn()
	}

	return s.whileReading(ctx, []item{i}, func() error {
		err := s.mounter.WithAlias(i.dir(), ArchiveDir, func(parent string) error {
			if err := m.inspect(ctx, parent); err != nil {
				return err
			}
			return work(parent, m)
		})
		return cmp.Or(s.checkStillThere(i), err)
	})
}

// inspect refuses a snapshot whose backup would not restore, and puts its extras in the parent.
func (m *Make) inspect(ctx context.Context, parent string) (err error) {
	dir := filepath.Join(parent, ArchiveDir)
	if m.Kind != volume.Directory {
		m.Files, m.Bytes, err = tree.CountFiles(dir, ctx.Err)
		return err
	}
	contents, err := extras.Write(dir, filepath.Join(parent, extras.FileName), ctx.Err)
	m.Files, m.Bytes, m.Extras = contents.Files, contents.Bytes, contents.Extras
	return err
}

// unpack fills the empty ArchiveDir of a parent.
func (a *Archive) unpack(ctx context.Context, from ArchiveReader, parent string, progress func(bytes int64)) error {
	dir := filepath.Join(parent, ArchiveDir)
	if a.Kind != volume.Directory {
		return from.Restore(ctx, parent, progress)
	}
	if a.Extras == 0 {
		if err := extras.CheckXattrsKept(dir, func(to io.Writer) error { return from.Dump(ctx, ArchiveDir, to) }); err != nil {
			return err
		}
		return from.Restore(ctx, parent, progress)
	}

	file, err := os.Create(filepath.Join(parent, extras.FileName))
	if err != nil {
		return err
	}
	if err := errors.Join(from.Dump(ctx, extras.FileName, file), file.Close()); err != nil {
		return err
	}
	return extras.Restore{
		Dir: dir, File: file.Name(), Spare: min(max(a.Size-a.Used, 0)/2, volume.GiB),
		Dump: func(path string, to io.Writer) error { return from.Dump(ctx, ArchiveDir+"/"+path, to) },
		Rest: func() error { return from.Restore(ctx, parent, progress) },
	}.Run()
}

// fetch fills a directory, sees that all has come, and makes that durable.
func (s *Store) fetch(ctx context.Context, archive *Archive, dir string, progress func(bytes int64)) error {
	root, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if archive.Kind != volume.Directory {
		// An image can take this flag only while it is empty, so it inherits it.
		disk.AvoidCopyOnWrite(int(root.Fd()))
	}

	err = s.mounter.WithAlias(dir, ArchiveDir, func(parent string) error {
		return archive.Open(ctx, func(from ArchiveReader) error {
			return durable.WriteBackDuring(int(root.Fd()), func() error { return archive.unpack(ctx, from, parent, progress) })
		})
	})
	if err != nil {
		return err
	}
	files, length, err := tree.CountFiles(dir, ctx.Err)
	if err != nil {
		return err
	}
	if files != archive.Files || length != archive.Bytes {
		return volume.Errorf(volume.ErrBadBackup, "the backup is DAMAGED: it was taken of %d files with %d bytes, but %d files with %d bytes "+
			"have come back: use another one", archive.Files, archive.Bytes, files, length)
	}
	return os.NewSyscallError("syncfs", unix.Syncfs(int(root.Fd())))
}
