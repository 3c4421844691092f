package quota

import (
	"context"
	"errors"
	"syscall"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/directory"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Backend keeps a volume as a directory with a project quota. On a disk that has lost its quotas, it is a plain one.
type Backend struct{ directory.Backend }

var (
	_ backend.Limited    = Backend{}
	_ backend.Registered = Backend{}
)

// Make implements backend.Backend.
func (b Backend) Make(ctx context.Context, data backend.Data, owner volume.Owner) error {
	if err := b.Backend.Make(ctx, data, owner); err != nil {
		return err
	}

	project, err := assign(data.Pool, data.Dir, data.Size)
	data.Project = project
	return err
}

// Measure implements backend.Backend.
func (b Backend) Measure(data backend.Data, pace tree.Pace) (tree.Usage, error) {
	if !b.Enforced(data) {
		return b.Backend.Measure(data, pace)
	}
	return usageOf(data.Pool, data.Project)
}

// Stats implements backend.Filesystem.
func (b Backend) Stats(data backend.Data, target string, sampled func() tree.Usage) (disk.Stat, error) {
	if !b.Enforced(data) {
		return b.Backend.Stats(data, target, sampled)
	}

	counted, err := usageOf(data.Pool, data.Project)
	if err != nil {
		return disk.Stat{}, err
	}
	return b.Backend.Stats(data, target, func() tree.Usage { return counted })
}

// Capacity implements backend.Limited.
func (Backend) Capacity(data backend.Data) int64 { return data.Size }

// Enforced implements backend.Limited. A quota does not follow its directory to another disk.
func (Backend) Enforced(data backend.Data) bool {
	return Enforced(data.Pool) && holds(data.Pool, data.Dir, data.Project)
}

// Grow implements backend.Limited.
func (Backend) Grow(_ context.Context, data backend.Data) error {
	if !Enforced(data.Pool) {
		return nil
	}
	return setLimit(data.Pool, data.Project, data.Size)
}

// Filled implements backend.Limited. XFS reports a full project as it does a full disk, so the disk is asked.
func (Backend) Filled(data backend.Data, err error) bool {
	if !errors.Is(err, syscall.ENOSPC) {
		return errors.Is(err, syscall.EDQUOT)
	}

	// A filesystem refuses writes a little before its last block is gone.
	const nearlyFull = 16 * volume.MiB
	pool, err := disk.Statfs(data.Pool)
	return err == nil && pool.Available > nearlyFull && pool.InodesAvailable > 0
}

// Unregister implements backend.Registered.
func (Backend) Unregister(data backend.Data) error {
	if !Enforced(data.Pool) {
		return nil
	}
	return setLimit(data.Pool, data.Project, 0)
}
