package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// O_PATH opens no device and waits on no FIFO.
const handleFlags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC

// pass is one walk over the source.
type pass struct {
	Pass
	*Mirror

	// to is the mirror's destination, or else behind, which stands before that.
	to     Destination
	behind *behind

	result Result
	// route is nil if the pass looks at every entry.
	route route
	// unexplained names a file that had to be read whole, and was not.
	unexplained string
	// next has the fingerprints that the next pass may skip.
	next []uint64
	// linked has the files with several names that this pass has sent.
	linked map[LinkID]struct{}
	// inventory is that of the directory that the walk is in, while the mirror resumes.
	inventory Inventory
	// unentered leads from the destination's current directory to the source's. It follows only when there is work.
	unentered []string
}

// unlessVanished drops an error of the source's that only means that a writer has removed or replaced an entry.
// The entry's directory then has a new timestamp.
func unlessVanished(err error) error {
	if tree.Vanished(err) {
		return nil
	}
	return err
}

// follow brings the destination to the directory that the walk is in.
func (p *pass) follow() error {
	for _, name := range p.unentered {
		if err := p.to.Enter(name); err != nil {
			return fmt.Errorf("make directory %q: %w", name, err)
		}
	}
	p.unentered = p.unentered[:0]
	return nil
}

// each lists a directory that may be removed meanwhile.
func each(dir *tree.Dir, visit func(name string) error) error {
	var visitErr error
	err := dir.Each(func(name string) error {
		visitErr = visit(name)
		return visitErr
	})
	return cmp.Or(visitErr, unlessVanished(err))
}

// walkAll has a second core and the disk work beside a local copy's first pass, which has the most to write.
func (p *pass) walkAll(top *tree.Dir) error {
	at := p.placeOfTop(top)
	local, isLocal := p.to.(*Local)
	if !isLocal || p.hasPassed || p.resumes || p.Writers == Paused {
		return p.walk(top, "", at)
	}

	p.behind = newBehind(local)
	p.to = p.behind
	return durable.WriteBackDuring(local.path[0].FD(), func() error {
		err := p.walk(top, "", at)
		return cmp.Or(err, p.behind.drain())
	})
}

func (p *pass) walk(dir *tree.Dir, dirName string, at place) error {
	wanted := func(string) bool { return true }
	isSettled := p.skip(at.path, dir.Stat())
	if !isSettled {
		var err error
		wanted, err = p.prune(dir)
		if err != nil {
			return err
		}
		p.directories.prune(at, wanted)
		p.settle(at.path, dir.Stat())
	}
	if p.resumes {
		defer func(parents Inventory) { p.inventory = parents }(p.inventory)
		var err error
		if p.inventory, err = p.to.Inventory(); err != nil {
			return err
		}
	}

	// A name is listed twice if it is made anew. A second visit would undo what the first has noted as settled,
	// or would skip, as settled, the contents of a directory that the first has replaced with a file.
	walked := map[pathID]bool{}
	list := p.list
	if isSettled && p.route != nil && at.directory != nil {
		list = func(_ *tree.Dir, visit func(string) error) error { return p.route.each(at.directory, visit) }
	}
	err := list(dir, func(name string) error {
		child := p.pathOf(at.path, name)
		if walked[child] || !wanted(name) {
			return nil
		}
		readBefore := p.result.Read.Files
		isDir, err := p.visit(dir, at, name, child)
		isSent := p.result.Read.Files > readBefore
		if isDir || (isSent && (p.hasPassed || p.resumes)) {
			walked[child] = true
		}
		return err
	})
	if err != nil {
		return err
	}
	return p.lookAgain(dir.FD(), dirName)
}

