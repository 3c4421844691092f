package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

// Process is a long-running program that a test can kill, pause and start again. Its log is shown if the test fails.
type Process struct {
	Args []string

	t       testing.TB
	program string
	log     string
	cmd     *exec.Cmd
}

// StartProcess starts a program for the length of a test.
func StartProcess(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, program: program, Args: args, log: filepath.Join(TempDir(t), "log")}
	p.Start()
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); t.Failed() {
			t.Logf("%s %v:\n%s", program, args, log[max(len(log)-3000, 0):])
		}
	})
	return p
}

// Start starts the program.
func (p *Process) Start() {
	p.t.Helper()
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(p.t, err)
	defer log.Close()
	p.cmd = Command(p.program, p.Args...)
	p.cmd.Env = append(p.cmd.Environ(), checksOf(p.program)...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr.Setpgid = log, log, true
	require.NoError(p.t, p.cmd.Start())
}

// StartAs starts another program with the same arguments.
func (p *Process) StartAs(program string) {
	p.t.Helper()
	p.program = program
	p.Start()
}

// Kill ends the program and its children with no warning, as the end of a container does.
func (p *Process) Kill() {
	if p.cmd != nil {
		p.Signal(syscall.SIGKILL)
		_ = p.cmd.Wait()
		p.cmd = nil
	}
}

// Signal sends a signal.
func (p *Process) Signal(signal syscall.Signal) { _ = syscall.Kill(-p.PID(), signal) }

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Children returns the processes that the program runs now.
func (p *Process) Children() (children []procfs.Proc) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.PID()))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(field)
			if child, err := procfs.NewProc(pid); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

// Log returns all that the program has written.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// Under makes the program's later starts go through a wrapper, such as env.
func (p *Process) Under(wrapper string, args ...string) {
	p.program, p.Args = wrapper, slices.Concat(args, []string{p.program}, p.Args)
}
