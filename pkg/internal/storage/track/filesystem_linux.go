package track

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
)

const (
	// drainRest lets events gather. The ring holds about 50,000, so this keeps up with nearly two million a second.
	drainRest = 25 * time.Millisecond
	// landingTime is how long after its start a direct write that nobody saw begin is taken to have landed.
	landingTime = 5 * time.Second
)

// filesystem hands the events of one filesystem's programs to its watches.
type filesystem struct {
	tracker *Tracker
	device  device
	alarm   alarm
	stopped sync.WaitGroup

	// mu guards the watches' own fields too.
	mu       sync.Mutex
	programs *programs
	watches  []*watch
	// known is what the watches have been told of.
	known losses
}

// newFilesystem closes the programs if it fails.
func newFilesystem(t *Tracker, number device, loaded *programs) (*filesystem, error) {
	wakes, err := newAlarm()
	if err != nil {
		loaded.close()
		return nil, err
	}
	fs := &filesystem{tracker: t, device: number, programs: loaded, alarm: wakes}
	if err := wakes.add(loaded.Maps["events"].FD()); err != nil {
		fs.close()
		return nil, err
	}
	fs.stopped.Go(func() {
		for wakes.wait() {
			fs.mu.Lock()
			fs.drain()
			fs.mu.Unlock()
			time.Sleep(drainRest)
		}
	})
	return fs, nil
}

func (fs *filesystem) close() {
	fs.alarm.stop()
	fs.stopped.Wait()
	fs.alarm.close()
	fs.programs.close()
}

func (fs *filesystem) watch(dir string) (*watch, error) {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return nil, fmt.Errorf("stat %s: %w", dir, err)
	}
	entries, err := newEntryWatcher()
	if err != nil {
		return nil, err
	}
	w := &watch{fs: fs, top: changes.Inode(stat.Ino), entries: entries, set: changes.NewSet(), directNames: map[changes.Inode]changes.Name{}}

	fs.mu.Lock()
	// What has happened so far is no news to this watch.
	fs.drain()
	fs.noteLosses()
	fs.watches = append(fs.watches, w)
	err = errors.Join(fs.alarm.add(entries.fd), fs.programs.doubtDirectWrites(landingTime), fs.tellTops())
	fs.mu.Unlock()
	if err != nil {
		fs.remove(w)
		return nil, err
	}
	return w, nil
}

func (fs *filesystem) remove(gone *watch) {
	fs.mu.Lock()
	fs.watches = slices.DeleteFunc(fs.watches, func(w *watch) bool { return w == gone })
	_ = fs.tellTops() // A top too many only costs events.
	fs.mu.Unlock()
	gone.entries.close()
}

func (fs *filesystem) isWatched() bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return len(fs.watches) > 0
}

// The methods below need mu held.

func (fs *filesystem) tellTops() error {
	var tops []changes.Inode
	for _, w := range fs.watches {
		tops = append(tops, w.top)
	}
	return fs.programs.setTops(tops)
}

func (fs *filesystem) drain() {
	err := fs.programs.drain(func(e event) {
		for _, w := range fs.watches {
			if e.top == w.top || e.top == 0 {
				w.note(e)
			}
		}
	})
	if err != nil {
		fs.noteGap(fmt.Sprintf("the tracker's events could not be read: %v", err))
	}
	for _, w := range fs.watches {
		w.entries.drain(w.set)
	}
}

// noteLosses gives every watch a gap if anything was lost, since nothing tells whose it was.
func (fs *filesystem) noteLosses() {
	now, err := fs.programs.losses()
	if err == nil && now.dropped != fs.known.dropped {
		fs.noteGap("writes came faster than the tracker could take them")
		// The event that was dropped may have been that of a direct write, which has yet to land.
		err = errors.Join(fs.programs.doubtDirectWrites(landingTime), fs.programs.clearCrowdedFlights())
	}
	if err != nil {
		fs.noteGap(fmt.Sprintf("the tracker's counters could not be read: %v", err))
		return
	}
	if now.skipped != fs.known.skipped {
		fs.noteGap("the kernel has skipped one of the tracker's programs")
	}
	fs.known = now
}

func (fs *filesystem) noteGap(reason string) {
	for _, w := range fs.watches {
		w.set.Gap = reason
	}
}
