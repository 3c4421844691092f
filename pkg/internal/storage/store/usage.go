package store

import (
	"errors"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A call for stats asks for a new sample if the last is older than this.
const sampleFreshness = 5 * time.Second

// Stats is a volume's own use. Block volumes have only a Total.
type Stats struct {
	disk.Stat

	Block bool
}

// Stats returns the use of a volume that is published at the target. It never waits for a walk.
func (s *Store) Stats(id volume.ID, target string) (Stats, error) {
	i, err := s.findData(Ref{ID: id}, toRead)
	if err != nil {
		return Stats{}, err
	}
	if err := i.checkPublishedAt(target); err != nil {
		return Stats{}, err
	}

	filesystem, ok := i.backend().(backend.Filesystem)
	if !ok {
		return Stats{Stat: disk.Stat{Total: i.Size}, Block: true}, nil
	}
	stat, err := filesystem.Stats(i.data(), target, func() tree.Usage { return s.index.lastSample(i) })
	if err != nil {
		return Stats{}, err
	}

	if i.isFile() {
		s.index.noteInside(i, stat.Used)
	}
	return Stats{Stat: stat}, nil
}

func (i item) checkPublishedAt(target string) error {
	if _, known := i.PublicationAt(target); known {
		mounted, err := i.pool.mounter.IsPublished(target)
		if mounted || err != nil {
			return err
		}
	}
	return volume.Errorf(volume.ErrNotFound, "%s is not published at %q", i.ref, target)
}

// lastSample also asks for a new one, if that is old.
func (x *index) lastSample(i item) (usage tree.Usage) {
	x.edit(i, func(e *entry) {
		usage = e.usage
		if time.Since(e.sampled) > sampleFreshness {
			e.asked = true
			e.pool.sampleDue.send()
		}
	})
	return usage
}

// noteInside takes what a volume's own filesystem holds.
func (x *index) noteInside(i item, bytes int64) {
	x.edit(i, func(e *entry) {
		if e.inside != bytes {
			e.inside = bytes
			x.watcher.Item(i.ref)
		}
	})
}

// noteData checks that an item's data and its limit are there, and tells the watcher if that has changed.
func (s *Store) noteData(i item) error {
	err := i.checkData()
	if err != nil && !errors.Is(err, volume.ErrDataLost) {
		return err
	}
	enforced := err == nil && i.isEnforced()

	s.index.edit(i, func(e *entry) {
		changed := (e.missing == nil) != (err == nil)
		e.missing = err
		if err == nil && e.enforced != enforced {
			e.enforced, changed = enforced, true
		}
		if changed {
			s.index.watcher.Item(i.ref)
		}
	})
	return err
}
