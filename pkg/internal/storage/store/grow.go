package store

import (
	"context"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Grow raises a volume's size, mounted or not. It never shrinks one. If it does not fit, nothing changes.
// With ErrDeferred the room is reserved, and the Info is valid.
func (s *Store) Grow(ctx context.Context, id volume.ID, size int64) (Info, error) {
	ref := Ref{ID: id}
	unlock, err := s.keeper.Lock(ctx, ref)
	if err != nil {
		return Info{}, err
	}
	defer unlock()

	i, err := s.keeper.FindData(ref, keeper.ToWrite)
	if err != nil {
		return Info{}, err
	}
	if err := s.checkStaying(i); err != nil {
		return Info{}, err
	}
	if size > i.Size {
		err = s.beginGrowth(&i, size)
	}
	if err == nil {
		err = s.finishGrowth(ctx, &i)
	}
	return s.index.InfoOf(i), err
}

// beginGrowth takes the room, and stores the new size.
func (s *Store) beginGrowth(i *pool.Item, size int64) error {
	size, err := volume.Spec{Size: size, Block: i.IsDevice()}.RoundedSize()
	if err != nil {
		return err
	}

	before, grown := i.Record, *i
	grown.Record = resized(*i, size)
	if err := s.keeper.Measure(i.Pool, keeper.Fully); pool.IsWaiting(err) {
		return err
	}
	if err := s.index.ReserveGrowth(*i, grown.Record); err != nil {
		return err
	}

	s.builder.NoteWrite(i.Ref)
	err = s.allocate(grown)
	if err == nil {
		err = s.keeper.Save(i, grown.Record)
	}
	if err != nil {
		s.index.Adopt(i, before)
		s.index.TellRoom()
	} else {
		s.Replicas.NoteGrowth(i.Ref)
	}
	if pool.CannotWrite(err) {
		return volume.Errorf(volume.ErrNoRoom, "pool %s cannot take %s at %s (%w): ask for less, or free some room",
			i.Pool.Name, i.Ref, volume.FormatSize(size), err)
	}
	return err
}

// resized returns the record of the volume while it grows to size.
func resized(i pool.Item, size int64) *record.Record {
	_, limited := i.Backend().(backend.Limited)
	return i.With(func(next *record.Record) {
		next.Size, next.Growing = size, limited
		if next.Footprint > 0 {
			next.Footprint = next.Length()
		}
	})
}

// allocate gives a volume that is a file all the blocks of its length.
func (s *Store) allocate(i pool.Item) error {
	file, ok := i.Backend().(backend.File)
	if !ok {
		return nil
	}
	if err := file.Allocate(i.Data()); err != nil {
		return err
	}

	// ZFS checks for the room, and then sets none aside.
	usage, err := i.Backend().Measure(i.Data(), s.background.Err)
	if err != nil {
		return err
	}
	s.index.NoteUsage(i, usage)
	return nil
}

func (s *Store) finishGrowth(ctx context.Context, i *pool.Item) error {
	if !i.Growing || i.Rollback != nil {
		return nil
	}

	if i.IsFile() {
		s.builder.NoteWrite(i.Ref)
	}
	if limited, ok := i.Backend().(backend.Limited); ok {
		if err := limited.Grow(ctx, i.Data()); err != nil {
			return err
		}
	}

	if err := s.keeper.Save(i, i.With(func(r *record.Record) { r.Growing = false })); err != nil {
		return err
	}
	s.index.TellItem(i.Ref)
	return nil
}
