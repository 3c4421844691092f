package track

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// Kernels differ, and so do a filesystem's options. So each time that the tracker is attached it is tried on a scratch
// directory in the pool, with each kind of change.

const (
	// step is more than the largest page, and suits direct IO.
	step      = 128 << 10
	proofSize = 3 * changes.LargeFile
)

// proof is a scratch directory under a watch.
type proof struct {
	watch *watch
	dir   string
	// large and tiny stay open, so that only the programs can tell of their changes.
	large, tiny *os.File
	// memory is aligned for direct IO.
	memory []byte
}

// trial is one kind of change, and what must be reported of it.
type trial struct {
	kind   string
	change func() error
	entry  string
	// marks is a range of the large file.
	marks changes.Range
}

func (fs *filesystem) prove(pool Pool) (err error) {
	dir, release := pool.Scratch()
	defer release()
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	p := &proof{dir: dir}
	defer p.close()
	if err := p.open(fs); err != nil {
		return err
	}
	for _, t := range p.trials() {
		if err := p.try(t); err != nil {
			return fmt.Errorf("%s: %w", t.kind, err)
		}
	}
	return p.watch.AwaitDirty()
}

func (p *proof) path(name string) string { return filepath.Join(p.dir, name) }

func (p *proof) open(fs *filesystem) (err error) {
	if p.memory, err = unix.Mmap(-1, 0, step, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err != nil {
		return err
	}
	if p.large, err = os.Create(p.path("large")); err != nil {
		return err
	}
	if p.tiny, err = os.Create(p.path("tiny")); err != nil {
		return err
	}
	if err := p.large.Truncate(proofSize); err != nil {
		return err
	}
	if p.watch, err = fs.watch(p.dir); err != nil {
		return err
	}

	dir, err := tree.OpenDir(p.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return p.watch.WatchDirectory(dir.FD(), p.watch.top)
}

func (p *proof) close() {
	if p.watch != nil {
		p.watch.fs.remove(p.watch)
	}
	_, _, _ = p.large.Close(), p.tiny.Close(), unix.Munmap(p.memory)
}

func (p *proof) trials() []trial {
	fd := int(p.large.Fd())
	at := func(index int64) changes.Range { return changes.Range{From: index * step, To: (index + 1) * step} }
	write := func(r changes.Range) func() error {
		return func() error {
			_, err := p.large.WriteAt(bytes.Repeat([]byte{1}, int(r.To-r.From)), r.From)
			return err
		}
	}
	first, last := changes.Range{To: 2 * changes.LargeFile}, changes.Range{From: proofSize - step, To: proofSize}

	return []trial{
		{"a buffered write", write(first), "large", first},
		{"a write to a page that was written back", write(at(1)), "large", at(1)},
		{"a write through mmap", func() error { return p.writeMapped(at(2)) }, "large", at(2)},
		{"a direct write", func() error { return p.writeDirectly(at(3)) }, "large", at(3)},
		{"a hole", func() error {
			return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, at(4).From, step)
		}, "large", at(4)},
		{"a reflink", func() error {
			return unix.IoctlFileCloneRange(fd, &unix.FileCloneRange{Src_fd: int64(fd), Src_length: step, Dest_offset: uint64(at(5).From)})
		}, "large", at(5)},
		{"a truncation", func() error { return p.large.Truncate(last.From) }, "large", last},
		{kind: "a write to a tiny file", entry: "tiny", change: func() error {
			_, err := p.tiny.WriteString("x")
			return err
		}},
		{kind: "chattr", entry: "tiny", change: func() error { return tree.SetFlags(int(p.tiny.Fd()), tree.NoDump, ^tree.FlagsOf(int(p.tiny.Fd()))) }},
		{kind: "a second name", entry: "tiny", change: func() error { return os.Link(p.path("tiny"), p.path("second")) }},
		{kind: "a rename", entry: changes.Itself, change: func() error { return os.Rename(p.path("second"), p.path("third")) }},
	}
}

func (p *proof) writeMapped(r changes.Range) error {
	mapped, err := unix.Mmap(int(p.large.Fd()), r.From, step, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	// A store of our own would kill the driver with SIGBUS on a full disk.
	return cmp.Or(unix.Madvise(mapped, unix.MADV_POPULATE_WRITE), unix.Munmap(mapped))
}

// writeDirectly keeps to the open file, since closing another would name it.
func (p *proof) writeDirectly(r changes.Range) error {
	if _, err := unix.FcntlInt(p.large.Fd(), unix.F_SETFL, unix.O_DIRECT); err != nil {
		return err
	}
	_, err := p.large.WriteAt(p.memory, r.From)
	_, resetErr := unix.FcntlInt(p.large.Fd(), unix.F_SETFL, 0)
	return cmp.Or(err, resetErr)
}

var errUnseen = errors.New("it was not reported")

func (p *proof) try(t trial) error {
	// The trials know which transfers are writes, and a report at a write's end would hide that its start was missed.
	if err := p.watch.fs.programs.doubtDirectWrites(0); err != nil {
		return err
	}
	// Twice, as the mirror does on btrfs.
	for range 2 {
		if err := unix.SyncFileRange(int(p.large.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT); err != nil {
			return err
		}
	}
	p.watch.Take()

	err := t.change()
	if errors.Is(err, unix.ENOTSUP) {
		return nil // No pod can make this change either.
	}
	if err != nil {
		return err
	}
	return p.checkReported(t, p.watch.Take())
}

// checkReported pays no heed to a gap, which the rest of the node may have caused.
func (p *proof) checkReported(t trial, set *changes.Set) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(p.large.Fd()), &stat); err != nil {
		return err
	}
	inode := changes.Inode(stat.Ino)

	if !set.Names[changes.Name{Directory: p.watch.top, Entry: t.entry}] {
		return errUnseen
	}
	for offset := t.marks.From; offset < t.marks.To; offset += changes.BlockSize {
		if !set.Written[inode].Has(offset) {
			return errUnseen
		}
	}
	if p.watch.IsTouched(inode) {
		return errors.New("its end was not reported")
	}
	return nil
}
