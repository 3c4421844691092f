package track

import (
	"encoding/binary"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// alarm wakes a filesystem's reader when one of the kernel's queues has news. So a reader with nothing to do costs nothing.
type alarm struct{ epoll, stopped int }

func newAlarm() (alarm, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return alarm{}, os.NewSyscallError("epoll_create1", err)
	}
	stopped, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		_ = unix.Close(epoll)
		return alarm{}, os.NewSyscallError("eventfd", err)
	}
	a := alarm{epoll: epoll, stopped: stopped}
	if err := a.add(stopped); err != nil {
		a.close()
		return alarm{}, err
	}
	return a, nil
}

// add lasts until the queue is closed.
func (a alarm) add(queue int) error {
	onNews := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(queue)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(a.epoll, unix.EPOLL_CTL_ADD, queue, &onNews))
}

// wait returns false once the alarm is stopped. If it fails, a queue may overflow, which the next pass is told.
func (a alarm) wait() bool {
	news := make([]unix.EpollEvent, 64)
	count, err := unix.EpollWait(a.epoll, news, -1)
	if err != nil {
		return errors.Is(err, unix.EINTR)
	}
	for _, event := range news[:count] {
		if int(event.Fd) == a.stopped {
			return false
		}
	}
	return true
}

func (a alarm) stop() { _, _ = unix.Write(a.stopped, binary.NativeEndian.AppendUint64(nil, 1)) }

func (a alarm) close() {
	_ = unix.Close(a.epoll)
	_ = unix.Close(a.stopped)
}
