package backups_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestBackupsOutliveTheirNamespaceAndTheirSeriesGoesOn(t *testing.T) {
	s := start(t)
	store := h.DirectoryStore(t, h.TempDir(t))
	s.AddStore("nas", store.Settings)
	s.Claim("seed", "localpath", "8Mi", h.On(s.a.name))
	s.Bound("seed")
	manifest := filepath.Join(t.TempDir(), "claim.yaml")
	require.NoError(t, os.WriteFile(manifest, []byte(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {
  accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Mi}}, dataSource: {kind: PersistentVolumeClaim, name: seed}}}`), 0o600))
	s.Claim("data", "localpath", "8Mi", h.On(s.a.name), h.From("PersistentVolumeClaim", "seed"))
	// Nothing holds the claim to its size.
	s.in(s.a, "data", randomFile("file", 40)+writeWord("kept"))
	nightly, single := s.Backup("data", "--keep=1")[0], s.Backup("data")[0]

	pv := s.Bound("data")
	s.Kubectl(t, "delete", "namespace", s.Name, "--timeout", h.Patience.String())
	s.AwaitGone(pv)
	s.await(nightly, "^Kept")
	s.awaitOnly(nightly, single)

	require.Contains(t, s.Localpath("restore", "nas", "-n", s.Name, "--class", "localpath-strict"), "made large enough")
	s.place("data", s.b)
	require.Equal(t, "kept", s.in(s.b, "data", readWord))
	s.Kubectl(t, "-n", s.Name, "apply", "-f", manifest)

	t.Log("The same job prunes the backup from before, and the import ends by itself.")
	next := s.Backup("data", "--keep=1")[0]
	s.awaitOnly(single, next)
	s.Localpath("backups", "forget", "-n", s.Name, single)
	s.awaitOnly(next)
	require.Less(t, store.Size(t, pv.Name), h.MiB)
}

func TestNeitherARehearsalNorRetainKeepsABackupFromItsSeries(t *testing.T) {
	s := start(t)
	s.AddStore("nas", h.DirectoryStore(t, h.TempDir(t)).Settings)
	s.Kubectl(t, "patch", "volumesnapshotclass", "nas", "--type=merge", "-p", `{"deletionPolicy":"Retain"}`)
	s.claimWith("data", writeWord("kept"))
	s.Backup("data", "--keep=1")
	s.Localpath("restore", "nas", "-n", s.Name, "--into", s.Name+"-drill")
	second := s.Backup("data", "--keep=1")[0]
	s.Kubectl(t, "delete", "namespace", s.Name+"-drill", s.Name, "--timeout", h.Patience.String())
	s.awaitOnly(second)
	require.NotContains(t, s.Localpath("backups"), "drill")

	s.Localpath("restore", "nas", "-n", s.Name)
	s.place("data", s.b)
	s.Bound("data")
	s.awaitOnly(s.Backup("data", "--keep=1")[0])
}

func TestEachJobPrunesOnlyItsOwnAndNothingThatIsWanted(t *testing.T) {
	s := start(t)
	s.AddStore("nas", h.DirectoryStore(t, h.TempDir(t)).Settings)
	s.Kubectl(t, "patch", "volumesnapshotclass", "nas", "--type=merge", "-p", `{"deletionPolicy":"Retain"}`)
	s.claimWith("data", writeWord("oldest"))
	daily := s.Backup("data", "--keep=2")
	s.Claim("waiting", "localpath", "64Mi", h.From("VolumeSnapshot", daily[0]))
	s.in(s.a, "data", writeWord("newer"))
	daily = slices.Concat(daily, s.Backup("data", "--keep=2"), s.Backup("data", "--keep=2"))
	weekly := s.Backup("data", "--keep=1")
	s.awaitOnly(slices.Concat(daily, weekly)...)

	t.Log("A claim is filled from a backup even if that is being deleted.")
	s.Kubectl(t, "patch", "volumesnapshotclass", "nas", "--type=merge", "-p", `{"deletionPolicy":"Delete"}`)
	s.Claim("late", "localpath", "64Mi", h.From("VolumeSnapshot", s.Backup("data")[0]))
	late := &h.Claim{}
	s.Read(t, "late", late)
	require.NoError(t, s.Delete(t.Context(), &snapshotv1.VolumeSnapshot{ObjectMeta: s.Meta(late.Spec.DataSource.Name)}))
	for claim, word := range map[string]string{"waiting": "oldest", "late": "newer"} {
		s.place(claim, s.b)
		require.Equal(t, word, s.in(s.b, claim, readWord))
	}

	t.Log("A series is pruned though its command is gone, and that frees room under Retain too.")
	taking := strings.Fields(s.Localpath("backup", "-n", s.Name, "data", "--keep=2", "--wait=false"))
	s.awaitOnly(daily[2], weekly[0], taking[len(taking)-1])
}
