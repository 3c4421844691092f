package index

import (
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
)

// TrashStatus is what the janitor last left in a pool.
type TrashStatus struct {
	// Kept is the deleted data that can still be brought back, and count is that with all that is not yet removed.
	Kept  []Info
	Count int
	// Failing holds, by path, what could not be removed. It takes stuck bytes, which count against the pool.
	Failing map[string]Streak
	Stuck   int64
}

// Trash returns the deleted volumes that can be brought back.
func (x *Index) Trash() (kept []Info) {
	x.locked(func() {
		for _, p := range x.pools {
			kept = append(kept, x.states[p].trash.Kept...)
		}
	})
	return kept
}

// IsStaging reports whether running work uses a name in the staging directories.
func (x *Index) IsStaging(name string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()

	for _, r := range x.reservations {
		if r.staging == name {
			return true
		}
	}
	return x.scratches[name]
}

// KeptIn is Trash for one pool.
func (x *Index) KeptIn(p *pool.Pool) (kept []Info) {
	x.locked(func() { kept = x.states[p].trash.Kept })
	return kept
}

// NoteTrash takes in what the janitor has found in a pool.
func (x *Index) NoteTrash(p *pool.Pool, status TrashStatus) {
	x.locked(func() {
		old := x.states[p].trash
		x.states[p].trash = status
		if !slices.Equal(old.Kept, status.Kept) || old.Count != status.Count || len(old.Failing)+len(status.Failing) > 0 {
			x.watcher.Room()
		}
	})
}

// NoteTrashed counts one more item in a pool's trash, until the janitor has looked.
func (x *Index) NoteTrashed(p *pool.Pool) { x.locked(func() { x.states[p].trash.Count++ }) }

// HoldScratch keeps a name in the staging directories from being taken for a leftover.
func (x *Index) HoldScratch(name string) (release func()) {
	x.locked(func() { x.scratches[name] = true })
	return func() { x.locked(func() { delete(x.scratches, name) }) }
}
