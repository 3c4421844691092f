package backups

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// taken returns the backups of one instant.
func taken(day int, claims ...string) (backups []api.Backup) {
	at := time.Date(2026, 1, day, 0, 0, 0, 0, time.UTC)
	for _, claim := range claims {
		b := api.Backup{Snapshot: claim + at.String(), Taken: metav1.NewMicroTime(at)}
		b.Claim.Name = claim
		if len(claims) > 1 {
			b.Group, b.Members = at.String(), int32(len(claims))
		}
		backups = append(backups, b)
	}
	return backups
}

func TestEachClaimGetsItsNewestBackupOfAWholeGroup(t *testing.T) {
	old, whole, half, cache := taken(1, "data", "wal"), taken(2, "data", "wal"), taken(3, "data", "wal")[:1], taken(4, "cache")
	chosen, err := choose(slices.Concat(old, half, cache, whole), nil)
	require.NoError(t, err)
	assert.Equal(t, slices.Concat(cache, whole), chosen)
}

func TestClaimsOfOneGroupNeverComeBackFromTwoInstants(t *testing.T) {
	later := taken(2, "data")
	all := slices.Concat(taken(1, "data", "wal"), later)
	_, err := choose(all, nil)
	require.ErrorContains(t, err, "--before 2026-01-01T00:00:01Z")

	chosen, err := choose(all, []string{"data"})
	require.NoError(t, err)
	assert.Equal(t, later, chosen)
}

func TestWhatIsLeftOfAGroupIsRestoredOnlyByName(t *testing.T) {
	half := taken(1, "data", "wal")[:1]
	_, err := choose(half, nil)
	require.ErrorContains(t, err, "restore this one by itself")

	chosen, err := choose(half, []string{"data"})
	require.NoError(t, err)
	assert.Equal(t, half, chosen)
}
