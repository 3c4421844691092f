package restic

import (
	"errors"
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
		done <- cmd.Run()
	}()
	return <-done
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
