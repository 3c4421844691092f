package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Filesystems differ in what they can keep. So before a tree goes to another kind of filesystem, its most demanding
// entries are made there, empty, as a trial.

// Specimen is an entry that not every filesystem can keep. Its Name is its path, for messages.
type Specimen struct {
	Entry

	Size  int64
	Links uint64
}

// Below these, nothing troubles a filesystem that a pool may lie on.
const (
	usualSymlink = 1000
	usualSize    = 1 << 40
	usualLinks   = 32_000
)

// Specimens collects, for each way of being demanding, the entry that is most so. Its zero value is ready for use.
type Specimens struct {
	byDemand map[string]scored
}

type scored struct {
	Specimen

	score int64
}

// Consider takes one entry of the tree.
func (s *Specimens) Consider(found *Found) {
	var xattrBytes int64
	for _, xattr := range found.Extended {
		xattrBytes += int64(len(xattr.Name) + len(xattr.Value))
	}
	for _, xattr := range found.Extended {
		if family, _, _ := strings.Cut(xattr.Name, "."); xattr.Name != SELinuxLabel {
			s.keep("xattrs of "+family, xattrBytes, found)
		}
	}
	if flags := found.Flags & tree.Behaviours; flags != 0 {
		s.keep(fmt.Sprint("flags ", flags), 1, found)
	}
	if !IsUsualTime(found.Modified) {
		s.keep("early", -found.Modified.Sec, found)
		s.keep("late", found.Modified.Sec, found)
	}
	s.keep("symlink", int64(len(found.Target))-usualSymlink, found)
	if kindOf(found.Mode) != unix.S_IFDIR {
		s.keep("size", found.Stat.Size-usualSize, found)
		s.keep("links", int64(found.Stat.Nlink)-usualLinks, found)
	}
}

func (s *Specimens) keep(demand string, score int64, found *Found) {
	if score <= s.byDemand[demand].score {
		return
	}
	specimen := Specimen{Entry: found.Entry, Size: found.Stat.Size}
	if demand == "links" {
		specimen.Links = uint64(found.Stat.Nlink) //nolint:unconvert // Its type depends on the processor.
	}
	const longestPath = 300
	specimen.Name = volume.Shorten(found.Path(), longestPath)
	if s.byDemand == nil {
		s.byDemand = map[string]scored{}
	}
	s.byDemand[demand] = scored{Specimen: specimen, score: score}
}

// List returns them in a fixed order.
func (s *Specimens) List() (list []Specimen) {
	for _, demand := range slices.Sorted(maps.Keys(s.byDemand)) {
		list = append(list, s.byDemand[demand].Specimen)
	}
	return list
}

// SpecimensFor returns the specimens of a tree that is to go to a kind of filesystem.
// Between two of one well-known kind it spares the walk: what their options rule out fails in the first pass.
func SpecimensFor(dir string, destination disk.Type, pace tree.Pace) ([]Specimen, error) {
	source, err := disk.TypeOf(dir)
	if err != nil || (source.IsWellKnown() && source == destination) {
		return nil, err
	}
	var specimens Specimens
	err = Inspect(dir, pace, func(found *Found) error {
		specimens.Consider(found)
		return nil
	})
	return specimens.List(), err
}

// Try makes the specimens in a directory, and removes them. It returns volume.ErrUnsupported for the first that fails.
func Try(dir string, specimens []Specimen) (err error) {
	if len(specimens) == 0 {
		return nil
	}
	trial, err := os.MkdirTemp(dir, ".localpath-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, tree.Remove(trial, unpaced)) }()

	for n, specimen := range specimens {
		if err := specimen.make(filepath.Join(trial, strconv.Itoa(n))); err != nil {
			// The cause is not wrapped: ext4 answers ENOSPC to an attribute that is too large, however much room it has.
			return volume.Errorf(volume.ErrUnsupported, "the destination's filesystem cannot keep %q (%v): "+
				"choose a pool with a filesystem like the source's, or change that file", specimen.Name, err)
		}
	}
	return nil
}

func (s Specimen) make(path string) (err error) {
	switch kindOf(s.Mode) {
	case unix.S_IFDIR:
		err = unix.Mkdir(path, 0o700)
	case unix.S_IFREG:
		err = cmp.Or(unix.Mknod(path, unix.S_IFREG|0o600, 0), unix.Truncate(path, s.Size))
	default:
		err = s.MakeSpecial(unix.AT_FDCWD, path)
	}
	for n := uint64(1); n < s.Links && err == nil; n++ {
		err = unix.Link(path, fmt.Sprint(path, "-", n))
	}
	if err != nil {
		return err
	}
	return s.ApplyAt(unix.AT_FDCWD, path)
}
