package agent

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// failingCopy answers as the store does for a copy that always fails: first that it has begun, and then why it failed.
type failingCopy struct {
	err     error
	running bool
	starts  []time.Duration
	began   time.Time
}

func (c *failingCopy) work() (store.Info, error) {
	c.running = !c.running
	if !c.running {
		return store.Info{}, c.err
	}
	c.starts = append(c.starts, time.Since(c.began))
	return store.Info{}, volume.ErrBusy
}

// startsWithin asks as often as the busiest stream of events would, and returns when the copy was started.
func startsWithin(t *testing.T, limit time.Duration, err error) (starts []time.Duration) {
	t.Helper()
	synctest.Test(t, func(*testing.T) {
		var a attempts
		c := failingCopy{err: err, began: time.Now()}
		for ; time.Since(c.began) < limit; <-time.After(time.Second) {
			for range 3 {
				_, _ = a.try(store.Ref{ID: "v"}, "uid", c.work)
			}
		}
		starts = c.starts
	})
	return starts
}

func TestACopyThatMayYetSucceedIsRetriedEverMoreSlowly(t *testing.T) {
	starts := startsWithin(t, time.Hour, volume.ErrOffline)
	require.Equal(t, []time.Duration{0, 2 * time.Second, 6 * time.Second, 14 * time.Second}, starts[:4])
	require.Equal(t, copyRetries.Cap, starts[len(starts)-1]-starts[len(starts)-2])
}

func TestACopyThatIsTooLargeIsTriedOnce(t *testing.T) {
	require.Len(t, startsWithin(t, time.Hour, volume.ErrTooSmall), 1)
	require.Equal(t, api.ReasonTooSmall, reasonOf(volume.Errorf(volume.ErrTooSmall, "both sizes")))
}

func TestOnlyARefusalOfTheSameObjectStands(t *testing.T) {
	var a attempts
	try := func(uid types.UID, outcome error) error {
		_, err := a.try(store.Ref{ID: "v"}, uid, func() (store.Info, error) { return store.Info{}, outcome })
		return err
	}

	require.ErrorIs(t, try("first", volume.ErrStalled), volume.ErrStalled)
	require.ErrorIs(t, try("first", context.Canceled), context.Canceled)
	require.ErrorIs(t, try("first", volume.ErrNoRoom), volume.ErrNoRoom)
	require.ErrorIs(t, try("first", nil), volume.ErrNoRoom)
	require.NoError(t, try("second", nil))
}

func TestAStallIsNeitherARefusalNorMissingData(t *testing.T) {
	for _, err := range []error{volume.ErrStalled, volume.ErrFilesystemChanged} {
		require.Equal(t, api.PhaseUnavailable, phaseAfter(err))
		require.Equal(t, api.ReasonPoolOffline, reasonOf(err))
	}
}
