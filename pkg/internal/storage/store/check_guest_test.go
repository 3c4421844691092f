//go:build guest

package store

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestGuestTheCopyThatATrackedMoveLeavesIsChecked(t *testing.T) {
	const patience, poll = 3 * time.Minute, 10 * time.Millisecond
	for _, differs := range []bool{false, true} {
		j := newJourney(t)
		write := func(text string) {
			file, err := os.OpenFile(filepath.Join(j.info.Path, "large"), os.O_WRONLY|os.O_CREATE, 0o600)
			require.NoError(t, err)
			defer file.Close()
			_, err = file.WriteAt([]byte(text), volume.MiB)
			require.NoError(t, err)
		}
		write("first")

		feed := j.from.Replicas.OpenFeed(j.leave, false, func() {})
		var sending sync.WaitGroup
		sending.Go(func() { j.send(feed) })
		require.Eventually(t, func() bool { return feed.Progress().HasCaughtUp }, patience, poll)
		write("second")
		feed.Set(j.leave, true)
		sending.Wait()
		if differs {
			write("behind the last pass")
		}

		require.NoError(t, feed.HandOver(t.Context()))
		feed.Close()
		require.True(t, j.from.Pools()[0].Tracking.IsTracked)
		require.Eventually(t, func() bool {
			state, err := j.from.Replicas.StateOf(j.leave)
			return err == nil && !state.IsUnchecked
		}, patience, poll)
		j.from.awaitEmpty("a", record.StagingDir)

		j.from.restart()
		state, err := j.from.Replicas.StateOf(j.leave)
		require.NoError(t, err)
		require.Equal(t, differs, state.HasDiverged)
	}
}
