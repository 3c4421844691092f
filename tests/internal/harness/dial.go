package harness

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// pidOf returns the process that owns a unit's namespaces.
func (c *Cluster) pidOf(unit string) string {
	text, _ := os.ReadFile(filepath.Join(c.State, unit, "pid"))
	pid, _, _ := strings.Cut(string(text), " ")
	return pid
}

// dialServer connects inside the control plane's network, as pods do. The forwarder would add to every measured time.
func (c *Cluster) dialServer(ctx context.Context, _, _ string) (net.Conn, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	defer home.Close()
	inside, err := os.Open("/proc/" + c.pidOf("cp") + "/ns/net")
	if err != nil {
		return nil, err
	}
	defer inside.Close()
	if err := unix.Setns(int(inside.Fd()), unix.CLONE_NEWNET); err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp4", "127.0.0.1:443")
	return conn, errors.Join(err, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
}
