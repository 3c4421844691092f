package pause

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Writers are what one pause holds still.
type Writers struct {
	Cgroups []Cgroup
	// Filesystems has an open file on each filesystem to freeze.
	Filesystems []*os.File
	// Mounts has a path on the host for each of them.
	Mounts []string
	// Limit is the longest that the pause may last.
	Limit time.Duration
}

// During runs work while the writers are paused, and returns how long they were.
//
// The pause may end early. Work is not stopped then, but can ask. If work has not failed, the error is nil
// only if the pause held to its end. Otherwise it is ErrLimit, ErrGone or ErrFailed, and work may not have run.
func (p *Pauser) During(ctx context.Context, writers Writers, work func(isOver func() bool) error) (time.Duration, error) {
	unlock, err := p.cgroups.LockAll(ctx, writers.Cgroups)
	if err != nil {
		return 0, err
	}
	defer unlock()

	// A pod that is stopped is as still as a paused one, and stays so while its cgroup's lock is held.
	writers.Cgroups = slices.DeleteFunc(slices.Clone(writers.Cgroups), p.isStopped)
	argument, err := json.Marshal(plan{
		CgroupRoot: p.CgroupRoot, StateDir: p.StateDir,
		Cgroups: writers.Cgroups, Filesystems: len(writers.Filesystems), Mounts: writers.Mounts, Limit: writers.Limit,
	})
	if err != nil {
		return 0, err
	}
	note, err := p.writeNote(argument)
	if err != nil {
		return 0, volume.Errorf(ErrFailed, "the pause cannot be noted on disk: %w", err)
	}
	defer os.Remove(note)

	g, err := p.startGuard(string(argument), writers)
	if err != nil {
		return 0, volume.Errorf(ErrFailed, "the pause's guard cannot be started: %w", err)
	}
	return g.supervise(ctx, work)
}

// writeNote syncs nothing, since a reboot ends every pause.
func (p *Pauser) writeNote(plan []byte) (path string, err error) {
	if err := os.MkdirAll(p.pausesDir(), 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(p.pausesDir(), "")
	if err != nil {
		return "", err
	}

	_, err = file.Write(plan)
	if err := errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

func (p *Pauser) thawWriters(w Writers) (err error) {
	for _, filesystem := range w.Filesystems {
		err = errors.Join(err, ThawFilesystem(int(filesystem.Fd())))
	}
	return errors.Join(err, p.thaw(w.Cgroups...))
}

// runningGuard is the driver's end of a guard.
type runningGuard struct {
	input io.WriteCloser
	// Each of these is closed at its stage. Last is set before ended is closed.
	ready, paused, ended chan struct{}
	last                 report
}

func (p *Pauser) startGuard(argument string, writers Writers) (*runningGuard, error) {
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{guardName, argument}, ExtraFiles: writers.Filesystems,
		// A signal to the driver's process group must not reach it.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, errors.Join(err, input.Close())
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	g := &runningGuard{input: input, ready: make(chan struct{}), paused: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(g.ended)
		g.listen(output)
		exit := cmd.Wait()
		if g.last.Stage != stageEnded {
			g.last.Problem = fmt.Sprintf("the pause's guard has died (%v)", errors.Join(exit, p.thawWriters(writers)))
		}
	}()
	return g, nil
}

func (g *runningGuard) listen(output io.Reader) {
	reports := json.NewDecoder(output)
	for reports.Decode(&g.last) == nil {
		switch g.last.Stage {
		case stageReady:
			close(g.ready)
		case stagePaused:
			close(g.paused)
		case stageEnded:
			return
		}
	}
}

// await reports whether the guard has reached a stage.
func (g *runningGuard) await(ctx context.Context, stage <-chan struct{}) bool {
	select {
	case <-stage:
		return true
	case <-g.ended:
	case <-ctx.Done():
	}
	return false
}

func (g *runningGuard) isOver() bool {
	select {
	case <-g.ended:
		return true
	default:
		return false
	}
}

func (g *runningGuard) supervise(ctx context.Context, work func(isOver func() bool) error) (time.Duration, error) {
	if g.await(ctx, g.ready) {
		_, _ = g.input.Write([]byte{1}) // If this fails, the guard has ended.
	}
	var workErr error
	if g.await(ctx, g.paused) {
		workErr = work(g.isOver)
	}

	_ = g.input.Close()
	<-g.ended

	switch {
	case workErr != nil:
		return g.last.Took, workErr
	case ctx.Err() != nil:
		return g.last.Took, ctx.Err()
	case g.last.Limit:
		return g.last.Took, ErrLimit
	case g.last.Gone:
		return g.last.Took, ErrGone
	case g.last.Problem != "":
		return g.last.Took, volume.Errorf(ErrFailed, "%s", g.last.Problem)
	}
	return g.last.Took, nil
}
