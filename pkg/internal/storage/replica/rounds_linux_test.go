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
