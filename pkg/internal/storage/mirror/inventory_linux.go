package mirror

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

// Inventory has a digest of the name and the contents of each small file in a directory. It is sorted.
// A mirror that resumes asks for one in each directory, where asking about each file would cost a round trip.
type Inventory []Digest

func compareDigests(a, b Digest) int { return bytes.Compare(a[:], b[:]) }

// isListed is false of a file that has other names, since those are made anew.
func isListed(stat *unix.Stat_t) bool {
	isDense := stat.Blocks*tree.BlockSize >= stat.Size
	return kindOf(stat.Mode) == unix.S_IFREG && stat.Nlink == 1 && isDense && stat.Size > 0 && stat.Size < largeFile
}

func digestOf(fd int, name string, size int64) (Digest, error) {
	buffer := takeBuffer()
	defer buffers.Put(buffer)

	sum := sha256.New()
	sum.Write([]byte(name + "/"))
	for offset := int64(0); offset < size; offset += chunkSize {
		chunk := buffer[:min(chunkSize, size-offset)]
		if err := readChunk(fd, chunk, offset); err != nil {
			return Digest{}, err
		}
		sum.Write(chunk)
	}
	return Digest(sum.Sum(nil)), nil
}

// has reports whether the destination's file of this name has the open file's contents.
func (inventory Inventory) has(fd int, name string, stat *unix.Stat_t) (bool, error) {
	if len(inventory) == 0 || !isListed(stat) {
		return false, nil
	}
	digest, err := digestOf(fd, name, stat.Size)
	_, found := slices.BinarySearchFunc(inventory, digest, compareDigests)
	return found, err
}

// Inventory implements Destination.
func (l *Local) Inventory() (inventory Inventory, err error) {
	dir := l.current()
	if err := dir.Rewind(); err != nil {
		return nil, err
	}
	err = dir.Each(func(name string) error {
		var stat unix.Stat_t
		if err := unix.Fstatat(dir.FD(), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil || !isListed(&stat) {
			return err
		}
		fd, err := unix.Openat(dir.FD(), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil // A file that is not listed is sent again.
		}
		defer unix.Close(fd)

		digest, err := digestOf(fd, name, stat.Size)
		inventory = append(inventory, digest)
		return err
	})
	slices.SortFunc(inventory, compareDigests)
	return inventory, err
}
