package store

import (
	"context"
	"os"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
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
		m.Files, m.Bytes, err = tree.CountFiles(i.dir(), ctx.Err)
		if err != nil {
			return err
		}
		if err := s.mounter.WithAlias(i.dir(), ArchiveDir, func(parent string) error { return work(parent, m) }); err != nil {
			return err
		}
		return s.checkStillThere(i)
	})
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
		return durable.WriteBackDuring(int(root.Fd()), func() error { return archive.Fetch(ctx, parent, progress) })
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
