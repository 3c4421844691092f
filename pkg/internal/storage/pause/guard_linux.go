package pause

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// The driver starts its own program again under this name. The guard reports on its standard output that it is ready,
// that it has paused, and that it has ended the pause. A byte on its input begins the pause, and the input's end ends it.
const guardName = "localpath-pause-guard"

// Whatever program can pause can also be the guard, a test's included.
func init() {
	if len(os.Args) == 2 && os.Args[0] == guardName {
		guard(os.Args[1])
		os.Exit(0)
	}
}

// plan is the guard's one argument.
type plan struct {
	CgroupRoot string   `json:"cgroupRoot"`
	StateDir   string   `json:"stateDir,omitempty"`
	Cgroups    []Cgroup `json:"cgroups"`
	// Filesystems is the number of descriptors, from firstFilesystem on, whose filesystems are to be frozen.
	Filesystems int           `json:"filesystems"`
	Limit       time.Duration `json:"limit"`
	// Mounts shows each of those filesystems. Only Thaw reads it.
	Mounts []string `json:"mounts,omitempty"`
}

const firstFilesystem = 3

// stage says what a report is of.
type stage string

const (
	stageReady  stage = "ready"
	stagePaused stage = "paused"
	stageEnded  stage = "ended"
)

// report has the rest of its fields at the end.
type report struct {
	Stage   stage         `json:"stage"`
	Took    time.Duration `json:"took,omitempty"`
	Limit   bool          `json:"limit,omitempty"`
	Gone    bool          `json:"gone,omitempty"`
	Problem string        `json:"problem,omitempty"`
}

// tell cannot fail in a way that matters: if the driver is gone, the input has ended too.
func tell(r report) { _ = json.NewEncoder(os.Stdout).Encode(r) } //nolint:errchkjson // See above.

var errReleased = errors.New("released")

func guard(argument string) {
	signal.Ignore(unix.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	defer stop()
	// Without the right to this, the guard is as safe from the OOM killer as the driver is.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0)

	var p plan
	err := json.Unmarshal([]byte(argument), &p)
	if err == nil && p.CgroupRoot != "" {
		leaveErr := leaveForTop(p.CgroupRoot)
		// A filesystem is frozen even by a guard that would die with the driver, whose next start then thaws it.
		if len(p.Cgroups) > 0 {
			err = leaveErr
		}
	}
	if err != nil {
		tell(report{Stage: stageEnded, Problem: err.Error()})
		return
	}

	tell(report{Stage: stageReady})
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		tell(report{Stage: stageEnded})
		return
	}

	began := time.Now()
	err = p.hold(ctx)
	last := report{Stage: stageEnded, Took: time.Since(began), Limit: errors.Is(err, ErrLimit), Gone: isGone(err)}
	if err != nil {
		last.Problem = err.Error()
	}
	tell(last)
}

// hold returns nil if the pause has lasted until the driver ended it.
func (p plan) hold(ctx context.Context) error {
	ctx, release := context.WithCancelCause(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		release(errReleased)
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, p.Limit, ErrLimit)
	defer cancel()

	// The freezing of one filesystem cannot be interrupted, and must not keep all else paused.
	var held thaws
	stopThawing := context.AfterFunc(ctx, func() { _ = held.run() })

	err := p.freeze(ctx, &held)
	if err == nil && stopThawing() {
		tell(report{Stage: stagePaused})
		<-ctx.Done()
		if errors.Is(context.Cause(ctx), errReleased) {
			return errors.Join(p.checkStillFrozen(), held.run())
		}
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if errors.Is(err, errReleased) {
		err = nil
	}
	return errors.Join(err, held.run())
}

// freeze takes the cgroups first: a process that waits for a frozen filesystem cannot be frozen.
func (p plan) freeze(ctx context.Context, held *thaws) error {
	for _, cgroup := range p.Cgroups {
		if err := cgroup.checkThawed(); err != nil {
			return err
		}
		if err := cgroup.freeze(); err != nil {
			return err
		}
		held.add(func() error { return (&Pauser{StateDir: p.StateDir}).thaw(cgroup) })
	}
	for _, cgroup := range p.Cgroups {
		if err := cgroup.awaitFrozen(ctx); err != nil {
			return err
		}
	}

	for fd := firstFilesystem; fd < firstFilesystem+p.Filesystems && ctx.Err() == nil; fd++ {
		if err := freezeFilesystem(fd); err != nil {
			return err
		}
		held.add(func() error { return ThawFilesystem(fd) })
	}
	return nil
}

func (p plan) checkStillFrozen() error {
	for _, cgroup := range p.Cgroups {
		if err := cgroup.checkNotThawed(); err != nil && !isGone(err) {
			return err
		}
	}
	return nil
}

// thaws is what is left to undo.
type thaws struct {
	mu    sync.Mutex
	steps []func() error
	err   error
}

func (t *thaws) add(step func() error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.steps = append(t.steps, step)
}

// run also returns the errors of earlier runs.
func (t *thaws) run() error {
	t.mu.Lock()
	defer t.mu.Unlock()

	for _, step := range slices.Backward(t.steps) {
		t.err = errors.Join(t.err, step())
	}
	t.steps = nil
	return t.err
}

// FIFREEZE and FITHAW.
const (
	freezeRequest = 0xc0045877
	thawRequest   = 0xc0045878
)

func freezeFilesystem(fd int) error {
	err := unix.IoctlSetInt(fd, freezeRequest, 0)
	// A backup tool's hook may have frozen it already, and then the thaw is that tool's too.
	if errors.Is(err, unix.EBUSY) {
		return errors.New("something else has frozen the volume's filesystem, which localpath freezes itself")
	}
	return os.NewSyscallError("freeze", err)
}

// ThawFilesystem thaws the filesystem of an open file, if it is frozen.
func ThawFilesystem(fd int) error {
	if err := unix.IoctlSetInt(fd, thawRequest, 0); err != nil && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("thaw: %w", err)
	}
	return nil
}
