package backups_test

import (
	"regexp"
	"slices"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// as runs the command line as a user who has one of Kubernetes' roles in a namespace, and is named after that role.
func (s *site) as(role string, args ...string) (string, error) {
	return s.CLI(append(args, "-n", s.Name, "--as", role)...)
}

func (s *site) mustAs(role string, args ...string) string {
	s.T.Helper()
	output, err := s.as(role, args...)
	require.NoError(s.T, err)
	return output
}

func grant(s *h.Space, role, user string) {
	s.T.Helper()
	s.Kubectl(s.T, "-n", s.Name, "create", "rolebinding", user, "--clusterrole", role, "--user", user)
	h.Eventually(s.T, func(c *assert.CollectT) {
		s.Kubectl(c, "-n", s.Name, "auth", "can-i", "create", "localpathqueries", "--as", user)
	})
}

var takenName = regexp.MustCompile(`(?:snapshot|backup) (\S+) is ready`)

func TestATenantLooksAfterItsOwnClaimsAndNoOthers(t *testing.T) {
	s := start(t)
	s.AddStore("nas", h.DirectoryStore(t, h.TempDir(t)).Settings)
	class := s.Class(map[string]string{"keepDeleted": "1h"})
	other := &site{Space: cluster.NewSpace(t), a: s.a, b: s.b}
	for _, role := range []string{"admin", "edit", "view"} {
		grant(s.Space, role, role)
	}
	grant(other.Space, "admin", "stranger")

	other.Claim("secret", class, "8Mi", h.On(s.a.name))
	theirs := other.Bound("secret")
	theirBackup := other.Backup("secret")[0]
	other.Remove(&h.Claim{ObjectMeta: other.Meta("secret")})
	other.Listed("secret .*Trashed")

	s.Claim("data", class, "8Mi", h.On(s.a.name))
	s.in(s.a, "data", writeWord("first"))
	snapshot := takenName.FindStringSubmatch(s.mustAs("edit", "snapshot", "data"))[1]
	backup := takenName.FindStringSubmatch(s.mustAs("admin", "backup", "data"))[1]
	require.Contains(t, s.mustAs("edit", "backups", "check", backup), "is whole")
	s.in(s.a, "data", writeWord("second"))

	t.Log("A viewer sees the namespace's data, and nothing of another's.")
	seen := s.Follow("docs/tenants.md", "localpath ls", "alice", "view") + s.mustAs("view", "ls", "-o", "json") + s.mustAs("view", "backups", "-o", "json")
	require.Regexp(t, `(?s)data +\S+ +8Mi .*Ready +\d.*snapshot/.*Nothing is wrong.*"lastBackup".*"passed"`, seen)
	require.NotRegexp(t, "secret|"+other.Name+"|"+theirs.Name, seen)
	s.Claim("probe", class, "8Mi", func(claim *h.Claim) { claim.Spec.VolumeName = theirs.Name })
	findings, err := s.as("view", "doctor", "pvc/probe")
	require.Error(t, err)
	require.Contains(t, findings, "does not exist")
	require.NotRegexp(t, "secret|trash|"+other.Name, findings)
	s.Remove(&h.Claim{ObjectMeta: s.Meta("probe")})

	t.Log("A viewer changes nothing, and a stranger gets nothing.")
	looks := [][]string{{"ls"}, {"doctor"}, {"doctor", "pvc/data"}, {"backups"}}
	changes := [][]string{
		{"snapshot", "data"}, {"backup", "data", "--class=nas"}, {"backups", "check", backup}, {"rollback", "data", "--to", snapshot},
		{"undelete", "data"}, {"restore", "nas"},
	}
	for role, commands := range map[string][][]string{"view": changes, "stranger": slices.Concat(looks, changes)} {
		for _, args := range commands {
			_, err := s.as(role, args...)
			require.ErrorContains(t, err, "forbidden", "%s: %v", role, args)
		}
	}

	t.Log("No name leads out of the namespace.")
	for want, args := range map[string][]string{
		"no volume that is Trashed has the name": {"undelete", theirs.Name},
		"or the claim " + other.Name:             {"undelete", other.Name + "/secret"},
		"does not exist, or is not ready":        {"backups", "check", theirBackup},
		"there is no snapshot":                   {"rollback", "data", "--to", theirBackup},
		"there is no backup of claim secret":     {"restore", "nas", "secret"},
		"cannot list":                            {"restore", "nas", "--into", other.Name},
		"forbidden to you to list":               {"ls", "-A"},
		"forbidden":                              {"clone", "data", "--into", other.Name},
	} {
		_, err := s.as("admin", args...)
		require.ErrorContains(t, err, want)
	}

	t.Log("The tenant rolls back, undeletes and restores.")
	require.Contains(t, s.mustAs("edit", "rollback", "data", "--to", snapshot, "--dry-run"), "goes back to snapshot")
	require.Equal(t, "second", s.in(s.a, "data", readWord))
	require.Contains(t, s.mustAs("edit", "rollback", "data", "--to", snapshot), "Claim data is rolled back")
	require.Equal(t, "first", s.in(s.a, "data", readWord))

	s.in(s.a, "data", writeWord("third"))
	s.deleteToTrash("data")
	_, err = s.as("edit", "undelete", "data", "--claim", other.Name+"/gift")
	require.ErrorContains(t, err, "is outside namespace")
	s.mustAs("edit", "undelete", "data")
	require.Equal(t, "third", s.in(s.a, "data", readWord))

	s.deleteToTrash("data")
	require.Contains(t, s.mustAs("edit", "restore", "nas"), "The claims are made")
	s.place("data", s.b)
	require.Equal(t, "first", s.in(s.b, "data", readWord))

	t.Log("A later namespace of the same name gets nothing of the earlier one's.")
	s.Kubectl(t, "delete", "namespace", other.Name, "--timeout", h.Patience.String())
	s.Kubectl(t, "create", "namespace", other.Name)
	grant(other.Space, "admin", "heir")
	other.await(theirBackup, "^Kept")
	require.NotContains(t, other.mustAs("heir", "ls")+other.mustAs("heir", "backups"), "secret")
	for _, args := range [][]string{{"undelete", "secret"}, {"restore", "nas"}, {"backups", "check", theirBackup}} {
		_, err := other.as("heir", args...)
		require.Error(t, err, args)
	}
	require.Empty(t, s.Kubectl(t, "-n", other.Name, "get", "pvc", "-o", "name"))
}

func (s *site) deleteToTrash(claim string) {
	s.T.Helper()
	pv := s.Bound(claim)
	s.Remove(&h.Claim{ObjectMeta: s.Meta(claim)})
	s.AwaitGone(pv)
	s.Listed(claim + " .*Trashed")
}

func TestAVolumeThatAnAdminHasGivenAwayIsNotItsFormerTenantsToUndelete(t *testing.T) {
	s := start(t)
	other := &site{Space: cluster.NewSpace(t)}
	grant(s.Space, "edit", "former")
	s.Claim("data", s.Class(map[string]string{"keepDeleted": "1h"}), "8Mi", h.On(s.a.name))
	s.Bound("data")
	s.Localpath("set", "-n", s.Name, "data", "--keep-deleted=2h")
	s.deleteToTrash("data")
	s.Localpath("undelete", "-n", s.Name, "data", "--claim", other.Name+"/gift")
	require.Equal(t, "2h0m0s", other.Bound("gift").Annotations["localpath.io/keep-deleted"], "what was set outlasts the trash")
	other.deleteToTrash("gift")

	_, err := s.as("former", "undelete", "data")
	require.ErrorContains(t, err, "no volume that is Trashed")
}

func TestAnAdminClonesAClaimIntoAnotherNamespace(t *testing.T) {
	s := start(t)
	other := &site{Space: cluster.NewSpace(t)}
	s.claimWith("data-db-0", writeWord("then"))
	h.Eventually(t, func(c *assert.CollectT) { s.Read(c, "localpath-atomic", &snapshotv1.VolumeSnapshotClass{}) })
	s.refused("namespace typo does not exist", "clone", "-n", s.Name, "data-db-0", "--into", "typo")
	s.refused("exists: give --name", "clone", "-n", s.Name, "data-db-0", "--into", s.Name)

	s.Follow("docs/tenants.md", "localpath clone", "staging", other.Name)
	s.in(s.a, "data-db-0", writeWord("later"))
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, s.Kubectl(c, "-n", s.Name, "get", "volumesnapshots", "-o", "name"))
	})
	time.Sleep(11 * time.Second) // The snapshot's time is up, and its claim still waits.

	other.place("data-db-0", s.b)
	require.Equal(t, "then", other.in(s.b, "data-db-0", readWord))
	s.awaitNothingLeft(s.a, s.b)
	require.Empty(t, s.Kubectl(t, "get", "-A", "volumesnapshots,volumesnapshotcontents", "-o", "name"))
}
