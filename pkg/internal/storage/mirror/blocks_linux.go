package mirror

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
)

// Of a large file only the changed blocks are sent. They are found by reading the source, and comparing each block's sum
// with that of what was last sent. The destination is read only by a mirror that resumes.

const (
	blockSize = changes.BlockSize
	// A chunk is read at once, and is small enough to stay in the processor's cache while it is summed.
	chunkSize      = 256 << 10
	blocksPerChunk = chunkSize / blockSize
	sumSize        = 8
	maxReaders     = 4
)

type chunkBuffer [chunkSize]byte

var buffers = sync.Pool{New: func() any { return new(chunkBuffer) }}

func takeBuffer() *chunkBuffer {
	return buffers.Get().(*chunkBuffer) //nolint:forcetypeassert // The pool holds nothing else.
}

// sumStore has a file of sums for each large file, so that memory does not grow with the bytes.
// A sum of 0 stands for a hole.
type sumStore struct {
	dir string
	// valid has the keys whose sums describe the destination's file.
	valid map[uint64]bool
	// seen has the keys of the large files that the running pass has met.
	seen map[uint64]bool
}

func newSumStore(dir string) sumStore {
	return sumStore{dir: dir, valid: map[uint64]bool{}, seen: map[uint64]bool{}}
}

// sweep comes after a pass, and removes the sums of files that are gone.
func (s sumStore) sweep() error {
	files, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		if key, _ := strconv.ParseUint(file.Name(), 16, 64); !s.seen[key] {
			s.forget(key)
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, file.Name())))
		}
	}
	return err
}

func (s sumStore) forget(key uint64) { delete(s.valid, key) }

// open returns the sums of a file of this size. If none were valid, they are those of a file that is all holes.
func (s sumStore) open(key uint64, size int64) (*os.File, error) {
	if err := os.Mkdir(s.dir, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	flags := os.O_RDWR | os.O_CREATE
	if !s.valid[key] {
		flags |= os.O_TRUNC
	}
	file, err := os.OpenFile(filepath.Join(s.dir, strconv.FormatUint(key, 16)), flags, 0o600)
	if err != nil {
		return nil, err
	}

	if err := file.Truncate(sumOffset(size)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s.valid[key], s.seen[key] = true, true
	return file, nil
}

// sumOffset returns the length of the sums of a file's first bytes.
func sumOffset(bytes int64) int64 { return (bytes + blockSize - 1) / blockSize * sumSize }

// comparison is one reading of a large file.
type comparison struct {
	contents

	// sumFile is nil for a file that was copied by sharing its blocks.
	sumFile *os.File
	// differs, if set, is told of each run of blocks that had to be sent.
	differs func(offset int64)
	// isBlank is set if the destination's file is all holes.
	isBlank bool
	// isUnknown is set if it holds what an earlier mirror has left.
	isUnknown bool
	// zeroSum is what a block of zeros hashes to.
	zeroSum uint64
}

var zeroBlock [blockSize]byte

func (c contents) sendChanges() (err error) {
	compare := comparison{contents: c, isBlank: true, zeroSum: c.sum(zeroBlock[:])}
	if c.sums.valid[c.key] || c.resumes {
		compare.isBlank, err = c.to.IsNew()
		if err != nil {
			return err
		}
	}
	if compare.isBlank {
		c.sums.forget(c.key)
	}
	compare.isUnknown = !compare.isBlank && !c.sums.valid[c.key]

	if compare.isBlank && !c.isKnownNew() {
		if err := c.to.Truncate(0); err != nil {
			return err
		}
	}
	if err := c.to.Truncate(c.stat.Size); err != nil {
		return err
	}

	compare.sumFile, err = c.sums.open(c.key, c.stat.Size)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, compare.sumFile.Close()) }()
	return compare.run(func(visit func(extent) error) error { return compare.eachPieceFrom(0, visit) })
}

// pieces calls compare for each part of a file that is to be read.
type pieces func(compare func(extent) error) error

func (c comparison) run(eachPiece pieces) error {
	// While the writers wait, the cores that they have left idle shorten their wait.
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(1)
	if c.Writers == Paused {
		group.SetLimit(min(runtime.GOMAXPROCS(0), maxReaders))
	}

	err := eachPiece(func(piece extent) error {
		group.Go(func() error { return c.comparePiece(piece) })
		return ctx.Err()
	})
	if readErr := group.Wait(); readErr != nil {
		return readErr
	}
	return err
}

// eachPieceFrom calls compare for runs of the chunks that hold any data, and makes holes of the rest.
func (c comparison) eachPieceFrom(done int64, compare func(extent) error) error {
	for data, err := range c.extentsFrom(done) {
		if err != nil {
			return err
		}
		start := max(data.start/chunkSize*chunkSize, done)
		end := min((data.end+chunkSize-1)/chunkSize*chunkSize, c.stat.Size)
		if err := c.makeHole(done, start); err != nil {
			return err
		}

		for ; start < end; start += pieceSize {
			if err := compare(extent{start: start, end: min(start+pieceSize, end)}); err != nil {
				return err
			}
		}
		done = end
	}
	return c.makeHole(done, c.stat.Size)
}

func (c comparison) makeHole(start, end int64) error {
	if c.isBlank || start >= end {
		return nil
	}
	if err := c.to.Punch(start, end-start); err != nil || c.sumFile == nil {
		return err
	}
	return punch(int(c.sumFile.Fd()), sumOffset(start), sumOffset(end)-sumOffset(start))
}

