package store

import (
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Stats returns the use of a volume that is published at the target. It never waits for a walk.
// A block volume has only a Total.
func (s *Store) Stats(id volume.ID, target string) (disk.Stat, error) {
	i, err := s.keeper.FindData(Ref{ID: id}, keeper.ToRead)
	if err != nil {
		return disk.Stat{}, err
	}
	if err := checkPublishedAt(i, target); err != nil {
		return disk.Stat{}, err
	}
	return s.statsAt(i, target)
}

// statsAt also tells the index what a volume's own filesystem holds.
func (s *Store) statsAt(i pool.Item, target string) (disk.Stat, error) {
	filesystem, ok := i.Backend().(backend.Filesystem)
	if !ok {
		return disk.Stat{Total: i.Size}, nil
	}

	stat, err := filesystem.Stats(i.Data(), target, func() tree.Usage { return s.index.LastSample(i) })
	if err == nil && i.IsFile() {
		s.index.NoteInside(i, stat.Used)
	}
	return stat, err
}

func checkPublishedAt(i pool.Item, target string) error {
	if _, known := i.PublicationAt(target); known {
		mounted, err := i.Pool.Mounter.IsPublished(target)
		if mounted || err != nil {
			return err
		}
	}
	return volume.Errorf(volume.ErrNotFound, "%s is not published at %q", i.Ref, target)
}
