package index

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestTheDefaultReserveLeavesAMarginOverKubeletsEviction(t *testing.T) {
	const evictionLine = 15
	require.Greater(t, reserveOf(volume.PoolConfig{}, true).Of(100), int64(evictionLine))
	require.EqualValues(t, 5, reserveOf(volume.PoolConfig{}, false).Of(100))
	require.Zero(t, reserveOf(volume.PoolConfig{Reserved: &volume.Amount{}}, true).Of(100))
}
