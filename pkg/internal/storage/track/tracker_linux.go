package track

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/kernel"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lock"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// From this release on, the kernel counts each time that it skips a program on a tracepoint.
const leastMajor, leastMinor = 6, 7

// device is a filesystem's number, as MAJOR:MINOR.
type device string

func (d device) String() string { return "device " + string(d) }

// system is what a tracker has in the kernel.
type system struct {
	// attaching is held to attach or detach a filesystem, by its device. A disk that hangs holds up no other.
	attaching lock.Set[device]
	// attached is guarded by Tracker.mu.
	attached map[device]*filesystem

	// Only a test sets these: the one hook to leave out, and whether to go on without the proof.
	without    hook
	skipsProof bool
}

func (t *Tracker) firstVerdict() Verdict {
	release := kernel.Running()
	note, _ := os.ReadFile(t.notePath())
	finding, isOfThisKernel := strings.CutPrefix(string(note), string(release)+"\n")

	switch {
	case t.options.IsOff:
		return Verdict{WhyNot: "--track-writes (Helm: node.trackWrites) is off"}
	case isOfThisKernel:
		return t.verdictAfter(finding)
	case !release.IsAtLeast(leastMajor, leastMinor):
		return Verdict{WhyNot: fmt.Sprintf("the tracker needs Linux %d.%d, and this is %s", leastMajor, leastMinor, release)}
	}
	return Verdict{}
}

func (t *Tracker) notePath() string { return filepath.Join(t.options.StateDir, "missed-write") }

func (t *Tracker) verdictAfter(finding string) Verdict {
	return Verdict{WhyNot: fmt.Sprintf("%s, so it stays off until the kernel changes or %s is removed and the driver restarted", finding, t.notePath()), HasMissed: true}
}

// distrust ends tracking on this node. The note leaves out the file's name, which is its owner's business.
func (t *Tracker) distrust(finding string) {
	t.options.Log.Error("Write tracking is turned off", "reason", finding)
	const summary = "the tracker has missed a write"
	if err := os.WriteFile(t.notePath(), []byte(string(kernel.Running())+"\n"+summary), 0o600); err != nil {
		t.options.Log.Warn("Cannot note the missed write for the next start", "err", err)
	}
	_ = durable.SyncDir(t.options.StateDir) // A note that is lost only gives the checks another miss to find.
	t.judge(func() { t.overall = t.verdictAfter(summary) })
}

func (t *Tracker) judge(change func()) {
	t.mu.Lock()
	change()
	t.mu.Unlock()
	t.options.Changed()
}

func (t *Tracker) overallVerdict() Verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.overall
}

// Watch returns the source of the changes below a directory, which its caller must close.
func (t *Tracker) Watch(dir string, pool Pool) changes.Source {
	if overall := t.overallVerdict(); overall.WhyNot != "" {
		return changes.Scan(overall.WhyNot)
	}

	source, err := t.watch(dir, pool)
	verdict := Verdict{IsTracked: true}
	if err != nil {
		const longest = 300
		verdict = Verdict{WhyNot: volume.Shorten(err.Error(), longest), MayPass: errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EROFS)}
	}
	if verdict != t.VerdictOn(pool.Path) {
		t.options.Log.Info("Tried the write tracker", "pool", pool.Path, "tracked", verdict.IsTracked, "reason", verdict.WhyNot)
		t.judge(func() {
			t.verdicts[pool.Path] = verdict
			if errors.Is(err, errRefused) && !t.overall.HasMissed {
				t.overall = verdict
			}
		})
	}

	if err != nil {
		return changes.Scan(verdict.WhyNot)
	}
	return source
}

func (t *Tracker) watch(dir string, pool Pool) (*watch, error) {
	place, err := disk.PlaceOf(dir)
	if err != nil {
		return nil, err
	}
	number := device(place.Disk)
	unlock, err := t.attaching.Lock(context.Background(), number)
	if err != nil {
		return nil, err
	}
	defer unlock()

	fs := t.filesystemOn(number)
	if fs == nil {
		fs, err = t.attach(dir, number, pool)
		if err != nil {
			return nil, err
		}
	}
	w, err := fs.watch(dir)
	if err != nil {
		t.detachIfUnused(fs)
		return nil, err
	}
	return w, nil
}

func (t *Tracker) filesystemOn(number device) *filesystem {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.attached[number]
}

func (t *Tracker) attach(dir string, number device, pool Pool) (*filesystem, error) {
	kind, err := disk.TypeOf(dir)
	if err != nil {
		return nil, err
	}
	loaded, err := load(kind, number, t.without)
	if err != nil {
		return nil, err
	}

	fs, err := newFilesystem(t, number, loaded)
	if err != nil {
		return nil, err
	}
	if !t.skipsProof {
		if err := fs.prove(pool); err != nil {
			fs.close()
			return nil, fmt.Errorf("the tracker could not prove itself in this pool: %w", err)
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.attached == nil {
		t.attached = map[device]*filesystem{}
	}
	t.attached[number] = fs
	return fs, nil
}

// release follows the end of a watch.
func (t *Tracker) release(fs *filesystem) {
	unlock, err := t.attaching.Lock(context.Background(), fs.device)
	if err != nil {
		return
	}
	defer unlock()
	t.detachIfUnused(fs)
}

func (t *Tracker) detachIfUnused(fs *filesystem) {
	if fs.isWatched() || t.filesystemOn(fs.device) != fs {
		return
	}
	t.mu.Lock()
	delete(t.attached, fs.device)
	t.mu.Unlock()
	fs.close()
}
