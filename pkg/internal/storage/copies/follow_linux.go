package copies

import (
	"cmp"
	"context"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Follower keeps a mirror close behind a volume whose writers are going to end, as in a move. It pauses nobody.
type Follower struct {
	Mirror *mirror.Mirror
	// Lock takes the source's lock, and looks at it afresh.
	Lock func(ctx context.Context) (sources []Source, unlock func(), err error)
	// Sync makes the destination durable, so that the last pass has only its own writes to wait for.
	Sync func() error
	// MayAudit is false once the last pass may be near, which an audit would hold up.
	MayAudit func() bool

	// nextAudit is when the tracker is checked again.
	nextAudit time.Time

	times []time.Duration
	took  time.Duration
	began time.Time
	last  mirror.Result
}

// HasCaughtUp reports whether one more pass would gain little.
func (f *Follower) HasCaughtUp() bool { return hasCaughtUp(f.times) }

// LastTook returns how long the last pass took.
func (f *Follower) LastTook() time.Duration { return f.took }

// Pass runs beside the writers.
func (f *Follower) Pass(ctx context.Context) error {
	sources, unlock, err := f.Lock(ctx)
	if err != nil {
		return err
	}
	err = sources[0].bringUpToDate()
	unlock()
	if err != nil {
		return err
	}
	if len(f.times) == 1 && sources[0].wouldSettleMuch(f.last) {
		if err := awaitSettling(ctx, f.began); err != nil {
			return err
		}
	}

	if err := f.auditIfDue(ctx); err != nil {
		return err
	}
	if err := f.run(ctx, mirror.Running); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	f.took = time.Since(f.began)
	if f.HasCaughtUp() {
		return nil
	}
	f.times = append(f.times, f.took)
	return nil
}

// auditIfDue gives audits a twentieth of the time.
func (f *Follower) auditIfDue(ctx context.Context) error {
	began := time.Now()
	if len(f.times) == 0 || f.last.Scanned != "" || began.Before(f.nextAudit) || !f.MayAudit() {
		return nil
	}
	if _, err := f.Mirror.Run(mirror.Pass{Writers: mirror.Running, Began: began, Pace: ctx.Err, Audits: f.MayAudit}); err != nil {
		return err
	}
	const restFactor = 19
	f.nextAudit = time.Now().Add(restFactor * time.Since(began))
	return f.Sync()
}

// LastPass needs the source's lock held, and the source unmounted. It checks that nothing else has written meanwhile.
func (f *Follower) LastPass(ctx context.Context, source Source) error {
	writers := mirror.Paused
	if source.Ref.Snapshot {
		writers = mirror.None
	}
	for range maxAttempts {
		if err := source.bringUpToDate(); err != nil {
			return err
		}
		if err := f.run(ctx, writers); err != nil {
			return err
		}
		if !f.last.Latest.After(f.began) {
			return f.Mirror.Finish()
		}
	}
	return volume.Errorf(volume.ErrInUse, "%.100q in %s keeps being changed, though no pod has it mounted: "+
		"stop the process on the node that writes to %s", cmp.Or(f.last.LatestName, "."), source.Ref, source.Dir)
}

func (f *Follower) run(ctx context.Context, writers mirror.Writers) (err error) {
	f.began = time.Now()
	f.last, err = f.Mirror.Run(mirror.Pass{Writers: writers, Began: f.began, Pace: ctx.Err})
	return err
}

// bringUpToDate has a volume's directory show all that has been written to it.
func (s Source) bringUpToDate() error {
	file, isFile := s.Kind.(backend.File)
	if !isFile {
		return nil
	}
	if err := file.Mend(s.Data); err != nil {
		return err
	}
	return file.Flush(s.Data)
}
