// Package track is the source of changes that knows: BPF programs report the written ranges of a volume's files, and
// fanotify the entries that are made, removed or renamed. It is in the kernel only while a copy needs it.
//
// It never guesses. Where the kernel refuses it, or it fails to prove itself, it hands out the scan and says why.
//
// # Where a change is seen
//
//   - A buffered write, a splice, a write through mmap: the tracepoint writeback_dirty_folio.
//   - A direct write, also by AIO, io_uring or a loop device: iomap_dio_rw_begin. It is reported in each pass until
//     iomap_dio_complete, so a skip of that second program loses nothing.
//   - A truncation, a hole, a reflink: the exits of the filesystem's setattr, fallocate and remap_file_range.
//   - A new hard link, chattr: the exits of vfs_link and vfs_fileattr_set.
//   - Entries and other attributes: fanotify. The kernel skips a program on a function while another run of it is
//     preempted, so such programs serve only rare calls.
//
// A page that is dirty already raises no event. So a pass beside the writers writes each file back before it reads it, and
// only then drops the file's marks. A paused pass writes nothing back, and keeps its marks. The scan's fingerprints are
// kept up meanwhile, so that it can take over at any pass.
package track

import (
	"log/slog"
	"sync"
)

// Options configure a Tracker.
type Options struct {
	// IsOff has every copy use the scan.
	IsOff bool
	// StateDir holds the note of a missed write.
	StateDir string
	// Changed is told when a Verdict has.
	Changed func()
	Log     *slog.Logger
}

// Verdict says how the changes to a pool's volumes are found. The zero value means that the tracker has not been tried there.
type Verdict struct {
	// IsTracked means that the tracker proved itself when it was last attached.
	IsTracked bool
	// WhyNot says why the scan is used.
	WhyNot string
	// MayPass means that only a full or read-only pool has kept the tracker from proving itself.
	MayPass bool
	// HasMissed means that the tracker has missed a write on this node, and is not trusted again under this kernel.
	HasMissed bool
}

// Pool is where a volume lies.
type Pool struct {
	Path string
	// Scratch returns a path on the pool's filesystem at which a directory may be made, until release is called.
	Scratch func() (path string, release func())
}

// Tracker is a node's. Its methods may be called concurrently.
type Tracker struct {
	options Options
	system

	mu sync.Mutex
	// overall holds for every pool, unless it is the zero value.
	overall Verdict
	// verdicts are by the pools' paths.
	verdicts map[string]Verdict
}

// New loads nothing into the kernel.
func New(options Options) *Tracker {
	t := &Tracker{options: options, verdicts: map[string]Verdict{}}
	t.overall = t.firstVerdict()
	return t
}

// VerdictOn touches neither the disk nor the kernel.
func (t *Tracker) VerdictOn(poolPath string) Verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.overall != (Verdict{}) {
		return t.overall
	}
	return t.verdicts[poolPath]
}
