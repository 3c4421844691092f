package index

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/localpath-csi/localpath/pkg/internal/storage/disk"
)

func TestALoneVolumeRestsASecondForEachThousandEntries(t *testing.T) {
	last, still := Walk{Entries: 1_000_000, diskUsed: 500}, disk.Stat{Total: 1000, Used: 505}
	after := func(rest time.Duration, space disk.Stat) bool {
		return last.mayRepeat(last.ended.Add(rest), last.weight(), space)
	}

	assert.False(t, after(999*time.Second, still))
	assert.True(t, after(1000*time.Second, still))
	for _, used := range []int64{400, 600} {
		assert.False(t, after(59*time.Second, disk.Stat{Total: 1000, Used: used}))
		assert.True(t, after(time.Minute, disk.Stat{Total: 1000, Used: used}))
	}
}

func TestAnyMixOfVolumesIsWalkedAtOneRate(t *testing.T) {
	const seconds = 200_000
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		walks, weights := make([]Walk, 1+random.IntN(20)), 0.0
		for i := range walks {
			walks[i].Entries = 1000 << random.IntN(11)
			weights += walks[i].weight()
		}

		walked := 0
		for second := range seconds {
			now := time.Time{}.Add(time.Duration(second) * time.Second)
			for i, last := range walks {
				if last.mayRepeat(now, weights, disk.Stat{}) {
					walks[i].ended, walked = now, walked+last.Entries
				}
			}
		}
		assert.InDelta(t, 975, walked/seconds, 25, "seed %d", seed)
	}
}
