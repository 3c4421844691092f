package admin

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestOnlyStandbyOffTakesAStandbyAway(t *testing.T) {
	for _, nodeLoss := range []string{"keep", "recreate", "restore", "failover"} {
		for _, isOff := range []bool{false, true} {
			policy := volume.DefaultPolicy()
			policy.NodeLoss = volume.NodeLossFailover
			change := PolicyChange{Values: map[string]string{"nodeLoss": nodeLoss}, NoStandby: isOff}
			require.NoError(t, change.applyTo(&policy, true))
			assert.Equal(t, !isOff, policy.WantsStandby(), "%+v", change)
		}
	}
}
