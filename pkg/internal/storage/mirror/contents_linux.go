package mirror

import (
	"errors"
	"iter"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
)

const (
	// A smaller file is sent whole each time that it changes.
	largeFile = changes.LargeFile
	// A piece is the most that one call copies or shares. The kernel holds the source's writers up while it shares
	// blocks, for as long as their extents take, and cannot be interrupted.
	pieceSize = 8 << 20
)

// contents sends one regular file's.
type contents struct {
	*pass

	from int
	to   File
	// near is the same as to if that file is on this machine, where the kernel can fill it by itself. Otherwise it is nil.
	near *localFile
	stat *unix.Stat_t
	name string
	// key names the destination's file among the sums.
	key uint64
}

// send reports whether the file's writes are tracked from here on.
func (c contents) send() (isTracked bool, err error) {
	known, err := c.usableBaseline()
	if err != nil {
		return false, err
	}

	var isShared bool
	if known != nil {
		isShared, err = known.isShared, c.sendMarked(known)
	} else {
		isShared, err = c.sendAll()
	}
	return err == nil && c.setBaseline(isShared), err
}

func (c contents) sendAll() (isShared bool, err error) {
	isShared, err = c.share()
	switch {
	case err != nil:
		return false, err
	case isShared:
		c.sums.forget(c.key)
		return true, nil
	case c.stat.Size >= largeFile && (c.Writers != None || c.resumes):
		return false, c.sendChanges()
	case c.ComparesSmallFiles && c.hasPassed && c.stat.Size > blockSize:
		return false, c.sendChanges()
	}

	c.sums.forget(c.key)
	return false, c.sendWhole()
}

// isKnownNew reports whether the destination's file has just been made, where that can be told without waiting.
func (c contents) isKnownNew() bool { return c.near != nil && c.near.made }

// share reports whether the destination's file now has the source's own blocks.
func (c contents) share() (bool, error) {
	if c.near == nil || c.noReflinks || c.stat.Size == 0 {
		return false, nil
	}
	if c.isKnownNew() && c.stat.Size >= largeFile {
		disk.MatchCopyOnWrite(c.near.fd, c.from)
	}

	done, err := c.sharePieces()
	// OpenZFS 2.3.0 to 2.3.3 answers EAGAIN for as long as a file is being written, and may have shared a part by then.
	isBusy := errors.Is(err, unix.EAGAIN)
	c.noReflinks = isBusy || errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.EXDEV) || errors.Is(err, unix.ENOTTY)
	// EINVAL is about this one file: it has shrunk meanwhile, or lies on btrfs without copy-on-write.
	if !c.noReflinks && !errors.Is(err, unix.EINVAL) {
		c.result.Shared += c.stat.Blocks * tree.BlockSize
		c.copied.Add(c.stat.Blocks * tree.BlockSize)
		return err == nil, err
	}

	if done == 0 && !isBusy {
		return false, nil
	}
	c.sums.forget(c.key)
	return false, c.to.Truncate(0)
}

func (c contents) sharePieces() (done int64, err error) {
	// The kernel shares a file's last block only if the other file ends there too.
	if !c.isKnownNew() {
		if err := c.to.Truncate(c.stat.Size); err != nil {
			return 0, err
		}
	}

	for {
		piece := unix.FileCloneRange{Src_fd: int64(c.from), Src_offset: uint64(done), Dest_offset: uint64(done)}
		// No length means up to the end.
		if !c.WholeFiles && c.stat.Size-done > pieceSize {
			piece.Src_length = uint64(max(c.holeAt(done), pieceSize))
		}
		if err := c.cloneRange(c.near.fd, &piece); err != nil || piece.Src_length == 0 {
			return done, err
		}

		done += int64(piece.Src_length)
		if err := c.Pace(); err != nil {
			return done, err
		}
	}
}

// holeAt returns how many bytes from an offset on, in whole pieces and short of the last piece, hold no data.
func (c contents) holeAt(offset int64) int64 {
	end, err := unix.Seek(c.from, offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		end = c.stat.Size
	}
	return (min(end, c.stat.Size-1) - offset) / pieceSize * pieceSize
}

func (c contents) sendWhole() error {
	size := c.stat.Size
	isDense := size < largeFile && c.stat.Blocks*tree.BlockSize >= size

	if isDense {
		if err := c.sendRange(0, size); err != nil || c.isKnownNew() {
			return err
		}
		return c.to.Truncate(size)
	}

	if err := c.to.Truncate(size); err != nil {
		return err
	}
	if !c.isKnownNew() {
		if err := c.to.Punch(0, size); err != nil {
			return err
		}
	}

	for data, err := range c.extentsFrom(0) {
		if err != nil {
			return err
		}
		for start := data.start; start < data.end; start += pieceSize {
			if err := errors.Join(c.Pace(), c.sendRange(start, min(start+pieceSize, data.end))); err != nil {
				return err
			}
			c.startWriteBack(start, pieceSize)
		}
	}
	return nil
}

// startWriteBack leaves the sync at the end little to do.
func (c contents) startWriteBack(offset, length int64) {
	if c.near != nil && !c.hasPassed {
		_ = unix.SyncFileRange(c.near.fd, offset, length, unix.SYNC_FILE_RANGE_WRITE)
	}
}

type extent struct{ start, end int64 }

// extentsFrom yields the ranges of the source that are no holes.
func (c contents) extentsFrom(first int64) iter.Seq2[extent, error] {
	return func(yield func(extent, error) bool) {
		for offset := first; offset < c.stat.Size; {
			start, err := unix.Seek(c.from, offset, unix.SEEK_DATA)
			if err == nil {
				offset, err = unix.Seek(c.from, start, unix.SEEK_HOLE)
			}
			if errors.Is(err, unix.ENXIO) || (err == nil && start >= c.stat.Size) {
				return
			}
			if !yield(extent{start: start, end: min(offset, c.stat.Size)}, err) || err != nil {
				return
			}
		}
	}
}

// sendRange stops early if the source has shrunk.
func (c contents) sendRange(offset, end int64) error {
	for offset < end {
		n, err := c.sendSome(offset, int(end-offset))
		if err != nil || n == 0 {
			return err
		}
		offset += int64(n)
		c.copied.Add(int64(n))
	}
	return nil
}

func (c contents) sendSome(offset int64, length int) (int, error) {
	if c.near != nil && !c.noOffload {
		in, out := offset, offset
		n, err := unix.CopyFileRange(c.from, &in, c.near.fd, &out, length, 0)
		refusals := []error{unix.EXDEV, unix.ENOTSUP, unix.EINVAL, unix.ENOSYS, unix.EAGAIN}
		c.noOffload = slices.Contains(refusals, err)
		if !c.noOffload {
			return n, err
		}
	}

	buffer := takeBuffer()
	defer buffers.Put(buffer)
	n, err := unix.Pread(c.from, buffer[:min(length, len(buffer))], offset)
	if err != nil {
		return 0, err
	}
	return c.to.WriteAt(buffer[:n], offset)
}
