package replacement_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
)

// Every release must finish a replacement that an earlier one began.
const storedJournal = `{"old": {"metadata": {"name": "pv", "uid": "u1"}},
 "new": {"metadata": {"name": "pv"}, "spec": {"persistentVolumeReclaimPolicy": "Delete"}}, "pods": ["u2"]}`

func parseJournal(text string) replacement.Journal {
	stored := &corev1.ConfigMap{Data: map[string]string{"verb": "repin", "replacement.json": text}}
	stored.Name = "localpath-repin-pv"
	return replacement.ReadJournal(stored)
}

func TestAStoredJournalOpens(t *testing.T) {
	j := parseJournal(storedJournal)
	require.NoError(t, j.Damage)
	require.Equal(t, []string{"u1", "pv", "u2"}, []string{string(j.Old.UID), j.New.Name, string(j.Pods[0])})
	require.Equal(t, corev1.PersistentVolumeReclaimDelete, j.Policy)
	require.Empty(t, j.Mark)
}

func TestADamagedJournalStillWantsItsVolume(t *testing.T) {
	j := parseJournal("{")
	require.ErrorContains(t, j.Damage, "restore its PV by hand")
	require.True(t, j.Concerns("pv"))
	require.False(t, j.Concerns("other"))
}

func FuzzJournal(f *testing.F) {
	f.Add(storedJournal)
	f.Add(`{"old": null}`)
	f.Fuzz(func(t *testing.T, text string) {
		j := parseJournal(text)
		require.NotEmpty(t, j.PVName)
		if j.Damage == nil {
			require.NotNil(t, j.Old)
			require.NotNil(t, j.New)
		}
	})
}
