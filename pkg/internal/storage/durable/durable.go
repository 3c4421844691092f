// Package durable keeps small versioned JSON documents so that a crash leaves either the old one or the new.
package durable

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// version is the format that is written. Earlier ones only lack fields, so they are read in the same way.
// A release that reads format 2 must not open this one: it would ignore which copy of a volume is the later.
const version = 3

// TempSuffix ends the name of a document that is being written.
const TempSuffix = ".tmp"

// Load reads a document.
func Load[T any](path string) (T, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return *new(T), err
	}
	document, err := Decode[T](data)
	if err != nil {
		return document, fmt.Errorf("read %s: %w", path, err)
	}
	return document, nil
}

// Decode parses a document, and refuses one of a later format.
func Decode[T any](data []byte) (document T, err error) {
	var header struct {
		Version int `json:"version"`
	}
	err = json.Unmarshal(data, &header)
	switch {
	case err != nil:
		return document, err
	case header.Version > version:
		return document, fmt.Errorf("written by a newer release (format %d; this one reads %d): upgrade localpath", header.Version, version)
	case header.Version < 1:
		return document, errors.New("it has no format version")
	}
	err = json.Unmarshal(data, &document)
	return document, err
}

// Save replaces a document by temp file, fsync and rename. It never makes the directory,
// so nothing is written where a disk has gone. It never replaces a document that is damaged or of a later format.
func Save[T any](path string, document T) error { return SaveAfter(path, document, nothing) }

func nothing() error { return nil }

// SaveAfter is Save for a document that must not count until something else is durable. That sync comes after the
// temp file's, whose journal commit has then done its work too.
func SaveAfter[T any](path string, document T, syncOther func() error) error {
	if _, err := Load[struct{}](path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	own, err := json.Marshal(document)
	if err != nil {
		return err
	}
	fields := map[string]json.RawMessage{"version": fmt.Append(nil, version)}
	if err := json.Unmarshal(own, &fields); err != nil {
		return err
	}

	data, err := json.MarshalIndent(fields, "", " ")
	if err != nil {
		return err
	}
	return writeAfter(path, append(data, '\n'), syncOther)
}

// WriteFile replaces a file atomically and durably.
func WriteFile(path string, data []byte) error { return writeAfter(path, data, nothing) }

func writeAfter(path string, data []byte, syncOther func() error) error {
	temp := path + TempSuffix
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close(), syncOther())
	if err == nil {
		err = whenUnshared(func() error { return os.Rename(temp, path) })
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// Remove removes a file or an empty directory. It is no error if there is none.
func Remove(path string) error {
	if err := whenUnshared(func() error { return os.Remove(path) }); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Move renames durably, and never replaces what is at the new path.
func Move(from, to string) error {
	if err := whenUnshared(func() error { return renameNoReplace(from, to) }); err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return errors.Join(SyncDir(filepath.Dir(to)), SyncDir(filepath.Dir(from)))
}

// Exists reports whether there is anything at a path, and follows no last link. An error is neither a yes nor a no.
func Exists(path string) (bool, error) {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
