// Package harness runs the real binary against real disks and real clusters.
package harness

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Sizes in bytes.
const (
	KiB int64 = 1 << (10 * (iota + 1))
	MiB
	GiB
)

// Patience bounds every wait. It is far more than a step takes, so that no test depends on speed.
// LOCALPATH_PATIENCE shortens it, for debugging.
var Patience = func() time.Duration {
	given, _ := time.ParseDuration(os.Getenv("LOCALPATH_PATIENCE"))
	return cmp.Or(given, 3*time.Minute)
}()

const isolatedVariable = "LOCALPATH_TEST_ISOLATED"

// Main runs a package's tests again in a mount namespace and a temporary directory of their own,
// and removes what they leave, also after a panic or Ctrl-C.
func Main(run func() int) { mainIn(syscall.CLONE_NEWNS, run) }

// MainOffline is Main with a network namespace too, which has only loopback, so that tests may filter packets.
func MainOffline(run func() int) {
	mainIn(syscall.CLONE_NEWNS|syscall.CLONE_NEWNET, func() int {
		if _, err := Output(Command("ip", "link", "set", "lo", "up")); err != nil {
			fmt.Println(err)
			return 1
		}
		return run()
	})
}

func mainIn(namespaces uintptr, run func() int) {
	if os.Getenv(isolatedVariable) != "" {
		os.Exit(run())
	}
	if os.Geteuid() != 0 {
		fmt.Println("These tests mount filesystems, and need root.")
		os.Exit(1)
	}
	if err := isolate(namespaces); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func isolate(namespaces uintptr) error {
	dir, err := os.MkdirTemp("", "lp")
	if err != nil {
		return err
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	cmd := Command(os.Args[0], os.Args[1:]...)
	cmd.SysProcAttr.Unshareflags = namespaces
	cmd.Env = append(os.Environ(), isolatedVariable+"="+os.TempDir(), "TMPDIR="+dir, raceOptions(dir))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	err = cmd.Run()
	detachLoopsUnder(dir)
	return errors.Join(err, reportedRaces(dir), os.RemoveAll(dir))
}

// Command returns a command that dies with the tests.
func Command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Output runs a command, and returns its standard output without the last newline.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(cmd.Args, " "), err, stdout, &stderr)
	}
	return strings.TrimSuffix(string(stdout), "\n"), err
}

// Run runs a command that must succeed.
func Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	output, err := Output(Command(name, args...))
	require.NoError(t, err)
	return output
}

// Project returns a path in the project.
func Project(names ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", "..", ".."}, names...)...)
}

// Binary returns the program under test, which make build writes.
func Binary() string { return cmp.Or(os.Getenv("LOCALPATH_BINARY"), Project("bin", "localpath")) }

// TempDir returns a directory whose path is short enough to hold sockets.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // The name of t.TempDir is too long.
	require.NoError(t, err)
	return dir
}

// Eventually waits until a check passes.
func Eventually(t testing.TB, check func(c *assert.CollectT)) {
	t.Helper()
	// A costly check, such as one that runs kubectl, rests for as long as it took. It would otherwise take a whole
	// core from the work that it is waiting for.
	var lastTook time.Duration
	paced := func(c *assert.CollectT) {
		time.Sleep(min(lastTook, time.Second))

		start := time.Now()
		defer func() { lastTook = time.Since(start) }()
		check(c)
	}
	require.EventuallyWithT(t, paced, Patience, 50*time.Millisecond)
}
