package track

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
)

// watch is the source of the changes below one directory.
type watch struct {
	fs      *filesystem
	top     changes.Inode
	entries *entryWatcher
	closing sync.Once

	// set is what the next Take returns.
	set *changes.Set
	// directNames has the name of each file that a direct write may be in flight to.
	directNames map[changes.Inode]changes.Name
	// lastNamed is in the set already.
	lastNamed named
}

var _ changes.Source = (*watch)(nil)

func (w *watch) note(e event) {
	// A file is mostly written many times in a row.
	if !e.isNamedAs(w.lastNamed) {
		w.noteName(e)
	}
	if written, matters := rangeOf(e); matters {
		w.set.AddWrite(e.inode, written)
	}
}

func (w *watch) noteName(e event) {
	name := changes.Name{Directory: e.directory, Entry: string(e.name)}
	if e.directory == 0 {
		w.set.IsUnnamed = true
	} else {
		w.set.AddName(name)
	}
	if e.isDirect {
		w.directNames[e.inode] = name
	}
	w.lastNamed = named{Name: name, inode: e.inode, isDirect: e.isDirect}
}

// named is what noteName takes from an event.
type named struct {
	changes.Name

	inode    changes.Inode
	isDirect bool
}

func (e event) isNamedAs(n named) bool {
	return e.inode == n.inode && e.directory == n.Directory && e.isDirect == n.isDirect && string(e.name) == n.Entry
}

// rangeOf returns what an event marks in a large file. A small file needs only its name.
func rangeOf(e event) (written changes.Range, matters bool) {
	const longRange = 1 << 30
	switch written = e.written; {
	case written.To == changes.End && written.From < changes.LargeFile:
		// The file may be large again by the next pass, and its writes until then mark nothing.
		return changes.Range{To: changes.End}, true
	case written.To != changes.End && written.To-written.From > longRange:
		written.To = min(written.To, e.size)
	}
	return written, written.To == changes.End || e.size >= changes.LargeFile
}

// WatchDirectory implements changes.Source.
func (w *watch) WatchDirectory(fd int, directory changes.Inode) error {
	return w.entries.add(fd, directory)
}

// Take implements changes.Source.
func (w *watch) Take() *changes.Set {
	if overall := w.fs.tracker.overallVerdict(); overall.HasMissed {
		return &changes.Set{Gap: overall.WhyNot, IsOff: true, HasMissed: true}
	}

	w.fs.mu.Lock()
	defer w.fs.mu.Unlock()
	w.fs.drain()
	// A write enters the table before its event is sent, so each that has been drained and has not landed is there.
	flights, _, err := w.fs.programs.flights()
	if err != nil {
		w.set.Gap = fmt.Sprintf("the tracker's direct writes could not be read: %v", err)
	}
	w.fs.noteLosses()

	taken := w.set
	w.set, w.lastNamed = changes.NewSet(), named{}
	w.carry(flights)
	return taken
}

// carry has the next set report the direct writes that may land after the reading of this one.
func (w *watch) carry(flights []flight) {
	names := w.directNames
	w.directNames = map[changes.Inode]changes.Name{}
	for _, f := range flights {
		if name, isOurs := names[f.Inode]; isOurs {
			w.note(event{inode: f.Inode, directory: name.Directory, name: []byte(name.Entry), written: f.Range, size: changes.End, isDirect: true})
		}
	}
}

// AwaitDirty implements changes.Source. The kernel reports a folio just before it tags the folio dirty, with interrupts off
// from one to the other. This waits until every core has left such a section.
func (*watch) AwaitDirty() error {
	const global = 1
	if _, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, global, 0, 0); errno != 0 {
		return fmt.Errorf("membarrier, which a kernel with nohz_full lacks: %w", errno)
	}
	return nil
}

// IsTouched implements changes.Source.
func (w *watch) IsTouched(file changes.Inode) bool {
	w.fs.mu.Lock()
	defer w.fs.mu.Unlock()
	w.fs.drain()
	return w.set.Written[file] != nil
}

// Distrust implements changes.Source.
func (w *watch) Distrust(finding string) { w.fs.tracker.distrust(finding) }

// Close implements changes.Source. Distrust can still be called after it.
func (w *watch) Close() {
	w.closing.Do(func() {
		w.fs.remove(w)
		w.fs.tracker.release(w.fs)
	})
}