func (c comparison) comparePiece(piece extent) error {
	if err := c.Pace(); err != nil {
		return err
	}
	sums, err := c.sentSums(piece)
	if err != nil {
		return err
	}
	digests, err := c.digestsOf(piece)
	if err != nil {
		return err
	}

	buffer := takeBuffer()
	defer buffers.Put(buffer)
	for offset := piece.start; offset < piece.end; offset += chunkSize {
		chunk := buffer[:min(chunkSize, piece.end-offset)]
		if err := readChunk(c.from, chunk, offset); err != nil {
			return err
		}
		chunkSums := sums[sumOffset(offset-piece.start):]
		if c.isUnknown {
			err = c.adoptChunk(chunk, offset, chunkSums, digests[(offset-piece.start)/chunkSize])
		} else {
			err = c.compareChunk(chunk, offset, chunkSums)
		}
		if err != nil {
			return err
		}
	}

	c.copied.Add(piece.end - piece.start)
	c.startWriteBack(piece.start, piece.end-piece.start)
	if c.sumFile == nil {
		return nil
	}
	_, err = c.sumFile.WriteAt(sums, sumOffset(piece.start))
	return err
}

// sentSums returns the sums of what the destination has in a piece.
func (c comparison) sentSums(piece extent) ([]byte, error) {
	sums := make([]byte, sumOffset(piece.end-piece.start))
	if c.sumFile != nil {
		_, err := c.sumFile.ReadAt(sums, sumOffset(piece.start))
		return sums, err
	}
	if c.differs == nil {
		// The piece is marked, so it is written whatever the destination has. No block has this sum, but by chance.
		return bytes.Repeat([]byte{1}, len(sums)), nil
	}

	buffer := takeBuffer()
	defer buffers.Put(buffer)
	for offset := piece.start; offset < piece.end; offset += chunkSize {
		chunk := buffer[:min(chunkSize, piece.end-offset)]
		if err := readChunk(c.near.fd, chunk, offset); err != nil {
			return nil, err
		}
		c.compareBlocks(chunk, sums[sumOffset(offset-piece.start):])
	}
	return sums, nil
}

func (c comparison) digestsOf(piece extent) ([]Digest, error) {
	if !c.isUnknown {
		return nil, nil
	}
	length := piece.end - piece.start
	digests, err := c.to.Digests(piece.start, length)
	if err == nil && int64(len(digests))*chunkSize < length {
		return nil, fmt.Errorf("the destination gave %d digests for %d bytes", len(digests), length)
	}
	return digests, err
}

// adoptChunk keeps a chunk that an earlier mirror has left, if it is right. Its sums are still those of a hole.
func (c comparison) adoptChunk(chunk []byte, offset int64, sums []byte, theirs Digest) error {
	if sha256.Sum256(chunk) == theirs {
		c.compareBlocks(chunk, sums)
		return nil
	}
	if err := c.to.Punch(offset, int64(len(chunk))); err != nil {
		return err
	}
	return c.compareChunk(chunk, offset, sums)
}

// readChunk gives zeros for what a file that has shrunk no longer has.
func readChunk(fd int, chunk []byte, offset int64) error {
	for len(chunk) > 0 {
		n, err := unix.Pread(fd, chunk, offset)
		if err != nil {
			return err
		}
		if n == 0 {
			clear(chunk)
			return nil
		}
		chunk, offset = chunk[n:], offset+int64(n)
	}
	return nil
}

// blockAction is what a block needs at the destination.
type blockAction int

const (
	leaveBlock blockAction = iota
	writeBlock
	punchBlock
)

// compareBlocks brings a chunk's sums up to date.
func (c comparison) compareBlocks(chunk, sums []byte) []blockAction {
	actions := make([]blockAction, 0, blocksPerChunk)
	for start := 0; start < len(chunk); start += blockSize {
		block := chunk[start:min(start+blockSize, len(chunk))]
		actions = append(actions, c.compareBlock(block, sums[start/blockSize*sumSize:]))
	}
	return actions
}

// compareChunk acts on each run of blocks that need the same.
func (c comparison) compareChunk(chunk []byte, offset int64, sums []byte) error {
	actions := c.compareBlocks(chunk, sums)
	for first, next := 0, 1; first < len(actions); next++ {
		if next < len(actions) && actions[next] == actions[first] {
			continue
		}
		run := chunk[first*blockSize : min(next*blockSize, len(chunk))]
		if err := c.act(actions[first], run, offset+int64(first*blockSize)); err != nil {
			return err
		}
		first = next
	}
	return nil
}

// sum is keyed by the mirror's seed, so that nobody who can store a row can aim at a collision.
func (m *Mirror) sum(block []byte) uint64 {
	if len(block) < blockSize {
		// A file's last block keeps its sum when the file grows by a hole.
		block = slices.Concat(block, zeroBlock[len(block):])
	}
	// This takes the block in one go, where Bytes takes it in small pieces.
	return maphash.Comparable(m.seed, [blockSize]byte(block))
}

func (c comparison) compareBlock(block, stored []byte) blockAction {
	sum, action := c.sum(block), writeBlock
	if sum == c.zeroSum {
		sum, action = 0, punchBlock
	}
	if sum == binary.LittleEndian.Uint64(stored) {
		return leaveBlock
	}
	binary.LittleEndian.PutUint64(stored, sum)
	return action
}

func (c comparison) act(action blockAction, run []byte, offset int64) (err error) {
	if action != leaveBlock && c.differs != nil {
		c.differs(offset)
	}
	switch action {
	case writeBlock:
		_, err = c.to.WriteAt(run, offset)
	case punchBlock:
		err = c.to.Punch(offset, int64(len(run)))
	case leaveBlock:
	}
	return err
}
