package moves

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestProgressShowsBytesRateAndPhase(t *testing.T) {
	var shown progress
	began := time.Now()
	at := func(seconds int, phase api.MovePhase, mib int64, message string) string {
		status := api.MoveStatus{Phase: phase, Bytes: mib * volume.MiB, TotalBytes: 100 * volume.MiB, Message: message}
		return shown.next(status, began.Add(time.Duration(seconds)*time.Second))
	}
	require.Equal(t, "Planned: room", at(0, api.MovePlanned, 0, "room"))
	require.Empty(t, at(1, api.MoveCopying, 10, "10Mi of 100Mi"))
	require.Equal(t, "Copying: 40Mi of 100Mi, at 20Mi/s", at(2, api.MoveCopying, 40, "40Mi of 100Mi"))
	require.Empty(t, at(3, api.MoveCopying, 40, "40Mi of 100Mi"))
	require.Equal(t, "Copying: cut off", at(4, api.MoveCopying, 0, "cut off"))
	require.Equal(t, "Copying: 100Mi of 100Mi, at 100Mi/s", at(5, api.MoveCopying, 100, "changes"))
	require.Equal(t, "Switching: PVs", at(6, api.MoveSwitching, 100, "PVs"))
}