// prune comes first, so that the destination needs no room for both old and new.
// It returns the names that it kept. Any other that turns up is left to the next pass.
func (p *pass) prune(dir *tree.Dir) (kept func(name string) bool, err error) {
	if err := p.follow(); err != nil || (!p.hasPassed && !p.resumes) {
		return func(string) bool { return true }, err
	}

	var names Names
	err = each(dir, func(name string) error {
		names = append(names, hashName(name))
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(names)

	return names.Has, errors.Join(p.to.Prune(names), dir.Rewind())
}

func (p *pass) visit(dir *tree.Dir, at place, name string, path pathID) (isDir bool, err error) {
	if err := p.Pace(); err != nil {
		return false, err
	}

	p.result.Looked++
	var stat unix.Stat_t
	if err := unix.Fstatat(dir.FD(), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return false, unlessVanished(err)
	}
	if kindOf(stat.Mode) == unix.S_IFDIR {
		return true, p.visitDir(dir, at, name)
	}
	p.directories.noteFile(at, name, &stat)
	if !p.mustRead(at, name, &stat) && p.skip(path, &stat) {
		if stat.Size >= largeFile {
			p.sums.seen[sumKey(p.linkOf(&stat), path)] = true
		}
		p.noteChange(name, &stat)
		return false, nil
	}

	if err := p.send(dir, name, path); err != nil {
		return false, fmt.Errorf("copy %q: %w", name, err)
	}
	return false, nil
}

func (p *pass) visitDir(parent *tree.Dir, at place, name string) error {
	dir, err := parent.Descend(name)
	if err != nil {
		return unlessVanished(err)
	}

	p.unentered = append(p.unentered, name)
	err = p.walk(dir, name, p.placeOf(dir, at, name))
	if err == nil {
		err = p.leave(dir)
	}
	return cmp.Or(err, parent.Ascend(dir))
}

// leave sets a directory's attributes last, since a change to its entries changes its times.
func (p *pass) leave(dir *tree.Dir) error {
	if len(p.unentered) > 0 {
		p.unentered = p.unentered[:len(p.unentered)-1]
		return nil
	}

	attributes, err := readOpen(dir.Stat(), dir.FD())
	if err != nil {
		return err
	}
	return p.to.Leave(attributes)
}

// send opens an entry once. All else goes through that descriptor, and never through the name again.
func (p *pass) send(dir *tree.Dir, name string, path pathID) error {
	handle, err := unix.Openat(dir.FD(), name, handleFlags, 0)
	if err != nil {
		return unlessVanished(err)
	}
	defer unix.Close(handle)

	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil || kindOf(stat.Mode) == unix.S_IFDIR {
		return err
	}
	if tree.IsMountedFile(handle) {
		return tree.ErrMountPoint
	}
	if err := p.follow(); err != nil {
		return err
	}

	copiedBefore := p.copied.Load()
	entry := Entry{Name: name, Link: p.linkOf(&stat)}
	_, isSent := p.linked[entry.Link]
	var isTracked bool
	switch {
	case isSent:
		err = p.to.Link(name, entry.Link)
	case kindOf(stat.Mode) == unix.S_IFREG:
		isTracked, err = p.sendFile(handle, &stat, entry, path)
	default:
		err = p.sendSpecial(handle, &stat, entry)
	}
	if err != nil {
		return err
	}

	if entry.Link != 0 {
		p.linked[entry.Link] = struct{}{}
	}
	p.count(p.copied.Load()-copiedBefore, isTracked || p.maySettle(&stat))
	p.settle(path, &stat)
	return p.lookAgain(handle, name)
}

func (p *pass) sendSpecial(handle int, stat *unix.Stat_t, entry Entry) error {
	if err := entry.readSpecial(handle, stat); err != nil {
		return err
	}
	return p.to.Put(entry)
}

// sendFile reports whether the file's writes are tracked from here on.
func (p *pass) sendFile(handle int, stat *unix.Stat_t, entry Entry, path pathID) (isTracked bool, err error) {
	from, err := reopen(handle)
	if err != nil {
		return false, err
	}
	defer unix.Close(from)

	if err := p.exposeWrites(from, stat); err != nil {
		return false, err
	}
	entry.Attributes, err = readOpen(stat, from)
	if err != nil {
		return false, err
	}

	if p.mayLeaveBehind(stat) {
		return false, p.leaveBehind(from, stat, entry)
	}

	to, err := p.to.Open(entry)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, to.Close()) }()

	near, _ := to.(*localFile)
	c := contents{pass: p, from: from, to: to, near: near, stat: stat, name: entry.Name, key: sumKey(entry.Link, path)}
	hasArrived, err := p.inventory.has(from, entry.Name, stat)
	if hasArrived {
		p.copied.Add(stat.Size)
	} else if err == nil {
		isTracked, err = c.send()
	}
	if err != nil {
		return false, err
	}
	return isTracked, to.SetAttributes(entry.Attributes)
}

func sumKey(link LinkID, path pathID) uint64 { return cmp.Or(uint64(link), uint64(path)) }

// mayLeaveBehind is false for a file that has holes or other names, or whose blocks may be shared.
func (p *pass) mayLeaveBehind(stat *unix.Stat_t) bool {
	isPlain := stat.Size <= smallFile && stat.Blocks*tree.BlockSize >= stat.Size && stat.Nlink == 1
	return p.behind != nil && isPlain && (p.noReflinks || stat.Size == 0)
}

func (p *pass) leaveBehind(from int, stat *unix.Stat_t, entry Entry) error {
	contents := p.behind.room(stat.Size)
	if err := readChunk(from, contents, 0); err != nil {
		return err
	}
	p.copied.Add(stat.Size)
	return p.behind.add(wholeFile{Entry: entry, contents: contents})
}

func (p *pass) settle(path pathID, stat *unix.Stat_t) {
	if p.isOn && timeOf(stat.Ctim).After(p.walkedAt) {
		p.sentSinceWalk[p.fingerprint(0, stat)] = true
	}
	if p.maySettle(stat) {
		p.next = append(p.next, p.fingerprint(path, stat))
	}
}

func (p *pass) count(bytes int64, isSettled bool) {
	p.result.Read.Files++
	p.result.Read.Bytes += bytes

	if !isSettled {
		p.result.Unsettled.Files++
		p.result.Unsettled.Bytes += bytes
	}
}

// lookAgain notices a change that came while an entry was being read.
func (p *pass) lookAgain(fd int, name string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	p.noteChange(name, &stat)
	return nil
}
