package archive

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/extras"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mount"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Inspect refuses a snapshot whose backup would not restore, and puts its extras in the parent.
func (m *Make) Inspect(ctx context.Context, parent string) (err error) {
	dir := filepath.Join(parent, Dir)
	if m.Kind != volume.Directory {
		m.Files, m.Bytes, err = tree.CountFiles(dir, ctx.Err)
		return err
	}
	contents, err := extras.Write(dir, filepath.Join(parent, extras.FileName), ctx.Err)
	m.Files, m.Bytes, m.Extras = contents.Files, contents.Bytes, contents.Extras
	return err
}

// unpack fills the empty Dir of a parent.
func (a *Archive) unpack(ctx context.Context, from Reader, parent string, progress func(bytes int64)) error {
	dir := filepath.Join(parent, Dir)
	if a.Kind != volume.Directory {
		return from.Restore(ctx, parent, progress)
	}
	if a.Extras == 0 {
		if err := extras.CheckXattrsKept(dir, func(to io.Writer) error { return from.Dump(ctx, Dir, to) }); err != nil {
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
		Dump: func(path string, to io.Writer) error { return from.Dump(ctx, Dir+"/"+path, to) },
		Rest: func() error { return from.Restore(ctx, parent, progress) },
	}.Run()
}

// Fetch fills a directory, sees that all has come, and makes that durable.
func (a *Archive) Fetch(ctx context.Context, mounter *mount.Mounter, dir string, progress func(bytes int64)) error {
	root, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if a.Kind != volume.Directory {
		// An image can take this flag only while it is empty, so it inherits it.
		disk.AvoidCopyOnWrite(int(root.Fd()))
	}

	err = mounter.WithAlias(dir, Dir, func(parent string) error {
		return a.Open(ctx, func(from Reader) error {
			return durable.WriteBackDuring(int(root.Fd()), func() error { return a.unpack(ctx, from, parent, progress) })
		})
	})
	if err != nil {
		return err
	}
	files, length, err := tree.CountFiles(dir, ctx.Err)
	if err != nil {
		return err
	}
	if files != a.Files || length != a.Bytes {
		return volume.Errorf(volume.ErrBadBackup, "the backup is DAMAGED: it was taken of %d files with %d bytes, but %d files with %d bytes "+
			"have come back: use another one", a.Files, a.Bytes, files, length)
	}
	return os.NewSyscallError("syncfs", unix.Syncfs(int(root.Fd())))
}
