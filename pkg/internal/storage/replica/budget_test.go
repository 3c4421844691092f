package replica

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPausesKeepToTheirShareOfTheTime(t *testing.T) {
	for seed := range uint64(100) {
		random, began := rand.New(rand.NewPCG(seed, 0)), time.Now()
		longest := 1 + random.Int64N(int64(5*time.Second))
		var budget pauseBudget
		var passed, paused time.Duration
		for range 200 {
			pause := time.Duration(random.Int64N(longest))
			paused += pause
			passed += pause + budget.spend(began.Add(passed+pause), pause)
			assert.LessOrEqual(t, paused, (passed+longestSaving)/pauseShare, "seed %d", seed)
		}
	}
}

func TestOneLongPauseAmongShortOnesCostsNoWait(t *testing.T) {
	var budget pauseBudget
	now := time.Now()
	for _, milliseconds := range []time.Duration{30, 30, 200, 30} {
		now = now.Add(5 * time.Second)
		assert.Zero(t, budget.spend(now, milliseconds*time.Millisecond))
	}
}
