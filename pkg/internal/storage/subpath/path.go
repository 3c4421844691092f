// Package subpath expands and checks paths that must stay inside a directory.
// It is plain string code: both rule sets work on every OS.
package subpath

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unicode/utf8"
)

// Rules is a set of path rules.
type Rules int

// The rule sets.
const (
	POSIX Rules = iota
	Windows
)

// Native returns the rules of the OS that this program runs on.
func Native() Rules {
	if runtime.GOOS == "windows" {
		return Windows
	}
	return POSIX
}

// Causes of refusal.
var (
	ErrAbsolute   = errors.New("absolute")
	ErrParentStep = errors.New("parent step")
	ErrDrive      = errors.New("drive")
	ErrCharacter  = errors.New("character")
	ErrDeviceName = errors.New("device name")
	ErrTrailing   = errors.New("trailing dot or space")
	ErrShortName  = errors.New("short-name alias")
	ErrTooLong    = errors.New("too long")
)

const (
	// MaxLength bounds a path, in bytes.
	MaxLength = 4096
	// Linux counts a name's bytes and Windows its UTF-16 units, of which there are never more.
	maxNameLength = 255
)

// Path is a checked relative path. With no names it is the root itself.
type Path struct {
	Names []string
	Rules Rules
}

func (p Path) String() string { return strings.Join(p.Names, "/") }

// Parse splits a path into the directories that lead to it from the root.
func Parse(path string, rules Rules) (Path, error) {
	if len(path) > MaxLength {
		return Path{}, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLong, len(path), MaxLength)
	}
	if rules == Windows {
		if drive.MatchString(path) {
			return Path{}, fmt.Errorf("%w: %q names a drive; use a relative path", ErrDrive, path[:2])
		}
		path = strings.ReplaceAll(path, `\`, "/")
	}
	if strings.HasPrefix(path, "/") {
		return Path{}, fmt.Errorf("%w: it starts with a separator; use a relative path", ErrAbsolute)
	}
	parsed := Path{Rules: rules}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." {
			continue
		}
		if err := checkName(name, rules); err != nil {
			return Path{}, err
		}
		parsed.Names = append(parsed.Names, name)
	}
	return parsed, nil
}

func checkName(name string, rules Rules) error {
	switch {
	case name == "..":
		return fmt.Errorf(`%w: remove the ".."`, ErrParentStep)
	case strings.ContainsRune(name, 0) || !utf8.ValidString(name):
		return fmt.Errorf("%w: %.64q holds a NUL or is not UTF-8", ErrCharacter, name)
	case len(name) > maxNameLength:
		return fmt.Errorf("%w: the name %.32q... has %d bytes, and the limit is %d", ErrTooLong, name, len(name), maxNameLength)
	case rules == Windows:
		return checkWindowsName(name)
	}
	return nil
}

// Spelling returns the one of a directory's entries that the name stands for under Windows rules,
// or the name itself if there is none.
func Spelling(name string, entries []string) (string, error) {
	found := ""
	for _, entry := range entries {
		if !strings.EqualFold(entry, name) {
			continue
		}
		if found != "" {
			return "", fmt.Errorf("%q and %q both exist and differ only in case: rename one", found, entry)
		}
		found = entry
	}
	if found == "" {
		return name, nil
	}
	return found, nil
}
