package mirror

import (
	"fmt"
	"hash/maphash"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// Writers says what those who may write to the source are doing during a pass.
type Writers int

const (
	// None means that nobody has the source mounted for writing.
	None Writers = iota
	// Running writers are going to be paused for a later pass.
	Running
	// Paused writers make no change, and the pass syncs nothing.
	Paused
	// Watched writers cannot be paused. After such a pass, any write of theirs changes a timestamp.
	Watched
)

// Pass describes one pass.
type Pass struct {
	Writers Writers
	// Began is a moment before the pass, which the passes of several mirrors may share.
	Began time.Time
	// Pace is called between pieces of work, at times concurrently.
	Pace tree.Pace
	// WholeFiles shares a file's blocks in one step. That is atomic, and holds up the file's writers without limit.
	WholeFiles bool
	// OnlyTracked has the pass fail with ErrGap where it would have to scan, or to read a tracked file whole.
	OnlyTracked bool
	// Audits, if set, has a tracked pass look at every entry, and read some unmarked blocks for as long as it returns true.
	Audits func() bool
}

// Amount is a number of files, and what they hold.
type Amount struct{ Files, Bytes int64 }

// Result is what a pass has found.
type Result struct {
	// Read is what was new or may have changed. Unsettled is the part of it that the next pass must read again.
	Read, Unsettled Amount
	// Looked is the number of entries that were looked at.
	Looked int64
	// Scanned says why the pass had to go by timestamps, and read each changed file whole. It is "" if writes were tracked.
	Scanned string
	// Shared is how much was copied by sharing blocks.
	Shared int64
	// Latest is the last change to any entry, as seen after it was read. LatestName is that entry's name.
	// If it is no later than Began, the destination shows the source as it was then.
	Latest     time.Time
	LatestName string
}

// Mirror keeps one destination up with one source. After an error it is of no more use.
type Mirror struct {
	tracking

	// FewEntries is the size below which a tree is walked whole, though its changed entries are named.
	// That costs a pause little, and checks the names.
	FewEntries int64
	// ComparesSmallFiles sends only the changed blocks of a small file too, for as long as that file keeps changing.
	ComparesSmallFiles bool

	source string
	to     Destination
	copied *atomic.Int64
	clock  clock
	seed   maphash.Seed

	// settled has the fingerprints, sorted, of the entries that the destination is known to match. That is 8 bytes an entry.
	// A pass that looks only at named entries adds to settledSince.
	settled, settledSince []uint64
	hasPassed             bool
	// resumes is set until the end of a first pass to a destination that is not empty.
	resumes    bool
	sums       sumStore
	noReflinks bool
	noOffload  bool
	top        Attributes

	// These are fields so that a test can make them misbehave as other filesystems do.
	list       func(dir *tree.Dir, visit func(name string) error) error
	cloneRange func(to int, piece *unix.FileCloneRange) error
}

// New returns a mirror of the source directory. It may make the directory scratch, which Close removes.
// It adds the bytes that it has read to copied, which mirrors may share if they take turns.
func New(source string, to Destination, scratch string, copied *atomic.Int64) (*Mirror, error) {
	clock, err := clockOf(source)
	if err != nil {
		return nil, err
	}
	return &Mirror{
		source: source, to: to, copied: copied, clock: clock, seed: maphash.MakeSeed(), sums: newSumStore(scratch),
		list: each, cloneRange: unix.IoctlFileCloneRange, tracking: newTracking(), FewEntries: 2000,
	}, nil
}

// Resume comes before the first pass, if the destination holds what an earlier mirror has left. None of that is trusted:
// files are compared with it by their digests, and only what differs is sent.
func (m *Mirror) Resume() { m.resumes = true }

// SeesMappedWrites reports whether the source's timestamps can be made to show writes through mmap.
// If not, every pass with writers reads everything, and Watched writers cannot be watched.
func (m *Mirror) SeesMappedWrites() bool { return m.clock.seesMappedWrites }

// Run makes one pass. Entries that a writer removes or replaces meanwhile are left to the next one.
func (m *Mirror) Run(options Pass) (Result, error) {
	m.clock.awaitTickAfter(options.Began)
	result, err := m.runOnce(options)
	if err == nil && options.Writers == Paused && len(m.suspects) > 0 {
		// No later pass would judge them.
		return m.runOnce(options)
	}
	return result, err
}

func (m *Mirror) runOnce(options Pass) (Result, error) {
	m.takeChanges(options.Writers)
	p := &pass{Pass: options, Mirror: m, to: m.to, linked: map[LinkID]struct{}{}}
	p.result.Scanned = m.whyScanned(options.Writers)
	if options.OnlyTracked && p.result.Scanned != "" {
		return Result{}, fmt.Errorf("%w (%s)", ErrGap, p.result.Scanned)
	}

	top, err := tree.OpenDir(m.source)
	if err != nil {
		return Result{}, err
	}
	defer top.Close()

	p.route = p.planRoute()
	if p.route == nil {
		p.next = make([]uint64, 0, len(m.settled))
		m.directories.isComplete = m.isOn
		clear(m.directories.linked)
		clear(m.sums.seen)
		m.walkedAt, m.sentSinceWalk = options.Began, map[uint64]bool{}
	}
	m.passedAt = options.Began
	if err := p.walkAll(top); err != nil {
		return Result{}, err
	}
	m.top, err = readOpen(top.Stat(), top.FD())
	if err != nil {
		return Result{}, err
	}
	if err := p.conclude(); err != nil || p.unexplained == "" {
		return p.result, err
	}
	return Result{}, fmt.Errorf("%w (%.100q has changed with no event)", ErrGap, p.unexplained)
}

// conclude keeps what the next pass needs to know of this one.
func (p *pass) conclude() error {
	if p.route == nil {
		p.sweepBaselines()
		if err := p.sums.sweep(); err != nil {
			return err
		}
		p.settled, p.settledSince, p.directories.entries = p.next, nil, p.result.Looked
		slices.Sort(p.settled)
	} else {
		p.settledSince = append(p.settledSince, p.next...)
		slices.Sort(p.settledSince)
	}

	p.hasPassed, p.resumes = true, false
	if p.Writers == Running {
		p.dropChanges()
	}
	if p.Audits != nil {
		p.audits++
	}
	if local, isLocal := p.Mirror.to.(*Local); isLocal && p.Writers != Paused {
		return local.sweepLinks()
	}
	return nil
}

// Finish makes the destination durable, as the last pass has left it. It does not read the source.
func (m *Mirror) Finish() error { return m.to.Finish(m.top) }

// Close ends the tracking, and removes the scratch directory.
func (m *Mirror) Close() error {
	m.EndTracking()
	return os.RemoveAll(m.sums.dir)
}
