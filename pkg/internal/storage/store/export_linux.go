package store

import (
	"cmp"
	"context"

	"github.com/localpath-csi/localpath/pkg/internal/storage/archive"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Export shows a snapshot to work as the archive.Dir of a parent. It cannot be deleted meanwhile.
func (s *Store) Export(ctx context.Context, id volume.ID, work func(parent string, m archive.Make) error) error {
	i, err := s.keeper.FindData(Ref{ID: id, Snapshot: true}, keeper.ToRead)
	if err != nil {
		return err
	}
	m := archive.Make{Kind: i.Kind, Size: i.Size, FSType: i.FSType, Journal: i.Journal, Growing: i.Growing, Instant: i.Created, Used: i.Footprint}
	if !i.Atomic {
		m.Torn = i.WhyTorn()
	}

	return s.builder.WhileReading(ctx, []pool.Item{i}, func() error {
		err := s.mounter.WithAlias(i.Dir(), archive.Dir, func(parent string) error {
			if err := m.Inspect(ctx, parent); err != nil {
				return err
			}
			return work(parent, m)
		})
		return cmp.Or(s.keeper.CheckStillThere(i), err)
	})
}
