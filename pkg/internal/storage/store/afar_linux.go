package store

import (
	"context"
	"errors"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/builder"
	"github.com/localpath-csi/localpath/pkg/internal/storage/copies"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/storage/wire"
)

// SendCopy sends a snapshot, or a volume as it is at one instant, to a node that fills a new volume from it.
func (s *Store) SendCopy(ctx context.Context, ref Ref, to *wire.Sender) error {
	source, err := s.keeper.FindData(ref, keeper.ToWrite)
	if err != nil {
		return err
	}
	return s.builder.WhileReading(ctx, []pool.Item{source}, func() error {
		offer, _, err := builder.Offer(ctx, source, to, false)
		if err != nil {
			return err
		}
		scratch, release, err := s.builder.ScratchFor(offer, source.Pool)
		defer release()
		if err != nil {
			return err
		}

		made := backend.Data{Record: &record.Record{}, Dir: scratch}
		sources, err := s.builder.NewCopy(&builder.Task{}, []pool.Item{source}, []backend.Data{made}).To(ctx, []mirror.Destination{to})
		if err != nil {
			return err
		}
		if err := s.keeper.CheckStillThere(source); err != nil {
			return err
		}
		outcome := wire.Outcome{Source: *sources[0].Record, Atomic: made.Atomic, Torn: made.Torn, Instant: made.Instant, Paused: made.Paused}
		outcome.Source.Publications = nil
		return to.Conclude(outcome)
	})
}

// ReceiveCopy makes a volume whose Create is waiting for its source. That call is told how the work has ended.
func (s *Store) ReceiveCopy(ctx context.Context, id volume.ID, from *wire.Receiver, hangUp func()) error {
	ref := Ref{ID: id}
	wanted := s.expectationOf(ref)
	if wanted == nil {
		return from.End(volume.Errorf(volume.ErrBusy, "%s is not being waited for", ref))
	}
	offer, err := builder.HearOffer(from, sourceRef(wanted.spec))
	if err != nil {
		return from.End(err)
	}

	done := make(chan error, 1)
	work := func(ctx context.Context, t *builder.Task) error {
		defer context.AfterFunc(ctx, hangUp)()
		err := s.fillFromAfar(ctx, t, *wanted, offer, from)
		done <- from.End(err)
		// The sender calls again, and the volume goes on waiting for that.
		if errors.Is(err, volume.ErrBroken) {
			return nil
		}
		return err
	}
	if err := s.startExpected(ctx, ref, work); err != nil {
		return from.End(err)
	}
	return <-done
}

func (s *Store) startExpected(ctx context.Context, ref Ref, work func(context.Context, *builder.Task) error) error {
	unlock, err := s.keeper.Lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()

	_, isMade := s.index.LookUp(ref)
	if isMade || s.builder.HasTask(ref) || s.expectationOf(ref) == nil {
		return volume.Errorf(volume.ErrBusy, "%s is not being waited for", ref)
	}
	s.expected.Delete(ref)
	_ = s.builder.StartCopy([]Ref{ref}, nil, work) // It only says that the copy runs.
	return nil
}

func (s *Store) fillFromAfar(ctx context.Context, t *builder.Task, wanted expectation, offer wire.Offer, from *wire.Receiver) error {
	source := pool.Item{Record: &offer.Record, Ref: sourceRef(wanted.spec)}
	p, err := s.planFromOutside(wanted.spec, wanted.companions, source, offer.Holds)
	if err != nil {
		return err
	}

	t.Total.Store(offer.Holds.Bytes)
	return s.builder.Build(p, func(staged backend.Data) error {
		fill := func(dir string) (*record.Record, error) {
			if err := builder.MakeEmptyFile(source.Backend(), staged); err != nil {
				return nil, err
			}
			outcome, err := from.Fill(wire.Target{Dir: dir, FilesOnly: source.IsFile(), Received: &t.Copied})
			staged.Atomic, staged.Torn, staged.Instant, staged.Paused = outcome.Atomic, outcome.Torn, outcome.Instant, outcome.Paused
			return &outcome.Source, err
		}
		c := copies.Copy{Targets: []backend.Data{staged}, Afar: &copies.Afar{Ref: source.Ref, Holds: offer.Holds, Fill: fill}}
		return c.Volume(ctx, source.Backend(), s.backendFor(p), p.Owner)
	})
}

func (s *Store) expectationOf(ref Ref) *expectation {
	value, _ := s.expected.Load(ref)
	wanted, _ := value.(*expectation)
	return wanted
}
