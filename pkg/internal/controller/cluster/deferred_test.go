package cluster

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWorkWaitsForALullButNotForEver(t *testing.T) {
	for busy, want := range map[time.Duration]time.Duration{0: quietTime, time.Second: time.Second + quietTime, time.Minute: LongestDelay} {
		synctest.Test(t, func(t *testing.T) {
			lull, began, ran := NewDeferredWrites(), time.Now(), make(chan time.Duration, 1)
			go func() { assert.NoError(t, lull.Start(t.Context())) }()

			lull.NoteBinding()
			lull.Later(func() { ran <- time.Since(began) })
			for time.Since(began) < busy {
				time.Sleep(quietTime / 2)
				lull.NoteBinding()
			}
			assert.Equal(t, want, <-ran)
		})
	}
}
