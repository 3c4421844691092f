package pause

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// This is the driver's end of the lease guard. The guard listens on a socket in the state directory, so the next driver finds it again.
const (
	leaseGuardName = "localpath-lease-guard"
	leaseSocket    = "lease-guard.sock"
	answerTime     = 5 * time.Second
)

// Uptime is a clock that all processes share, that nobody sets, and that counts a suspend.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // It fails only for an unknown clock.
	return time.Duration(now.Nano())
}

// SetDeadlines replaces all of the node's. It returns once the guard has them. Calls must take turns.
func (p *Pauser) SetDeadlines(all []Deadline) error {
	err := p.tellGuard(all)
	if err == nil {
		return nil
	}
	if fences, _ := readNotes(p.fencesDir()); len(all)+len(fences) == 0 {
		return nil
	}
	if err := p.startLeaseGuard(); err != nil {
		return fmt.Errorf("start the guard of the leases: %w", err)
	}
	return p.tellGuard(all)
}

// withSocketPath gets round the limit on the length of a socket's path.
func (p *Pauser) withSocketPath(work func(address *net.UnixAddr) error) error {
	dir, err := os.Open(p.StateDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return work(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), leaseSocket)})
}

func (p *Pauser) tellGuard(all []Deadline) error {
	return p.withSocketPath(func(address *net.UnixAddr) error {
		guard, err := net.DialUnix("unix", nil, address)
		if err != nil {
			return err
		}
		defer guard.Close()

		var problem string
		if err := errors.Join(guard.SetDeadline(time.Now().Add(answerTime)), json.NewEncoder(guard).Encode(all)); err != nil {
			return err
		}
		if err := json.NewDecoder(guard).Decode(&problem); err != nil || problem == "" {
			return err
		}
		return errors.New(problem)
	})
}

// startLeaseGuard replaces the socket, upon which any guard that had it ends.
func (p *Pauser) startLeaseGuard() error {
	if err := os.RemoveAll(filepath.Join(p.StateDir, leaseSocket)); err != nil {
		return err
	}
	return p.withSocketPath(func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		defer listener.Close()
		socket, err := listener.File()
		if err != nil {
			return err
		}
		defer socket.Close()

		cmd := &exec.Cmd{
			Path: "/proc/self/exe", Args: []string{leaseGuardName, p.CgroupRoot, p.StateDir}, ExtraFiles: []*os.File{socket},
			SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		go func() { _ = cmd.Wait() }() // The next call finds that it has ended.
		return nil
	})
}
