package rollback

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/localpath-csi/localpath/pkg/internal/storage/archive"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// This is a rollback's work on one volume's data: it stages a snapshot's copy, and then swaps that in.

// stagingRef names the task and the room of a volume's staged copy. No handle has this form.
func stagingRef(id volume.ID) record.Ref { return record.Ref{ID: id + "/rollback", Snapshot: true} }

// startStaging returns ErrBusy while the copy runs.
func (r *Runner) startStaging(i pool.Item, member Member) error {
	if err := r.builder.Outcome(stagingRef(i.Ref.ID)); err != nil {
		return err
	}

	snapshot, err := r.findRollbackSource(i, member)
	if err != nil {
		return err
	}

	// A crash may have come between the copy's arrival and its record.
	if err := i.SetAside(i.IncomingDir()); err != nil {
		return err
	}

	var sources []pool.Item
	if member.Archive == nil {
		sources = []pool.Item{snapshot}
	}
	return r.builder.StartCopy([]record.Ref{stagingRef(i.Ref.ID)}, sources, func(ctx context.Context, t *builder.Task) error {
		p, err := r.planIncoming(i, snapshot)
		if err != nil {
			return err
		}
		return r.builder.ExplainFailure(p, r.stageIncoming(ctx, t, i, p, member.Archive))
	})
}

func (r *Runner) findRollbackSource(i pool.Item, member Member) (snapshot pool.Item, err error) {
	if member.Archive != nil {
		snapshot, err = member.Archive.Item()
	} else {
		snapshot, err = r.keeper.FindData(record.Ref{ID: member.Snapshot, Snapshot: true}, keeper.ToRead)
	}
	if err != nil {
		return pool.Item{}, err
	}

	sameMake := snapshot.Kind == i.Kind && snapshot.FSType == i.FSType && snapshot.Journal == i.Journal && snapshot.Size <= i.Size
	if !sameMake || (member.Archive == nil && snapshot.Source.Volume != i.Ref.ID) {
		return pool.Item{}, volume.Errorf(volume.ErrInvalid, "%s was not taken of %s, or of one like it: restore it to a new claim", snapshot.Ref, i.Ref)
	}
	return snapshot, nil
}

func (r *Runner) planIncoming(i, snapshot pool.Item) (*builder.Plan, error) {
	next := i.With(func(rec *record.Record) {
		rec.Incarnation, rec.Path = record.NewIncarnation(), i.IncomingPath()
		rec.Project, rec.Growing, rec.Torn = 0, false, ""
	})

	size := snapshot.Footprint
	if i.IsFile() {
		size = i.Length()
	}
	n := index.Need{Ref: stagingRef(i.Ref.ID), Kind: volume.Image, Size: size, Footprint: size, Only: i.Pool, Borrows: true}
	room, err := r.keeper.Reserve(n, nil, next.Incarnation)
	return &builder.Plan{Need: n, Record: next, Source: &snapshot, Room: room}, err
}

func (r *Runner) stageIncoming(ctx context.Context, t *builder.Task, i pool.Item, p *builder.Plan, from *archive.Archive) error {
	// A volume that nothing has held to its size gets no limit now.
	kind := kinds.ForNew(p.Record, i.Project != 0 && r.index.StatusOf(i.Pool).Quota)
	t.Total.Store(p.Source.Footprint)
	_, err := r.builder.Stage([]*builder.Plan{p}, func(staged []backend.Data) error {
		c := r.builder.NewCopy(t, []pool.Item{*p.Source}, staged)
		if from != nil {
			c = r.builder.CopyOfArchive(ctx, t, from, *p.Source, staged[0])
		}
		return c.Volume(ctx, p.Source.Backend(), kind, volume.DefaultLayout().Owner)
	})
	if err != nil {
		return err
	}
	if err := p.Item().SyncStaged(); err != nil {
		return err
	}

	unlock, err := r.keeper.Lock(ctx, i.Ref)
	if err != nil {
		return err
	}
	defer unlock()
	// The record has changed if a pod has ended meanwhile.
	i, err = r.keeper.Find(i.Ref, "", keeper.ToWrite)
	if err != nil {
		return err
	}

	if err := os.Mkdir(i.Pool.Join(record.RollbackDir), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := durable.SyncDir(i.Pool.Join(volume.OwnDir)); err != nil {
		return err
	}
	if err := durable.Move(p.Item().StagedDir(), i.IncomingDir()); err != nil {
		return err
	}

	next, copied := i.AtStage(record.Staged), p.Record
	next.Rollback.Next = record.Contents{Shared: copied.Shared, Project: copied.Project, Growing: copied.Growing, Torn: copied.Torn}
	return r.keeper.Save(&i, next)
}

// swapAll takes staged members forward. The first record that it writes is the point of no return.
func (r *Runner) swapAll(members []pool.Item) error {
	for n := range members {
		i := &members[n]
		if i.Rollback == nil || i.Rollback.Stage == record.Swapped {
			continue
		}

		if i.Rollback.Stage != record.Committed {
			if err := r.keeper.Save(i, i.AtStage(record.Committed)); err != nil {
				return err
			}
		}
		if err := r.swap(i); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) swap(i *pool.Item) error {
	release := i.Pool.HoldRecords()
	err := i.SwapData()
	release()
	if err != nil {
		return err
	}

	next, contents := i.AtStage(record.Swapped), i.Rollback.Next
	next.Shared, next.Project, next.Growing, next.Torn = contents.Shared, contents.Project, contents.Growing, contents.Torn
	next.Atomic = contents.Torn == ""
	if err := r.keeper.Save(i, next); err != nil {
		return err
	}

	r.index.NoteReplaced(*i)
	i.Pool.SampleDue.Send()
	return r.keeper.NoteData(*i)
}
