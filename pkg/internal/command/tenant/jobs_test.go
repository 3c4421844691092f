package tenant

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/snapshots"
)

func TestARollbackIsNotRepeatedAfterARestart(t *testing.T) {
	request := &api.LocalPathRequest{}
	request.Status.Phase = api.WorkRunning
	require.ErrorContains(t, rollBack(t.Context(), snapshots.Command{}, request), "the controller has restarted")
}

func TestAnAnswerComesWholeOrIsRefused(t *testing.T) {
	packed, err := encode([]string{"data", "wal"}, nil)
	require.NoError(t, err)
	answer, err := decode[[]string](packed)
	require.NoError(t, err)
	require.Equal(t, []string{"data", "wal"}, answer)

	noise := make([]byte, 2*largestAnswer)
	_, _ = rand.Read(noise)
	_, err = encode(noise, nil)
	require.ErrorContains(t, err, "too many volumes")
}
