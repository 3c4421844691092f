package changes

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASetHasExactlyTheBlocksThatWereAdded(t *testing.T) {
	const blocks, longest = 3 * chunkBits, 5 * BlockSize
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var halves [2]Blocks
		var want [blocks]bool
		for range 40 {
			from := random.Int64N(blocks * BlockSize)
			r := Range{From: from, To: min(from+random.Int64N([]int64{1, 3 * BlockSize, 200 * BlockSize}[random.IntN(3)]), blocks*BlockSize)}
			if random.IntN(60) == 0 {
				r.To = End
			}
			halves[random.IntN(2)].Add(r)
			for block := from / BlockSize; r.To > from && block < blocks && block*BlockSize < r.To; block++ {
				want[block] = true
			}
		}
		set := &halves[0]
		set.Merge(&halves[1])

		var asked, listed [blocks]bool
		for block := range int64(blocks) {
			asked[block], listed[block] = set.Has(block*BlockSize+1), block*BlockSize >= set.Tail()
		}
		for run := range set.Below(min(set.Tail(), blocks*BlockSize), longest) {
			require.LessOrEqual(t, run.To-run.From, int64(longest))
			for offset := run.From; offset < run.To; offset += BlockSize {
				require.False(t, listed[offset/BlockSize], "seed %d: a block is listed twice", seed)
				listed[offset/BlockSize] = true
			}
		}
		require.Equal(t, want, asked, "seed %d", seed)
		require.Equal(t, want, listed, "seed %d", seed)
	}
}

func TestASetThatGrowsTooLargeBecomesAGap(t *testing.T) {
	set := NewSet()
	for i := range int64(maxChunks) {
		set.AddWrite(1, Range{From: i * chunkBits * BlockSize, To: i*chunkBits*BlockSize + 1})
	}
	require.Empty(t, set.Gap)

	set.AddWrite(2, Range{To: 1})
	require.NotEmpty(t, set.Gap)
	require.Empty(t, set.Written)
}
