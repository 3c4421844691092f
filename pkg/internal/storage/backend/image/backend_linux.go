package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// imageOf returns the image that holds a volume or snapshot.
func imageOf(data backend.Data) Image {
	return Image{Path: filepath.Join(data.Dir, FileName), FSType: data.FSType, Length: data.Length(), Mounter: data.Mounter}
}

// raw is the part of a backend that is the same whether or not the image holds a filesystem.
type raw struct{}

// Make implements backend.Backend.
func (raw) Make(_ context.Context, data backend.Data, _ volume.Owner) error {
	if err := os.Mkdir(data.Dir, 0o700); err != nil {
		return err
	}
	if err := imageOf(data).allocate(os.O_CREATE); err != nil {
		return err
	}
	if data.Allocated != nil {
		data.Allocated()
	}
	return nil
}

// Measure implements backend.Backend.
func (raw) Measure(data backend.Data, pace tree.Pace) (tree.Usage, error) {
	return tree.Measure(data.Dir, pace)
}

// Capacity implements backend.Limited.
func (raw) Capacity(data backend.Data) int64 { return data.Size }

// Enforced implements backend.Limited.
func (raw) Enforced(backend.Data) bool { return true }

// Grow implements backend.Limited.
func (raw) Grow(ctx context.Context, data backend.Data) error { return imageOf(data).grow(ctx) }

// Filled implements backend.Limited. Every block is allocated, so the pool cannot be what has run out.
func (raw) Filled(_ backend.Data, err error) bool { return errors.Is(err, unix.ENOSPC) }

// File implements backend.File.
func (raw) File(data backend.Data) string { return imageOf(data).Path }

// Allocate implements backend.File.
func (raw) Allocate(data backend.Data) error { return imageOf(data).allocate(0) }

// Mend implements backend.File.
func (raw) Mend(data backend.Data) error { return imageOf(data).mend() }

// Resume implements backend.File.
func (r raw) Resume(data backend.Data) error {
	found, err := durable.Exists(r.File(data))
	if !found {
		return err
	}
	return imageOf(data).protect()
}

// Backend keeps a volume as a filesystem in an image.
type Backend struct{ raw }

var (
	_ backend.Limited    = Backend{}
	_ backend.Filesystem = Backend{}
	_ backend.File       = Backend{}
	_ backend.Freezer    = Backend{}
)

// Make implements backend.Backend.
func (b Backend) Make(ctx context.Context, data backend.Data, owner volume.Owner) error {
	if err := b.raw.Make(ctx, data, owner); err != nil {
		return err
	}
	if err := imageOf(data).format(ctx, data.Journal, owner); err != nil {
		return err
	}
	return b.Allocate(data)
}

// Capacity implements backend.Limited. The filesystem is made a little larger than the size, and this allows for that.
func (Backend) Capacity(data backend.Data) int64 { return data.Size + data.Size/128 + 4*volume.MiB }

// WithRoot implements backend.Filesystem.
func (Backend) WithRoot(data backend.Data, work func(root string) error) error {
	return imageOf(data).withRoot(func(root string) error { return work(filepath.Join(root, dataDir)) })
}

// Stats implements backend.Filesystem.
func (Backend) Stats(_ backend.Data, target string, _ func() tree.Usage) (disk.Stat, error) {
	return disk.Statfs(target)
}

// freezeNote makes the next run thaw the filesystem if this one is killed. A reboot thaws it too, so it needs no sync.
func freezeNote(data backend.Data) string {
	return filepath.Join(data.Pool, record.FrozenDir, data.Incarnation)
}

// BeforeFreeze implements backend.Freezer.
func (Backend) BeforeFreeze(data backend.Data) (root *os.File, err error) {
	// The filesystem stays mounted until the file is closed.
	err = imageOf(data).withRoot(func(path string) (err error) {
		root, err = os.Open(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(freezeNote(data), nil, 0o600); err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return root, nil
}

// AfterFreeze implements backend.Freezer.
func (Backend) AfterFreeze(data backend.Data) error { return os.Remove(freezeNote(data)) }

// Flush implements backend.File.
func (Backend) Flush(data backend.Data) error { return imageOf(data).ifAttached(unix.Syncfs) }

// Resume implements backend.File.
func (b Backend) Resume(data backend.Data) error {
	return errors.Join(b.raw.Resume(data), undoFreeze(data))
}

func undoFreeze(data backend.Data) error {
	noted, err := durable.Exists(freezeNote(data))
	if !noted {
		return err
	}
	if err := imageOf(data).ifAttached(pause.ThawFilesystem); err != nil {
		return err
	}
	return os.Remove(freezeNote(data))
}
