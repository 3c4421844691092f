package replica

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPassesOfAboutOneLengthChangeNoReport(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, usual := range []time.Duration{time.Second, 3 * time.Second, 8 * time.Second, time.Minute} {
		measure := func() time.Duration { return usual - usual/20 + time.Duration(random.Int64N(int64(usual/10))) }
		said, changes := steady(0, measure()), 0
		for range 1000 {
			if next := steady(said, measure()); next != said {
				said, changes = next, changes+1
			}
		}
		require.LessOrEqual(t, changes, 1, usual)
		require.Equal(t, 3*usual, steady(said, 3*usual))
	}
}

func TestACeilingIsNeverUnderItsMeasureAndRarelyChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var said time.Duration
	for _, usual := range []time.Duration{8 * time.Second, 5 * time.Minute, 6 * time.Minute, 8 * time.Second, time.Second} {
		changes := 0
		for range 1000 {
			measured := usual - usual/20 + time.Duration(random.Int64N(int64(usual/10)))
			if next := steadyCeiling(said, measured); next != said {
				said, changes = next, changes+1
			}
			require.GreaterOrEqual(t, said, measured)
			require.LessOrEqual(t, said, (measured+time.Second)*4/3)
		}
		require.LessOrEqual(t, changes, 2, usual)
	}
}
