package extras

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	// longestPath leaves room, below the kernel's 4,096 bytes, for the directory that restic restores into.
	longestPath = 4000
	// mostUnstored bounds the work of one backup. Restic reads a hole as zeros, and a file once for each of its names.
	mostUnstored = volume.TiB
	// largestFile protects kubelet's disk, where the file of extras lies during an upload.
	largestFile = 256 * volume.MiB
)

// Contents describes a tree that can be backed up.
type Contents struct {
	// Files counts the names of its regular files, and Bytes adds up their lengths.
	Files, Bytes int64
	// Extras is the length of the file that was written, or 0 if none is needed.
	Extras int64
}

// Write inspects a tree that does not change, and writes its extras to a file.
// It returns volume.ErrUnsupported, and names the entry, if a backup of the tree would not restore.
func Write(dir, file string, pace tree.Pace) (Contents, error) {
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return Contents{}, err
	}
	defer out.Close()

	w := &writer{file: out, firstNames: map[uint64]string{}}
	compressed := gzip.NewWriter(w)
	w.lines = json.NewEncoder(compressed)
	if err := mirror.Inspect(dir, pace, w.take); err != nil {
		return Contents{}, err
	}
	for _, specimen := range w.specimens.List() {
		e := entryOf(specimen.Name, specimen.Entry)
		e.Specimen, e.Size, e.Links = true, specimen.Size, specimen.Links
		if err := w.add(e); err != nil {
			return Contents{}, err
		}
	}
	if !w.isNeeded {
		return Contents{Files: w.Files, Bytes: w.Bytes}, os.Remove(file)
	}
	err = errors.Join(compressed.Close(), out.Close())
	return w.Contents, err
}

type writer struct {
	Contents

	file      *os.File
	lines     *json.Encoder
	isNeeded  bool
	specimens mirror.Specimens
	// firstNames has, by inode, the entries with several names that have been written.
	firstNames map[uint64]string
	// unstored adds up what restic would read though it takes no room.
	unstored int64
}

func (w *writer) Write(compressed []byte) (int, error) {
	w.Extras += int64(len(compressed))
	if w.Extras > largestFile {
		return 0, volume.Errorf(volume.ErrUnsupported, "the list of the volume's flags, holes and special files takes more than %s: "+
			"back it up from a class with sizeLimit: required", volume.FormatSize(largestFile))
	}
	return w.file.Write(compressed)
}

func (w *writer) add(e entry) error {
	w.isNeeded = true
	return w.lines.Encode(e)
}

func (w *writer) take(found *mirror.Found) error {
	if found.PathLength > longestPath {
		return volume.Errorf(volume.ErrUnsupported, "the path %q is %d bytes long, and a backup can restore none over %d: shorten or remove it",
			shown(found.Path()), found.PathLength, longestPath)
	}
	if err := w.count(found); err != nil {
		return err
	}
	w.specimens.Consider(found)
	if !isExtra(found) {
		return nil
	}

	path := found.Path()
	if first, isWritten := w.firstNames[found.Stat.Ino]; isWritten {
		return w.add(entry{Path: []byte(path), SameAs: []byte(first)})
	}
	e := entryOf(path, found.Entry)
	if found.HasHoles {
		e.Size, e.Holes = found.Stat.Size, max(found.Stat.Size-found.Stat.Blocks*tree.BlockSize, 1)
	}
	if hasOtherNames(found) {
		e.Links = uint64(found.Stat.Nlink) //nolint:unconvert // Its type depends on the processor.
		w.firstNames[found.Stat.Ino] = path
	}
	return w.add(e)
}

func (w *writer) count(found *mirror.Found) error {
	stat := found.Stat
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil
	}
	w.Files++
	w.Bytes += stat.Size

	stored := stat.Size
	if found.HasHoles {
		stored = min(stored, stat.Blocks*tree.BlockSize)
	}
	w.unstored += min(stat.Size-stored/int64(max(stat.Nlink, 1)), mostUnstored+1)
	if w.unstored <= mostUnstored {
		return nil
	}
	return volume.Errorf(volume.ErrUnsupported, "with %q, which is %s long and has %d names, the volume's holes and hard links "+
		"come to more than %s, all of which a backup would have to read: remove or shorten such files",
		shown(found.Path()), volume.FormatSize(stat.Size), stat.Nlink, volume.FormatSize(mostUnstored))
}

func hasOtherNames(found *mirror.Found) bool {
	return found.Stat.Nlink > 1 && found.Mode&unix.S_IFMT != unix.S_IFDIR
}

// isExtra reports whether restic would bring an entry back otherwise than it is, or not at all.
func isExtra(found *mirror.Found) bool {
	kind := found.Mode & unix.S_IFMT
	hasOddName := func(attribute mirror.Xattr) bool { return !utf8.ValidString(attribute.Name) }
	switch {
	case kind == unix.S_IFSOCK, isSpecial(found.Mode) && hasOtherNames(found), found.HasHoles:
		return true
	case found.Flags&tree.Behaviours != 0, kind == unix.S_IFDIR && found.Flags != 0:
		return true
	}
	return !mirror.IsUsualTime(found.Modified) || slices.ContainsFunc(found.Extended, hasOddName)
}
