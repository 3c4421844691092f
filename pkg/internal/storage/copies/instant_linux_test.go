package copies

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/pause"
)

func TestPassesGoOnWhileTheyGetShorter(t *testing.T) {
	for name, c := range map[string]struct {
		milliseconds []time.Duration
		caughtUp     bool
	}{
		"none has run":                   {nil, false},
		"a small volume":                 {[]time.Duration{5}, true},
		"the first says nothing":         {[]time.Duration{9000}, false},
		"the second reads what settled":  {[]time.Duration{1000, 990}, false},
		"little is left":                 {[]time.Duration{1000, 990, 5}, true},
		"still shrinking":                {[]time.Duration{9000, 3000, 1000}, false},
		"no longer shrinking":            {[]time.Duration{9000, 1000, 900}, true},
		"shrinking, but there is an end": {[]time.Duration{9000, 4000, 2000, 900, 400, 100}, true},
	} {
		for i := range c.milliseconds {
			c.milliseconds[i] *= time.Millisecond
		}
		require.Equal(t, c.caughtUp, hasCaughtUp(c.milliseconds), name)
	}
}

func TestThePodsOwnLimitComesBeforeTheNodes(t *testing.T) {
	own := Patience{Limit: time.Second, Cure: "loosen the probe"}
	s := &search{took: 2 * time.Second, Copy: Copy{
		Pauser: &pause.Pauser{Limit: 5 * time.Second}, Patience: func(context.Context, []string) Patience { return own },
	}}
	require.ErrorContains(t, s.checkMayPause(t.Context()), "a pause may last 1s, so none was made: loosen the probe")

	own.Limit = time.Minute
	require.NoError(t, s.checkMayPause(t.Context()))
	require.Equal(t, 5*time.Second, s.patience.Limit)
}
