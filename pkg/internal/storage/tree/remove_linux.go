package tree

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Remove removes a tree or a file. It is no error if there is none.
// It goes on past what it cannot remove, and then returns the error of the first such entry.
func Remove(path string, pace Pace) error {
	parent, err := OpenDir(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer parent.Close()

	r := remover{pace: pace, names: []string{filepath.Dir(path)}}
	return r.removeAll(parent, filepath.Base(path))
}

// Remove removes an entry, with all that it holds.
func (d *Dir) Remove(name string, pace Pace) error {
	r := remover{pace: pace}
	return r.removeAll(d, name)
}

type remover struct {
	pace Pace
	// names lead to the entry at hand.
	names []string
	// first is the first entry that could not be removed.
	first error
	// top is the directory that is being removed. Hoisted is set once a deep subtree has been moved into it.
	top     *Dir
	hoisted bool
}

// hoistDepth is where a removal stops descending, so that no tree is too deep for it.
const hoistDepth = 10_000

func (r *remover) removeAll(parent *Dir, name string) error {
	for {
		r.first, r.top, r.hoisted = nil, nil, false
		if err := r.remove(parent, name); err != nil {
			return err
		}
		if !r.hoisted {
			return r.first
		}
	}
}

// hoist reports whether it has moved a directory up into the top, where the next round finds it.
func (r *remover) hoist(parent *Dir, name string) bool {
	if parent.depth < hoistDepth || r.top == nil || r.top.depth >= maxOpenDepth {
		return false
	}
	move := func() error { return unix.Renameat(parent.FD(), name, r.top.FD(), rand.Text()) }
	if DespiteLocks(parent.FD(), name, move) != nil {
		return false
	}
	r.hoisted = true
	return true
}

// remove returns only the errors that end the whole walk.
func (r *remover) remove(parent *Dir, name string) error {
	if err := r.pace(); err != nil {
		return err
	}
	r.names = append(r.names, name)
	defer func() { r.names = r.names[:len(r.names)-1] }()

	err := DespiteLocks(parent.FD(), name, func() error { return unix.Unlinkat(parent.FD(), name, 0) })
	// A directory that may not be removed, or that lies in one that may not be changed, can often still be emptied.
	if !errors.Is(err, unix.EISDIR) && !errors.Is(err, fs.ErrPermission) {
		r.note(err)
		return nil
	}

	if r.hoist(parent, name) {
		return nil
	}

	var fatal error
	enterErr := parent.Within(name, func(child *Dir) error {
		r.top = cmp.Or(r.top, child)
		child.unlock()
		return child.Each(func(name string) error {
			fatal = r.remove(child, name)
			return fatal
		})
	})
	switch {
	case fatal != nil || errors.Is(enterErr, errMoved):
		return enterErr
	case enterErr == nil:
		r.note(unix.Unlinkat(parent.FD(), name, unix.AT_REMOVEDIR))
	case errors.Is(enterErr, unix.ENOTDIR) || errors.Is(enterErr, unix.ELOOP):
		r.note(err)
	default:
		r.note(enterErr)
	}
	return nil
}

func (r *remover) note(err error) {
	if err == nil || errors.Is(err, unix.ENOENT) || r.first != nil {
		return
	}

	// A pod decides how deep its tree is, and the message must fit in an object.
	const longest = 1024
	path := volume.Shorten(filepath.Join(r.names...), longest)
	r.first = &os.PathError{Op: "remove", Path: path, Err: err}
}
