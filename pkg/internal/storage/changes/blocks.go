package changes

import (
	"iter"
	"maps"
	"math"
	"math/bits"
	"slices"
)

const (
	// BlockSize is how much of a file one bit stands for. That makes 16 MiB for a TiB that is written all over.
	BlockSize = 8 << 10
	// End is beyond the end of every file.
	End = math.MaxInt64

	wordBits   = 64
	chunkWords = 64
	chunkBits  = chunkWords * wordBits
	// A longer range is taken to reach to End, which needs no bitmap.
	maxRange = 64 << 30
)

// Range is the bytes of a file from From up to, and without, To.
type Range struct{ From, To int64 }

type chunk [chunkWords]uint64

// Blocks is a set of a file's blocks. The zero value is empty.
type Blocks struct {
	chunks map[int64]*chunk
	// If hasTail is set, the set has every block from the offset tail on.
	hasTail bool
	tail    int64
}

// Add puts in each block that a range touches, and returns how many new bitmaps that took.
func (b *Blocks) Add(r Range) (added int) {
	if r.To <= r.From {
		return 0
	}
	if r.To == End || r.To-r.From > maxRange {
		b.tail, b.hasTail = min(b.Tail(), r.From/BlockSize*BlockSize), true
		return 0
	}

	before := len(b.chunks)
	last := (r.To - 1) / BlockSize
	for first := r.From / BlockSize; first <= last; first = (first/wordBits + 1) * wordBits {
		count := min(last-first+1, wordBits-first%wordBits)
		mask := ^uint64(0) >> (wordBits - count) << (first % wordBits)
		b.chunkAt(first / chunkBits)[first%chunkBits/wordBits] |= mask
	}
	return len(b.chunks) - before
}

func (b *Blocks) chunkAt(index int64) *chunk {
	if b.chunks == nil {
		b.chunks = map[int64]*chunk{}
	}
	if b.chunks[index] == nil {
		b.chunks[index] = new(chunk)
	}
	return b.chunks[index]
}

// Merge puts in all of another set.
func (b *Blocks) Merge(other *Blocks) {
	b.Add(Range{From: other.Tail(), To: End})
	for index, theirs := range other.chunks {
		ours := b.chunkAt(index)
		for i, word := range theirs {
			ours[i] |= word
		}
	}
}

// Tail returns the offset from which on the set has every block, or End.
func (b *Blocks) Tail() int64 {
	if b.hasTail {
		return b.tail
	}
	return End
}

// Has reports whether the set has the block that an offset lies in. It may be called on nil.
func (b *Blocks) Has(offset int64) bool {
	if b == nil {
		return false
	}
	block := offset / BlockSize
	found := b.chunks[block/chunkBits]
	return offset >= b.Tail() || (found != nil && found[block%chunkBits/wordBits]>>(block%wordBits)&1 == 1)
}

// Below yields the set's runs of blocks in order, up to an offset that is not beyond the tail. No run is over the longest.
func (b *Blocks) Below(end, longest int64) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		var run Range
		for offset := range b.offsets() {
			if offset >= end {
				break
			}
			if offset != run.To || run.To-run.From >= longest {
				if run.To > run.From && !yield(run) {
					return
				}
				run.From = offset
			}
			run.To = min(offset+BlockSize, end)
		}
		if run.To > run.From {
			yield(run)
		}
	}
}

// offsets yields where each block in a bitmap begins, in order.
func (b *Blocks) offsets() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, index := range slices.Sorted(maps.Keys(b.chunks)) {
			for i, word := range b.chunks[index] {
				for ; word != 0; word &= word - 1 {
					block := index*chunkBits + int64(i*wordBits+bits.TrailingZeros64(word))
					if !yield(block * BlockSize) {
						return
					}
				}
			}
		}
	}
}
