// Package track is the source of changes that knows: BPF programs report the written ranges of a volume's files, and
// fanotify the entries that are made, removed or renamed. It is in the kernel only while a copy needs it.
//
// It never guesses. Where the kernel refuses it, or it fails to prove itself, it hands out the scan and says why.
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
