package mount

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func (m *Mounter) aliasesDir() string { return filepath.Join(filepath.Dir(m.scratch), "aliases") }

// WithAlias shows a directory as the only entry of a new parent, for the length of work.
// A program that is given the parent then treats the directory's own owner, mode and times like any other's.
func (m *Mounter) WithAlias(dir, name string, work func(parent string) error) error {
	if err := os.MkdirAll(m.aliasesDir(), 0o700); err != nil {
		return err
	}
	parent, err := os.MkdirTemp(m.aliasesDir(), "")
	if err != nil {
		return err
	}

	alias := filepath.Join(parent, name)
	err = os.Mkdir(alias, 0o700)
	if err == nil {
		err = m.bind(dir, alias, nil)
	}
	if err == nil {
		err = work(parent)
	}
	return errors.Join(err, removeAlias(parent))
}

// removeAlias never removes a directory's contents.
func removeAlias(parent string) error {
	entries, err := os.ReadDir(parent)
	for _, entry := range entries {
		alias := filepath.Join(parent, entry.Name())
		// If it is still mounted, the removal fails and says so.
		_ = unix.Unmount(alias, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		err = errors.Join(err, os.Remove(alias))
	}
	return errors.Join(err, os.Remove(parent))
}

// removeAliases removes those of a killed predecessor.
func (m *Mounter) removeAliases() error {
	leftovers, err := os.ReadDir(m.aliasesDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range leftovers {
		err = errors.Join(err, removeAlias(filepath.Join(m.aliasesDir(), entry.Name())))
	}
	return err
}
