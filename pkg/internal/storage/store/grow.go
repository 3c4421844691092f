package store

import (
	"context"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Grow raises a volume's size, mounted or not. It never shrinks one. If it does not fit, nothing changes.
// With ErrDeferred the room is reserved, and the Info is valid.
func (s *Store) Grow(ctx context.Context, id volume.ID, size int64) (Info, error) {
	ref := Ref{ID: id}
	unlock, err := s.locks.Lock(ctx, ref)
	if err != nil {
		return Info{}, err
	}
	defer unlock()

	i, err := s.findData(ref, toWrite)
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
	return s.index.infoOf(i), err
}

// beginGrowth takes the room, and stores the new size.
func (s *Store) beginGrowth(i *item, size int64) error {
	size, err := volume.Spec{Size: size, Block: i.isDevice()}.RoundedSize()
	if err != nil {
		return err
	}

	before, grown := i.Record, *i
	grown.Record = i.resized(size)
	if err := s.keeper.measure(i.pool, fully); isWaiting(err) {
		return err
	}
	if err := s.index.reserveGrowth(*i, grown.Record); err != nil {
		return err
	}

	s.jobs.noteWrite(i.ref)
	err = s.allocate(grown)
	if err == nil {
		err = s.save(i, grown.Record)
	}
	if err != nil {
		s.index.adopt(i, before)
		s.index.tellRoom()
	}
	if err == nil {
		for _, feed := range s.jobs.feedsOf(i.ref) {
			feed.noteGrowth()
		}
	}
	if cannotWrite(err) {
		return volume.Errorf(volume.ErrNoRoom, "pool %s cannot take %s at %s (%w): ask for less, or free some room",
			i.pool.name, i.ref, volume.FormatSize(size), err)
	}
	return err
}

// resized returns the record of the volume while it grows to size.
func (i item) resized(size int64) *record.Record {
	_, limited := i.backend().(backend.Limited)
	return i.With(func(next *record.Record) {
		next.Size, next.Growing = size, limited
		if next.Footprint > 0 {
			next.Footprint = next.Length()
		}
	})
}

// reserveGrowth takes only the room, so that no reader sees a size that may be undone.
func (x *index) reserveGrowth(i item, next *record.Record) error {
	x.mu.Lock()
	defer x.mu.Unlock()

	info := x.describeLocked(i.pool)
	if info.Offline != nil {
		return info.Offline
	}
	// What a volume holds beyond its size is on the disk already.
	taken := i.Footprint
	if e := x.entries[i.ref]; e != nil && kinds.IsPlain(i.Record) {
		taken = max(taken, e.usage.Bytes)
	}
	more := next.Footprint - taken
	if more > 0 && !info.Fits(i.Kind, more) {
		return volume.Errorf(volume.ErrNoRoom, "growing from %s to %s takes %s more, but pool %s has %s free: "+
			"ask for less, free some room, lower the pool's reserved or raise its overcommit", volume.FormatSize(i.Size),
			volume.FormatSize(next.Size), volume.FormatSize(more), i.pool.name, volume.FormatSize(info.For(i.Kind)))
	}

	x.editLocked(i, func(e *entry) { e.record = i.With(func(r *record.Record) { r.Footprint = next.Footprint }) })
	x.watcher.Room()
	return nil
}

// allocate gives a volume that is a file all the blocks of its length.
func (s *Store) allocate(i item) error {
	file, ok := i.backend().(backend.File)
	if !ok {
		return nil
	}
	if err := file.Allocate(i.data()); err != nil {
		return err
	}

	// ZFS checks for the room, and then sets none aside.
	usage, err := i.backend().Measure(i.data(), s.background.Err)
	if err != nil {
		return err
	}
	s.index.edit(i, func(e *entry) { e.usage = usage })
	return nil
}

func (s *Store) finishGrowth(ctx context.Context, i *item) error {
	if !i.Growing || i.Rollback != nil {
		return nil
	}

	if i.isFile() {
		s.jobs.noteWrite(i.ref)
	}
	if limited, ok := i.backend().(backend.Limited); ok {
		if err := limited.Grow(ctx, i.data()); err != nil {
			return err
		}
	}

	if err := s.save(i, i.With(func(r *record.Record) { r.Growing = false })); err != nil {
		return err
	}
	s.index.tellItem(i.ref)
	return nil
}
