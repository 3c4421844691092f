package restic

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// runApart runs a command under a hostname of its own. The command dies with this process.
func runApart(cmd *exec.Cmd, hostname string, ownProcessIDs bool) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if ownProcessIDs {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWPID
	}

	done := make(chan error, 1)
	go func() {
		// The thread is never unlocked, so it ends with its namespace.
		runtime.LockOSThread()
		if err := unix.Unshare(unix.CLONE_NEWUTS); err != nil {
			done <- os.NewSyscallError("unshare", err)
			return
		}
		if err := unix.Sethostname([]byte(hostname)); err != nil {
			done <- os.NewSyscallError("sethostname", err)
			return
		}
		done <- runExpendably(cmd)
	}()
	return <-done
}

// runExpendably makes the command the first that the kernel kills when memory is short.
// It would otherwise inherit the driver's protection, and a database would be killed in its place.
func runExpendably(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	// This fails only if the command has ended already.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", cmd.Process.Pid), []byte("1000"), 0)
	return cmd.Wait()
}

func memoryFile(contents []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("certificate", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "certificate")
	if _, err := file.Write(contents); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
