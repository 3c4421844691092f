package store

import (
	"cmp"
	"errors"
	"io/fs"
	"syscall"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend/kinds"
	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func (s *Store) planUndelete(spec volume.Spec) (*builder.Plan, error) {
	ref := Ref{ID: spec.ID()}
	var unanswered error
	for _, p := range s.index.AllPools() {
		if err := s.keeper.Check(p, keeper.ToWatch, keeper.Fully); err != nil {
			if pool.IsWaiting(err) {
				unanswered = err
			}
			continue
		}

		old, err := findKept(p, ref, spec.Undelete)
		if err != nil {
			return nil, err
		}
		if old != nil {
			return planReturn(*old)
		}
	}

	notKept := volume.Errorf(volume.ErrNotFound, "%s is not in the trash of any pool that is online: its time may be over", ref)
	return nil, cmp.Or(unanswered, notKept)
}

// findKept returns deleted data that can still be brought back, or nil.
func findKept(p *pool.Pool, ref Ref, incarnation string) (*pool.Item, error) {
	rec, err := record.LoadTrashed(p.Path, incarnation)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	usable := kinds.Validate(rec, ref) == nil
	if !usable || time.Now().After(rec.KeepUntil) {
		return nil, nil
	}

	i := pool.Item{Record: rec, Ref: ref, Pool: p}
	found, err := pool.Exists(i.TrashedDir())
	if !found {
		return nil, err
	}
	return &i, nil
}

// planReturn gives deleted data a new incarnation, so that the order that deleted it cannot hit it again.
func planReturn(i pool.Item) (*builder.Plan, error) {
	taken, err := pool.Exists(i.Dir())
	if errors.Is(err, syscall.ENOTDIR) {
		taken, err = true, nil
	}
	if err != nil {
		return nil, err
	}

	rec := i.With(func(r *record.Record) {
		r.Incarnation, r.Undeleted = record.NewIncarnation(), i.Incarnation
		r.KeepUntil = time.Time{}
		r.Published, r.Publications = true, nil
		if taken {
			r.Path = volume.DirectoryName(i.Ref.ID, r.Claim)
		}
	})

	p := &builder.Plan{Need: index.NeedOf(i.Ref, rec), Record: rec}
	p.Only, p.Settled = i.Pool, true
	return p, nil
}
