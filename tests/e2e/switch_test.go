package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestPostgreSQLGoesFromRancherToUsAndBack(t *testing.T) {
	const base = "/opt/local-path-provisioner"
	s := cluster.NewSpace(t)
	s.InstallRancher(base)
	class := s.Class(nil, h.OfRancher)
	s.Shell(t, "n1", "mkdir -pm 777 "+s.RancherPV("data-db-0", class, base, "n1").Spec.HostPath.Path)

	db := s.StartPostgres("db", class)
	const ranchers = "777 0:0\n700 999:999\n600 999:999"
	restartAndCheck := func(db *h.Postgres) {
		t.Helper()
		db.Check()
		db.Restart()
		db.Check()
		require.Equal(t, ranchers, db.Modes())
	}
	restartAndCheck(db)

	t.Log("The switch is one command, on an install that knows nothing of rancher.")
	_, err := s.CLI("adopt", "--from-rancher")
	require.ErrorContains(t, err, "give --restart-pods")
	s.Follow("docs/switch.md", "localpath adopt --from-rancher")
	require.NotNil(t, s.Bound(db.Claim).Spec.CSI)
	restartAndCheck(db)
	s.Merge(&h.Claim{ObjectMeta: s.Meta(db.Claim)}, `{"spec":{"resources":{"requests":{"storage":"1Gi"}}}}`)
	s.Event(db.Claim, "The volume has grown to 1Gi")

	t.Log("A new database in rancher's class keeps its modes too.")
	fresh := s.StartPostgres("fresh", class)
	restartAndCheck(fresh)

	t.Log("Both go back.")
	s.Follow("docs/switch.md", "localpath adopt --undo")
	for _, each := range []*h.Postgres{db, fresh} {
		require.NotNil(t, s.Bound(each.Claim).Spec.HostPath)
		restartAndCheck(each)
	}
}
