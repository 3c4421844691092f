package e2e_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// It has a cluster of its own, since its schedule takes every claim.
func TestOneScheduleProtectsTwoDatabasesWhoseTenantsRestoreThem(t *testing.T) {
	h.Long(t)
	t.Parallel()
	own := h.UpFor(t, h.Latest, 1)
	require.NoError(t, own.Install())
	own.StartSnapshotController(t)
	shop, wiki := own.NewSpace(t), own.NewSpace(t)
	shop.Kubectl(t, "-n", h.System, "create", "secret", "generic", "offsite", "--from-env-file", envFile(t, own.StartS3Store(t)))
	shop.Kubectl(t, "apply", "-f", h.Project("examples", "backup-class.yaml"))
	schedule := shop.Schedule("offsite", func(spec *api.ScheduleSpec) { spec.Keep = api.Keep{Daily: 7, Weekly: 4} })

	postgres, maria := shop.StartPostgres("db", "localpath", h.OnRootMismatch, h.WithWALClaim), wiki.StartMariaDB("maria", "localpath")
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
	inPostgres, inMaria := postgres.Acknowledged(), maria.Acknowledged()
	shop.AwaitRun(schedule, shop.RunOnce(schedule))
	shop.AwaitCondition(schedule, "True Waiting")
	maria.StopLoad()
	postgres.StopLoad()

	for _, s := range []*h.Space{shop, wiki} {
		s.Kubectl(t, "-n", s.Name, "create", "rolebinding", "owner", "--clusterrole=edit", "--user", s.Name)
		s.Kubectl(t, "-n", s.Name, "delete", "statefulsets,pods,pvc", "--all", "--timeout", h.Patience.String(), "--as", s.Name)
		s.Localpath("restore", "offsite", "-n", s.Name, "--as", s.Name)
	}
	maria.Apply()
	postgres = postgres.ApplyIn(shop)
	postgres.RequireRows(inPostgres)
	shop.In(postgres.Pod, "pg_amcheck --install-missing --heapallindexed postgres")
	maria.RequireRows(inMaria)
	require.Regexp(t, `status\s+OK`, maria.Query("CHECK TABLE commits EXTENDED"))
}
