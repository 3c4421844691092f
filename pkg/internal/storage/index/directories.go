package index

import (
	"github.com/localpath-csi/localpath/pkg/internal/storage/pool"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// directories knows which volume has which directory of a pool, so that no two share or nest one.
type directories struct {
	owners map[string]record.Ref
	// below counts the volumes beneath each directory.
	below map[string]int
}

func newDirectories() directories {
	return directories{owners: map[string]record.Ref{}, below: map[string]int{}}
}

func (d directories) add(dir string, owner record.Ref) {
	d.owners[pool.Fold(dir)] = owner
	for _, parent := range pool.ParentsOf(pool.Fold(dir)) {
		d.below[parent]++
	}
}

func (d directories) remove(dir string) {
	delete(d.owners, pool.Fold(dir))
	for _, parent := range pool.ParentsOf(pool.Fold(dir)) {
		if d.below[parent]--; d.below[parent] == 0 {
			delete(d.below, parent)
		}
	}
}

func (x *Index) checkDirectoryFreeLocked(p *pool.Pool, n Need) error {
	if n.Ref.Snapshot || !x.isTakenLocked(p, n.Path) {
		return nil
	}
	return volume.Errorf(volume.ErrExists, "directory %s is, holds or lies in that of another volume: change the pathPattern",
		p.Join(n.Path))
}

func (x *Index) isTakenLocked(p *pool.Pool, dir string) bool {
	dir = pool.Fold(dir)
	if x.states[p].directories.below[dir] > 0 {
		return true
	}
	for _, level := range append(pool.ParentsOf(dir), dir) {
		if _, owned := x.states[p].directories.owners[level]; owned {
			return true
		}
	}
	for _, r := range x.reservations {
		if r.Pool == p && pool.Nested(r.Path, dir) {
			return true
		}
	}
	return false
}

// OwnerOf returns the volume that has a directory, or nil.
func (x *Index) OwnerOf(p *pool.Pool, dir string) *Info {
	x.mu.Lock()
	defer x.mu.Unlock()

	ref, owned := x.states[p].directories.owners[pool.Fold(dir)]
	if !owned {
		return nil
	}
	return new(x.infoLocked(x.entries[ref]))
}

// IsTaken reports whether a directory is, holds or lies in that of a volume, made or planned.
func (x *Index) IsTaken(p *pool.Pool, dir string) (taken bool) {
	x.locked(func() { taken = x.isTakenLocked(p, dir) })
	return taken
}
