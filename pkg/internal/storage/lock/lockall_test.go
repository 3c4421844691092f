package lock

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLockAllTakesEachKeyOnceAndHoldsNoneIfItGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Set[time.Month]
		unlock, err := locks.LockAll(t.Context(), []time.Month{time.May, time.June, time.May})
		require.NoError(t, err)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = locks.LockAll(ctx, []time.Month{time.May, time.April})
		require.ErrorIs(t, err, context.DeadlineExceeded)

		unlock()
		for _, key := range []time.Month{time.April, time.May, time.June} {
			_, isFree := locks.TryLock(key)
			require.True(t, isFree, key)
		}
	})
}
