package store

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// This is a rollback's work on one volume's data: it stages a snapshot's copy, and then swaps that in.

// stagingRef names the job and the room of the staged copy. No handle has this form.
func (i item) stagingRef() Ref { return Ref{ID: i.ref.ID + "/rollback", Snapshot: true} }

func (i item) incomingPath() string { return record.RollbackDir + "/" + i.Incarnation }

func (i item) incomingDir() string { return i.pool.join(i.incomingPath()) }

// setAside hands a directory, if it is there, to the janitor.
func (i item) setAside(dir string) error {
	defer i.pool.trashDue.send()
	return moveIfThere(dir, i.pool.join(record.StagingDir, record.NewIncarnation()))
}

func (i item) dropIncoming() error { return i.setAside(i.incomingDir()) }

// startStaging returns ErrBusy while the copy runs.
func (s *Store) startStaging(i item, member RollbackMember) error {
	if err := s.jobs.outcome(i.stagingRef()); err != nil {
		return err
	}

	snapshot, err := s.findRollbackSource(i, member)
	if err != nil {
		return err
	}

	// A crash may have come between the copy's arrival and its record.
	if err := i.dropIncoming(); err != nil {
		return err
	}

	var sources []item
	if member.Archive == nil {
		sources = []item{snapshot}
	}
	return s.startCopy([]Ref{i.stagingRef()}, sources, func(ctx context.Context, j *job) error {
		p, err := s.planIncoming(i, snapshot)
		if err != nil {
			return err
		}
		return s.explainFailure(p, s.stageIncoming(ctx, j, i, p, member.Archive))
	})
}

func (s *Store) findRollbackSource(i item, member RollbackMember) (snapshot item, err error) {
	if member.Archive != nil {
		snapshot, err = member.Archive.item()
	} else {
		snapshot, err = s.findData(Ref{ID: member.Snapshot, Snapshot: true}, toRead)
	}
	if err != nil {
		return item{}, err
	}

	sameMake := snapshot.Kind == i.Kind && snapshot.FSType == i.FSType && snapshot.Journal == i.Journal && snapshot.Size <= i.Size
	if !sameMake || (member.Archive == nil && snapshot.Source.Volume != i.ref.ID) {
		return item{}, volume.Errorf(volume.ErrInvalid, "%s was not taken of %s, or of one like it: restore it to a new claim", snapshot.ref, i.ref)
	}
	return snapshot, nil
}

func (s *Store) planIncoming(i, snapshot item) (*plan, error) {
	next := i.With(func(r *record.Record) {
		r.Incarnation, r.Path = record.NewIncarnation(), i.incomingPath()
		r.Project, r.Growing, r.Torn = 0, false, ""
	})

	size := snapshot.Footprint
	if i.isFile() {
		size = i.Length()
	}
	n := need{ref: i.stagingRef(), kind: volume.Image, size: size, footprint: size, only: i.pool, borrows: true}
	room, err := s.keeper.reserve(n, nil, next.Incarnation)
	return &plan{need: n, record: next, source: &snapshot, room: room}, err
}

func (s *Store) stageIncoming(ctx context.Context, j *job, i item, p *plan, archive *Archive) error {
	// A volume that nothing has held to its size gets no limit now.
	kind := kinds.ForNew(p.record, i.Project != 0 && s.index.statusOf(i.pool).quota)
	j.total.Store(p.source.Footprint)
	_, err := s.stage([]*plan{p}, func(staged []backend.Data) error {
		c := s.newCopy(j, []item{*p.source}, staged)
		if archive != nil {
			c = s.copyOfArchive(ctx, j, archive, *p.source, staged[0])
		}
		return c.Volume(ctx, p.source.backend(), kind, volume.DefaultLayout().Owner)
	})
	if err != nil {
		return err
	}
	if err := p.item().syncStaged(); err != nil {
		return err
	}

	unlock, err := s.locks.Lock(ctx, i.ref)
	if err != nil {
		return err
	}
	defer unlock()
	// The record has changed if a pod has ended meanwhile.
	i, err = s.find(i.ref, "", toWrite)
	if err != nil {
		return err
	}

	if err := os.Mkdir(i.pool.join(record.RollbackDir), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := durable.SyncDir(i.pool.join(volume.OwnDir)); err != nil {
		return err
	}
	if err := durable.Move(p.item().stagedDir(), i.incomingDir()); err != nil {
		return err
	}

	next, copied := i.AtStage(record.Staged), p.record
	next.Rollback.Next = record.Contents{Shared: copied.Shared, Project: copied.Project, Growing: copied.Growing, Torn: copied.Torn}
	return s.save(&i, next)
}

// swapAll takes staged members forward. The first record that it writes is the point of no return.
func (s *Store) swapAll(members []item) error {
	for n := range members {
		i := &members[n]
		if i.Rollback == nil || i.Rollback.Stage == record.Swapped {
			continue
		}

		if i.Rollback.Stage != record.Committed {
			if err := s.save(i, i.AtStage(record.Committed)); err != nil {
				return err
			}
		}
		if err := s.swap(i); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) swap(i *item) error {
	release := i.pool.holdRecords()
	err := i.swapData()
	release()
	if err != nil {
		return err
	}

	next, contents := i.AtStage(record.Swapped), i.Rollback.Next
	next.Shared, next.Project, next.Growing, next.Torn = contents.Shared, contents.Project, contents.Growing, contents.Torn
	next.Atomic = contents.Torn == ""
	if err := s.save(i, next); err != nil {
		return err
	}

	s.index.edit(*i, func(e *entry) { e.stale, e.inside = true, 0 })
	i.pool.sampleDue.send()
	return s.noteData(*i)
}

// swapData can be repeated: the copy leaves its place last.
func (i item) swapData() error {
	pending, err := exists(i.incomingDir())
	if !pending {
		return err
	}

	if err := i.detachUnused(); err != nil {
		return err
	}
	if err := i.setAside(i.dir()); err != nil {
		return err
	}
	return moveIfThere(i.incomingDir(), i.dir())
}
