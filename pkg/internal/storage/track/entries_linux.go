package track

import (
	"encoding/binary"
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
)

const (
	listingEvents = unix.FAN_CREATE | unix.FAN_DELETE | unix.FAN_MOVE
	// FAN_MODIFY would cost each write too much. FAN_CLOSE_WRITE names a file once more, however it was written.
	watchedEvents = listingEvents | unix.FAN_ATTRIB | unix.FAN_CLOSE_WRITE | unix.FAN_DELETE_SELF | unix.FAN_ONDIR | unix.FAN_EVENT_ON_CHILD
)

// entryWatcher names the entries that are made, removed, renamed or given other attributes. Unlike a program on a
// function, which the kernel skips when it is preempted, fanotify loses an event only when its queue is full, and says so.
type entryWatcher struct {
	fd     int
	buffer []byte

	mu sync.Mutex
	// directories are by their file handles, which is how fanotify names them.
	directories map[string]changes.Inode
}

func newEntryWatcher() (*entryWatcher, error) {
	const flags = unix.FAN_CLASS_NOTIF | unix.FAN_REPORT_DFID_NAME | unix.FAN_UNLIMITED_MARKS | unix.FAN_NONBLOCK | unix.FAN_CLOEXEC
	fd, err := unix.FanotifyInit(flags, unix.O_RDONLY)
	if err != nil {
		return nil, os.NewSyscallError("fanotify_init", err)
	}
	return &entryWatcher{fd: fd, buffer: make([]byte, 16<<10), directories: map[string]changes.Inode{}}, nil
}

func (e *entryWatcher) close() { _ = unix.Close(e.fd) }

func (e *entryWatcher) add(fd int, directory changes.Inode) error {
	handle, _, err := unix.NameToHandleAt(fd, "", unix.AT_EMPTY_PATH)
	if err != nil {
		return os.NewSyscallError("name_to_handle_at", err)
	}
	e.mu.Lock()
	e.directories[string(handle.Bytes())] = directory
	e.mu.Unlock()
	return os.NewSyscallError("fanotify_mark", unix.FanotifyMark(e.fd, unix.FAN_MARK_ADD, watchedEvents, fd, ""))
}

// drain adds what has happened so far to a set.
func (e *entryWatcher) drain(into *changes.Set) {
	e.mu.Lock()
	defer e.mu.Unlock()

	// This many reads empty a full queue of the longest names. What is left then has come since.
	const maxReads = 1000
	for range maxReads {
		n, err := unix.Read(e.fd, e.buffer)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		if err != nil {
			into.IsUnnamed = true
			return
		}
		for events := e.buffer[:n]; len(events) > 0; {
			length := binary.NativeEndian.Uint32(events)
			e.note(events[:length], into)
			events = events[length:]
		}
	}
}

// note takes a fanotify_event_metadata, which a fanotify_event_info_fid follows, and that a name.
func (e *entryWatcher) note(raw []byte, into *changes.Set) {
	const maskOffset, handleLengthOffset, handleOffset = 8, 36, 44
	mask := binary.NativeEndian.Uint64(raw[maskOffset:])
	// A directory that moves takes along names that have been reported.
	movesDirectory := mask&unix.FAN_ONDIR != 0 && mask&unix.FAN_MOVE != 0
	if mask&unix.FAN_Q_OVERFLOW != 0 || movesDirectory {
		into.IsUnnamed = true
		return
	}

	nameOffset := handleOffset + binary.NativeEndian.Uint32(raw[handleLengthOffset:])
	handle := raw[handleOffset:nameOffset]
	directory, isWatched := e.directories[string(handle)]
	switch {
	case !isWatched:
	case mask&unix.FAN_DELETE_SELF != 0:
		delete(e.directories, string(handle))
	case mask&listingEvents != 0:
		into.AddName(changes.Name{Directory: directory, Entry: changes.Itself})
	default:
		into.AddName(changes.Name{Directory: directory, Entry: unix.ByteSliceToString(raw[nameOffset:])})
	}
}
