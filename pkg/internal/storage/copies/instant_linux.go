package copies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/backend"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A source that changes under its last pass gets this many, since a container may just have started.
const maxAttempts = 3

// search is the search for an instant that all of a copy's mirrors show.
type search struct {
	Copy

	members []*member
	// instant is when the last pass began, and took how long it took.
	instant time.Time
	took    time.Duration
	// paused is the sum of all pauses.
	paused time.Duration
	// patience bounds each of them.
	patience Patience
}

// To fills an empty destination from each source. It returns the sources as they were when copied.
func (c Copy) To(ctx context.Context, destinations []mirror.Destination) (sources []Source, err error) {
	sources, unlock, err := c.Lock(ctx)
	if err != nil {
		return nil, err
	}
	unlock()

	s := &search{Copy: c}
	for i, source := range sources {
		m, openErr := c.newMember(source, c.Targets[i], destinations[i])
		if openErr != nil {
			return nil, openErr
		}
		defer func() { err = errors.Join(err, m.mirror.Close()) }()
		s.members = append(s.members, m)
	}

	torn := s.attempt(ctx)
	for n := 1; n < maxAttempts && errors.Is(torn, errChanged); n++ {
		torn = s.attempt(ctx)
	}
	switch {
	case torn != nil && !errors.Is(torn, volume.ErrNotAtomic):
		return nil, torn
	case torn != nil && !c.AllowTorn:
		return nil, fmt.Errorf("a copy must show one instant, but %w", torn)
	}

	for i, m := range s.members {
		if err := m.finish(s.instant, s.paused, torn); err != nil {
			return nil, err
		}
		sources[i] = m.Source
		if s.paused > 0 {
			c.Log.Info("Paused a volume for a copy", "item", m.Ref.String(), "paused", s.paused, "bytes", m.last.Read.Bytes,
				"entries", m.last.Looked, "tracked", m.last.Scanned == "", "whyScanned", m.last.Scanned)
		}
	}
	return sources, nil
}

// attempt returns nil if the mirrors show one instant. With ErrNotAtomic they are whole but torn, unless that is refused.
func (s *search) attempt(ctx context.Context) error {
	looked, err := s.look(ctx)
	if err != nil {
		return err
	}

	if !slices.ContainsFunc(s.members, func(m *member) bool { return m.hold != noWriters }) {
		if err := s.pass(looked, ctx.Err); err != nil {
			return err
		}
		return cmp.Or(s.checkUndisturbed(), s.checkUnchanged(looked))
	}

	if err := s.catchUp(ctx); err != nil {
		return err
	}
	return s.lastPass(ctx)
}

// look reads the sources' records, and finds their writers. It returns a moment at which those records were true.
func (s *search) look(ctx context.Context) (time.Time, error) {
	sources, unlock, err := s.Lock(ctx)
	if err != nil {
		return time.Time{}, err
	}
	defer unlock()

	err = s.findWriters(sources)
	return time.Now(), err
}

