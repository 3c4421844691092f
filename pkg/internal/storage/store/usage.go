package store

import (
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Stats is a volume's own use. Block volumes have only a Total.
type Stats struct {
	disk.Stat

	Block bool
}

// Stats returns the use of a volume that is published at the target. It never waits for a walk.
func (s *Store) Stats(id volume.ID, target string) (Stats, error) {
	i, err := s.keeper.FindData(Ref{ID: id}, keeper.ToRead)
	if err != nil {
		return Stats{}, err
	}
	if err := checkPublishedAt(i, target); err != nil {
		return Stats{}, err
	}

	filesystem, ok := i.Backend().(backend.Filesystem)
	if !ok {
		return Stats{Stat: disk.Stat{Total: i.Size}, Block: true}, nil
	}
	stat, err := filesystem.Stats(i.Data(), target, func() tree.Usage { return s.index.LastSample(i) })
	if err != nil {
		return Stats{}, err
	}

	if i.IsFile() {
		s.index.NoteInside(i, stat.Used)
	}
	return Stats{Stat: stat}, nil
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
