package tick_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/localpath-csi/localpath/pkg/internal/storage/tick"
)

func TestAllWhoWaitWithinOnePeriodWakeAtItsEnd(t *testing.T) {
	const period = 5 * time.Second
	start := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for _, offset := range []time.Duration{0, 1, time.Second, period - 1} {
		assert.Equal(t, period, offset+tick.After(start.Add(offset), period), offset)
	}
}