// findWriters needs the sources' locks held.
func (s *search) findWriters(sources []Source) error {
	for i, m := range s.members {
		m.Source = sources[i]
		if file, isFile := m.Kind.(backend.File); isFile {
			if err := file.Mend(m.Data); err != nil {
				return err
			}
		}
		if err := m.chooseHold(s.Pauser); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) needsPause() bool {
	return slices.ContainsFunc(s.members, func(m *member) bool { return m.hold == byCgroup || m.hold == byFilesystem })
}

// pass runs each mirror once, with nobody paused.
func (s *search) pass(began time.Time, pace tree.Pace) error {
	for _, m := range s.members {
		if err := m.run(mirror.Pass{Writers: m.writers(false), Began: began, Pace: pace}); err != nil {
			return err
		}
	}
	s.instant, s.took = began, time.Since(began)
	return nil
}

// catchUp runs passes beside the writers, until one more would gain little.
func (s *search) catchUp(ctx context.Context) error {
	var times []time.Duration
	for !hasCaughtUp(times) {
		if len(times) == 1 {
			if err := s.letSettle(ctx); err != nil {
				return err
			}
			if err := s.audit(ctx); err != nil {
				return err
			}
		}
		if err := s.flush(ctx); err != nil {
			return err
		}
		if err := s.pass(time.Now(), ctx.Err); err != nil {
			return err
		}
		times = append(times, s.took)
	}
	return nil
}

// audit checks the tracker on each source that is tracked. Its time says nothing of the pause.
func (s *search) audit(ctx context.Context) error {
	for _, m := range s.members {
		if m.last.Scanned != "" {
			continue
		}
		always := func() bool { return true }
		if err := m.run(mirror.Pass{Writers: m.writers(false), Began: time.Now(), Pace: ctx.Err, Audits: always}); err != nil {
			return err
		}
	}
	return nil
}

// hasCaughtUp decides by how long each pass has taken. The first sends everything, and the second what has settled since.
func hasCaughtUp(times []time.Duration) bool {
	const (
		short     = 20 * time.Millisecond
		maxPasses = 6
	)

	n := len(times)
	switch {
	case n == 0:
		return false
	case times[n-1] < short || n == maxPasses:
		return true
	}
	return n >= 3 && times[n-1] > times[n-2]*3/4
}

// letSettle keeps what was written just before the copy, and will not be again, out of the pause.
func (s *search) letSettle(ctx context.Context) error {
	isWorthIt := slices.ContainsFunc(s.members, func(m *member) bool { return m.hold == byCgroup && m.wouldSettleMuch(m.last) })
	if !isWorthIt {
		return nil
	}
	return awaitSettling(ctx, s.instant)
}

// wouldSettleMuch is false for a volume that is one file, which changes as a whole.
func (s Source) wouldSettleMuch(last mirror.Result) bool {
	const manyBytes, manyFiles = 64 * volume.MiB, 2000
	return !s.isFile() && (last.Unsettled.Bytes > manyBytes || last.Unsettled.Files > manyFiles)
}

func awaitSettling(ctx context.Context, passBegan time.Time) error {
	select {
	case <-time.After(time.Until(passBegan.Add(mirror.SettleTime))):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *search) flush(ctx context.Context) error {
	_, unlock, err := s.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return s.flushLocked()
}

func (s *search) flushLocked() (err error) {
	for _, m := range s.members {
		err = errors.Join(err, m.flush())
	}
	return err
}

// lastPass holds the sources' locks, so that no pod mounts one meanwhile.
func (s *search) lastPass(ctx context.Context) error {
	if s.needsPause() {
		if err := s.checkMayPause(ctx); err != nil {
			return err
		}
	}

	_, unlock, err := s.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.checkUndisturbed(); err != nil {
		return err
	}
	// What is flushed now need not be in the pause.
	if err := s.flushLocked(); err != nil {
		return err
	}

	watchedSince := s.instant
	if s.needsPause() {
		err = s.pausedPass(ctx)
	} else {
		err = s.heldPass(ctx.Err)
	}
	if err != nil {
		return err
	}
	return cmp.Or(s.checkSameWriters(), s.checkUnchanged(watchedSince))
}

func (s *search) pausedPass(ctx context.Context) error {
	return s.whilePaused(ctx, func(isOver func() bool) error {
		err := s.heldPass(func() error {
			// A copy that may be torn needs the pass whole, pause or no pause.
			if !s.AllowTorn && isOver() {
				return errOver
			}
			return ctx.Err()
		})
		if errors.Is(err, errOver) {
			return nil // The pause says why it is over.
		}
		return err
	})
}

func (s *search) whilePaused(ctx context.Context, work func(isOver func() bool) error) (err error) {
	writers := pause.Writers{Limit: s.patience.Limit}
	for _, m := range s.members {
		writers.Cgroups = append(writers.Cgroups, m.cgroups...)
		freezer, canFreeze := m.Kind.(backend.Freezer)
		if !canFreeze || m.hold != byFilesystem {
			continue
		}

		var root *os.File
		root, err = freezer.BeforeFreeze(m.Data)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, root.Close(), freezer.AfterFreeze(m.Data)) }()
		writers.Filesystems = append(writers.Filesystems, root)
		writers.Mounts = append(writers.Mounts, m.Live[0].Target)
	}
	slices.Sort(writers.Cgroups)
	writers.Cgroups = slices.Compact(writers.Cgroups)

	took, err := s.Pauser.During(ctx, writers, work)
	s.paused += took
	return s.explainPause(err)
}

var errOver = errors.New("the pause is over")

// heldPass runs each mirror once, while all writers that can be held are.
func (s *search) heldPass(pace tree.Pace) error {
	// A raw device's cache is all that its paused writers have left to write.
	for _, m := range s.members {
		if m.hold == byCgroup {
			if err := m.flush(); err != nil {
				return err
			}
		}
	}

	s.instant = time.Now()
	for _, m := range s.members {
		pass := mirror.Pass{Writers: m.writers(true), Began: s.instant, Pace: pace, WholeFiles: s.isLoneDevice()}
		// If the pause was planned on tracked writes, a scan might hold the pods up to its limit, and in vain.
		pass.OnlyTracked = pass.Writers == mirror.Paused && m.last.Scanned == "" && m.scanTook > s.patience.Limit
		if err := m.run(pass); err != nil {
			return err
		}
	}
	return nil
}

// isLoneDevice reports whether the copy is of one raw device that cannot be paused. One reflink of it is atomic all the same.
func (s *search) isLoneDevice() bool {
	_, isDevice := s.members[0].Kind.(backend.Device)
	return isDevice && len(s.members) == 1 && s.members[0].hold == unheld
}
