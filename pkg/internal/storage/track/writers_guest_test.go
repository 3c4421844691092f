//go:build guest

package track

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

const (
	page      = 4096
	fileSize  = 2 << 20
	mostPages = 8
)

// subject is a file that stays open and mapped, as a database's do. So no close ever names it.
type subject struct {
	mu             sync.Mutex
	path           string
	size           int64
	cached, direct int
	mapped         []byte
}

func (s *subject) open() (err error) {
	if s.cached, err = unix.Open(s.path, unix.O_RDWR|unix.O_CREAT, 0o600); err != nil {
		return err
	}
	if s.direct, err = unix.Open(s.path, unix.O_RDWR|unix.O_DIRECT, 0); err != nil {
		return err
	}
	s.mapped, err = unix.Mmap(s.cached, 0, int(s.size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return err
}

func (s *subject) close() {
	_, _, _ = unix.Munmap(s.mapped), unix.Close(s.cached), unix.Close(s.direct)
}

// writer changes a tree in every way that a pod can.
type writer struct {
	*rand.Rand

	root     string
	subjects []*subject
	ways     []way
	// data is aligned for direct IO.
	data []byte
	aio  uintptr
	ring *ring
}

func newSubjects(t *testing.T, root string) (subjects []*subject) {
	t.Helper()
	for i := range 9 {
		dir := filepath.Join(root, []string{"", "a", "a/b"}[i%3])
		require.NoError(t, os.MkdirAll(dir, 0o700))
		s := &subject{path: filepath.Join(dir, fmt.Sprint("file", i)), size: fileSize}
		if i >= 4 {
			s.size = 4 * mostPages * page
		}
		contents := make([]byte, s.size)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(contents)
		require.NoError(t, os.WriteFile(s.path, contents, 0o600))
		require.NoError(t, s.open())
		t.Cleanup(s.close)
		subjects = append(subjects, s)
	}
	return subjects
}

func newWriter(t *testing.T, root string, subjects []*subject, seed uint64) *writer {
	t.Helper()
	w := &writer{Rand: rand.New(rand.NewPCG(seed, 0)), root: root, subjects: subjects, ways: ways, ring: newRing(t)}
	w.data = mapMemory(t, -1, 0, mostPages*page, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	_, _, errno := unix.Syscall(unix.SYS_IO_SETUP, 1, uintptr(unsafe.Pointer(&w.aio)), 0)
	require.Zero(t, errno)
	t.Cleanup(func() { _, _, _ = unix.Syscall(unix.SYS_IO_DESTROY, w.aio, 0, 0) })
	return w
}

func mapMemory(t *testing.T, fd int, offset int64, length, flags int) []byte {
	t.Helper()
	memory, err := unix.Mmap(fd, offset, length, unix.PROT_READ|unix.PROT_WRITE, flags)
	require.NoError(t, err)
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	return memory
}

// way is one way to change a file, at a range of whole pages.
type way struct {
	name   string
	change func(w *writer, s *subject, offset int64, data []byte) error
}

func pwrite(fd int, data []byte, offset int64) error {
	_, err := unix.Pwrite(fd, data, offset)
	return err
}

var ways = []way{
	{"buffered", func(_ *writer, s *subject, offset int64, data []byte) error {
		return pwrite(s.cached, data[7:], offset+3)
	}},
	{"direct", func(_ *writer, s *subject, offset int64, data []byte) error { return pwrite(s.direct, data, offset) }},
	{"AIO", func(w *writer, s *subject, offset int64, data []byte) error { return w.submit(s.direct, data, offset) }},
	{"io_uring", func(w *writer, s *subject, offset int64, data []byte) error {
		return w.ring.write([]int{s.cached, s.direct}[w.IntN(2)], data, offset)
	}},
	{"mmap", func(_ *writer, s *subject, offset int64, data []byte) error {
		copy(s.mapped[offset:], data)
		return nil
	}},
	{"truncate", func(_ *writer, s *subject, offset int64, _ []byte) error {
		if err := unix.Ftruncate(s.cached, offset); err != nil {
			return err
		}
		return unix.Ftruncate(s.cached, s.size)
	}},
	{"append", func(_ *writer, s *subject, offset int64, data []byte) error {
		return pwrite(s.cached, data[9:], s.size+offset/8)
	}},
	{"punch", func(w *writer, s *subject, offset int64, data []byte) error {
		mode := []uint32{unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE, unix.FALLOC_FL_ZERO_RANGE}[w.IntN(2)]
		return unix.Fallocate(s.cached, mode, offset, int64(len(data)))
	}},
	{"collapse", func(_ *writer, s *subject, offset int64, data []byte) error {
		if err := unix.Fallocate(s.cached, unix.FALLOC_FL_INSERT_RANGE, offset/2/page*page, int64(len(data))); err != nil {
			return err
		}
		return unix.Fallocate(s.cached, unix.FALLOC_FL_COLLAPSE_RANGE, offset, int64(len(data)))
	}},
	{"reflink", func(_ *writer, s *subject, offset int64, data []byte) error {
		from := (offset + mostPages*page) % (s.size - mostPages*page)
		length := uint64(min(int64(len(data)), max(from-offset, offset-from)))
		return unix.IoctlFileCloneRange(s.cached, &unix.FileCloneRange{
			Src_fd: int64(s.cached), Src_offset: uint64(from), Src_length: length, Dest_offset: uint64(offset),
		})
	}},
	{"rename", func(w *writer, s *subject, _ int64, _ []byte) error {
		former := s.path
		s.path = filepath.Join(w.root, []string{"", "a", "a/b"}[w.IntN(3)], filepath.Base(former))
		return os.Rename(former, s.path)
	}},
	// The new file often gets the old one's inode number, and has holes where that had data.
	{"inode reuse", func(_ *writer, s *subject, offset int64, data []byte) error {
		s.close()
		if err := os.Remove(s.path); err != nil {
			return err
		}
		if err := s.open(); err != nil {
			return err
		}
		if err := pwrite(s.cached, data, offset); err != nil {
			return err
		}
		return pwrite(s.cached, data[:1], s.size)
	}},
	{"link", func(w *writer, s *subject, _ int64, _ []byte) error {
		second := filepath.Join(w.root, "links", filepath.Base(s.path))
		if os.Remove(second) == nil {
			return nil
		}
		return os.Link(s.path, second)
	}},
	{"chattr", func(_ *writer, s *subject, _ int64, _ []byte) error {
		return tree.SetFlags(s.cached, tree.NoDump, ^tree.FlagsOf(s.cached))
	}},
	{"attributes", func(w *writer, s *subject, _ int64, data []byte) error {
		if w.IntN(2) == 0 {
			return unix.Fchmod(s.cached, 0o600|w.Uint32N(0o100))
		}
		return unix.Fsetxattr(s.cached, "user.note", data[:8], 0)
	}},
	{"directories", func(w *writer, _ *subject, _ int64, data []byte) error {
		dir := func() string { return filepath.Join(w.root, "spare", fmt.Sprint(w.IntN(3))) }
		// Each of these fails if another writer has come first.
		switch w.IntN(6) {
		case 0:
			_ = os.Rename(dir(), dir())
		case 1:
			_ = os.RemoveAll(dir())
		default:
			deep := filepath.Join(dir(), "deep")
			_, _ = os.MkdirAll(deep, 0o700), os.WriteFile(filepath.Join(deep, fmt.Sprint(w.IntN(3))), data, 0o600)
		}
		return nil
	}},
}

func wayNamed(name string) way {
	return ways[slices.IndexFunc(ways, func(w way) bool { return w.name == name })]
}

// act makes one change.
func (w *writer) act() error {
	s := w.subjects[w.IntN(len(w.subjects))]
	s.mu.Lock()
	defer s.mu.Unlock()

	data := w.data[:(1+w.IntN(mostPages))*page]
	for i := 0; i < len(data); i += 512 {
		binary.LittleEndian.PutUint64(data[i+16:], w.Uint64())
	}
	offset := w.Int64N(s.size/page-mostPages) * page
	how := w.ways[w.IntN(len(w.ways))]
	// Not every filesystem has every way.
	if err := how.change(w, s, offset, data); err != nil && err != unix.ENOTSUP { //nolint:errorlint // It is a bare number.
		return fmt.Errorf("%s: %w", how.name, err)
	}
	return nil
}

// submit makes one write with Linux's own asynchronous IO.
func (w *writer) submit(fd int, data []byte, offset int64) error {
	const opWrite = 1
	// These are a struct iocb, a pointer to it, and a struct io_event.
	request := &[8]uint64{2: opWrite | uint64(fd)<<32, 3: uint64(uintptr(unsafe.Pointer(&data[0]))), 4: uint64(len(data)), 5: uint64(offset)}
	var outcome [4]int64
	if _, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, w.aio, 1, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return errno
	}
	for errno := unix.EINTR; errno == unix.EINTR; {
		_, _, errno = unix.Syscall6(unix.SYS_IO_GETEVENTS, w.aio, 1, 1, uintptr(unsafe.Pointer(&outcome)), 0, 0)
	}
	return checkWritten(outcome[2], data)
}

func checkWritten(result int64, data []byte) error {
	if result != int64(len(data)) {
		return fmt.Errorf("a write of %d bytes gave %d", len(data), result)
	}
	return nil
}

// ring is an io_uring with one entry.
type ring struct {
	fd int
	// params is a struct io_uring_params, which says where in rings each field lies.
	params       [30]uint32
	rings, entry []byte
}

func newRing(t *testing.T) *ring {
	t.Helper()
	r := &ring{}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&r.params)), 0)
	require.Zero(t, errno)
	r.fd = int(fd)
	t.Cleanup(func() { _ = unix.Close(r.fd) })

	const entriesOffset = 0x10000000
	r.rings, r.entry = mapMemory(t, r.fd, 0, page, unix.MAP_SHARED), mapMemory(t, r.fd, entriesOffset, page, unix.MAP_SHARED)
	return r
}

func (r *ring) write(fd int, data []byte, offset int64) error {
	const submitTail, completeHead, completeTail, completeMask, completions = 11, 20, 21, 22, 25
	const opWrite, getEvents = 23, 1
	field := func(param int) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&r.rings[r.params[param]])) }

	*(*[8]uint64)(unsafe.Pointer(&r.entry[0])) = [8]uint64{
		opWrite | uint64(fd)<<32, uint64(offset), uint64(uintptr(unsafe.Pointer(&data[0]))), uint64(len(data)),
	}
	field(submitTail).Add(1)
	for field(completeHead).Load() == field(completeTail).Load() {
		if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), 1, 1, getEvents, 0, 0); errno != 0 && errno != unix.EINTR {
			return errno
		}
	}

	completion := r.rings[r.params[completions]+16*(field(completeHead).Load()&field(completeMask).Load()):]
	result := int32(binary.LittleEndian.Uint32(completion[8:]))
	field(completeHead).Add(1)
	return checkWritten(int64(result), data)
}
