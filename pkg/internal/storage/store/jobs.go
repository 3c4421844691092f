package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const progressInterval = 2 * time.Second

// jobs are the copies that run in the background. They are in memory only: after a crash a copy starts over.
type jobs struct {
	mu      sync.Mutex
	running map[Ref]*job
	// readings are by source. They are no part of the index, whose entries are replaced whenever a pool is read anew.
	readings map[Ref]reading
	// feeds are by their source, and expected by the volume that another node is to fill.
	feeds    map[Ref][]*Feed
	expected map[Ref]*expectation
}

// expectation is a request for a volume whose source has yet to arrive.
type expectation struct {
	spec       volume.Spec
	companions []volume.Spec
}

type job struct {
	cancel context.CancelFunc
	// done is closed once err is set.
	done          chan struct{}
	err           error
	copied, total atomic.Int64
}

// reading is kept for a source while copies of it run.
type reading struct {
	copies int
	// writes counts the times that the source was opened for writing.
	writes uint64
}

func newJobs() *jobs {
	return &jobs{
		running: map[Ref]*job{}, readings: map[Ref]reading{}, feeds: map[Ref][]*Feed{}, expected: map[Ref]*expectation{},
	}
}

// expect takes nil to end an expectation.
func (js *jobs) expect(ref Ref, wanted *expectation) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if wanted == nil {
		delete(js.expected, ref)
	} else {
		js.expected[ref] = wanted
	}
}

func (js *jobs) expectationOf(ref Ref) *expectation {
	js.mu.Lock()
	defer js.mu.Unlock()
	return js.expected[ref]
}

func (js *jobs) feedsOf(ref Ref) []*Feed {
	js.mu.Lock()
	defer js.mu.Unlock()
	return js.feeds[ref]
}

func errCopying(ref Ref) error { return volume.Errorf(volume.ErrBusy, "%s is being copied", ref) }

func (js *jobs) add(targets []Ref, j *job) {
	js.mu.Lock()
	defer js.mu.Unlock()

	for _, ref := range targets {
		js.running[ref] = j
	}
}

// finish keeps a job that failed until its error has been asked for.
func (js *jobs) finish(targets []Ref, j *job, err error) {
	js.mu.Lock()
	defer js.mu.Unlock()

	if err == nil {
		for _, ref := range targets {
			delete(js.running, ref)
		}
	}
	j.err = err
	close(j.done)
}

func (js *jobs) get(ref Ref) *job {
	js.mu.Lock()
	defer js.mu.Unlock()
	return js.running[ref]
}

func (js *jobs) drop(ref Ref) {
	js.mu.Lock()
	defer js.mu.Unlock()
	delete(js.running, ref)
}

// outcome returns ErrBusy while a copy into any of the targets runs, and once the error of one that failed.
func (js *jobs) outcome(targets ...Ref) (err error) {
	js.mu.Lock()
	defer js.mu.Unlock()

	for _, ref := range targets {
		j := js.running[ref]
		if j == nil {
			continue
		}

		select {
		case <-j.done:
			delete(js.running, ref)
			err = j.err
		default:
			return errCopying(ref)
		}
	}
	return err
}

func (js *jobs) wait(ctx context.Context, ref Ref) error {
	j := js.get(ref)
	if j == nil {
		return nil
	}

	select {
	case <-j.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (js *jobs) cancel(ctx context.Context, ref Ref) error {
	if j := js.get(ref); j != nil {
		j.cancel()
	}
	if err := js.wait(ctx, ref); err != nil {
		return err
	}
	js.drop(ref)
	return nil
}

// countCopies adds to the number of copies that read a source.
func (js *jobs) countCopies(source Ref, delta int) {
	js.mu.Lock()
	defer js.mu.Unlock()

	r := js.readings[source]
	r.copies += delta
	js.readings[source] = r
	if r.copies == 0 {
		delete(js.readings, source)
	}
}

// readingOf returns the zero reading for an item that is not being copied.
func (js *jobs) readingOf(ref Ref) reading {
	js.mu.Lock()
	defer js.mu.Unlock()
	return js.readings[ref]
}

// noteWrite tells an item's running copies that it is about to change. The caller holds the item's lock.
func (js *jobs) noteWrite(ref Ref) {
	js.mu.Lock()
	defer js.mu.Unlock()

	if r, isRead := js.readings[ref]; isRead {
		r.writes++
		js.readings[ref] = r
	}
}

// Wait returns when no copy into ref is running.
func (s *Store) Wait(ctx context.Context, ref Ref) error { return s.jobs.wait(ctx, ref) }

// Progress returns how far a running copy has come, from 0 to 99.
func (s *Store) Progress(ref Ref) int32 {
	j := s.jobs.get(ref)
	if j == nil || j.total.Load() == 0 {
		return 0
	}
	return int32(min(100*float64(j.copied.Load())/float64(j.total.Load()), 99))
}
