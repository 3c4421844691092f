package agent

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/rollback"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestARollbackFailsOnlyWhileItCanStillBeDropped(t *testing.T) {
	for name, c := range map[string]struct {
		stage     record.RollbackStage
		err       error
		committed bool
		want      api.VolumeRollbackStage
	}{
		"copying":               {record.Held, nil, false, api.VolumeRollbackWorking},
		"copied":                {record.Staged, nil, false, api.VolumeRollbackStaged},
		"no room":               {"", volume.ErrNoRoom, false, api.VolumeRollbackFailed},
		"its pool is away":      {"", volume.ErrOffline, false, api.VolumeRollbackWorking},
		"a swap that failed":    {record.Committed, syscall.EIO, false, api.VolumeRollbackWorking},
		"a member lost halfway": {"", volume.ErrDamaged, true, api.VolumeRollbackWorking},
		"swapped":               {record.Swapped, nil, true, api.VolumeRollbackSwapped},
	} {
		require.Equal(t, c.want, rollbackStatusOf(rollback.State{Stage: c.stage}, c.err, c.committed).Stage, name)
	}
}
