package builder

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/index"
	"github.com/localpath-csi/localpath/pkg/internal/storage/keeper"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/track"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const progressInterval = 2 * time.Second

// Builder runs copies in the background. They are in memory only: after a crash a copy starts over.
type Builder struct {
	Index   *index.Index
	Keeper  *keeper.Keeper
	Pauser  *pause.Pauser
	Tracker *track.Tracker
	// SumsDir takes a sender's block sums if its pool is too full for them.
	SumsDir string
	// CheckSource refuses an item that no new copy may read.
	CheckSource func(pool.Item) error
	// Background ends when the store is closed, which then waits for the workers.
	Background context.Context //nolint:containedctx // Copies outlive the calls that start them.
	Workers    *sync.WaitGroup

	mu      sync.Mutex
	running map[record.Ref]*Task
	// readings are by source. They are no part of the index, whose entries are replaced whenever a pool is read anew.
	readings map[record.Ref]reading
}

// Task is one copy in the background.
type Task struct {
	cancel context.CancelFunc
	// done is closed once err is set.
	done          chan struct{}
	err           error
	Copied, Total atomic.Int64
}

// reading is kept for a source while copies of it run.
type reading struct {
	copies int
	// writes counts the times that the source was opened for writing.
	writes uint64
}

// ErrCopying tells a caller to ask again when a copy has ended.
func ErrCopying(ref record.Ref) error {
	return volume.Errorf(volume.ErrBusy, "%s is being copied", ref)
}

func (b *Builder) add(targets []record.Ref, t *Task) {
	b.mu.Lock()
	defer b.mu.Unlock()

	if b.running == nil {
		b.running = map[record.Ref]*Task{}
	}
	for _, ref := range targets {
		b.running[ref] = t
	}
}

// finish keeps a task that failed until its error has been asked for.
func (b *Builder) finish(targets []record.Ref, t *Task, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()

	if err == nil {
		for _, ref := range targets {
			delete(b.running, ref)
		}
	}
	t.err = err
	close(t.done)
}

func (b *Builder) get(ref record.Ref) *Task {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.running[ref]
}

// Outcome returns ErrBusy while a copy into any of the targets runs, and once the error of one that failed.
func (b *Builder) Outcome(targets ...record.Ref) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()

	for _, ref := range targets {
		t := b.running[ref]
		if t == nil {
			continue
		}

		select {
		case <-t.done:
			delete(b.running, ref)
			err = t.err
		default:
			return ErrCopying(ref)
		}
	}
	return err
}

// Wait returns when no copy into ref is running.
func (b *Builder) Wait(ctx context.Context, ref record.Ref) error {
	t := b.get(ref)
	if t == nil {
		return nil
	}

	select {
	case <-t.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Cancel ends any copy into ref, and drops its outcome.
func (b *Builder) Cancel(ctx context.Context, ref record.Ref) error {
	if t := b.get(ref); t != nil {
		t.cancel()
	}
	if err := b.Wait(ctx, ref); err != nil {
		return err
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.running, ref)
	return nil
}

// countCopies adds to the number of copies that read a source.
func (b *Builder) countCopies(source record.Ref, delta int) {
	b.mu.Lock()
	defer b.mu.Unlock()

	if b.readings == nil {
		b.readings = map[record.Ref]reading{}
	}
	r := b.readings[source]
	r.copies += delta
	b.readings[source] = r
	if r.copies == 0 {
		delete(b.readings, source)
	}
}

// readingOf returns the zero reading for an item that is not being copied.
func (b *Builder) readingOf(ref record.Ref) reading {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.readings[ref]
}

// NoteWrite tells an item's running copies that it is about to change. The caller holds the item's lock.
func (b *Builder) NoteWrite(ref record.Ref) {
	b.mu.Lock()
	defer b.mu.Unlock()

	if r, isRead := b.readings[ref]; isRead {
		r.writes++
		b.readings[ref] = r
	}
}

// Progress returns how far a running copy has come, from 0 to 99.
func (b *Builder) Progress(ref record.Ref) int32 {
	t := b.get(ref)
	if t == nil || t.Total.Load() == 0 {
		return 0
	}
	return int32(min(100*float64(t.Copied.Load())/float64(t.Total.Load()), 99))
}

// IsRead reports whether a copy is reading an item.
func (b *Builder) IsRead(ref record.Ref) bool { return b.readingOf(ref).copies > 0 }

// HasTask reports whether a copy into ref runs, or has failed and not yet been asked about.
func (b *Builder) HasTask(ref record.Ref) bool { return b.get(ref) != nil }
