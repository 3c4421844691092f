package durable

import (
	"io/fs"
	"os"
)

// SyncDir has nothing to do: NTFS logs changes to directories in order, and offers no call to flush one.
func SyncDir(string) error { return nil }

func renameNoReplace(from, to string) error {
	if _, err := os.Lstat(to); err == nil {
		return fs.ErrExist
	}
	return os.Rename(from, to)
}
