package realnode_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// database is a server under load, with one claim.
type database struct {
	// acknowledged waits for more commits, and returns all so far.
	acknowledged func() []string
	stopLoad     func()
	// requireWhole waits for the server, and has it check its tables.
	requireWhole func(rows []string)
}

func startPostgres(s *h.Space) database {
	p := s.StartPostgres("pg", "localpath", h.OnRootMismatch)
	return database{
		stopLoad: p.StopLoad,
		acknowledged: func() []string {
			p.Check()
			return p.Acknowledged()
		},
		requireWhole: func(rows []string) {
			p.Ready()
			p.RequireRows(rows)
			s.In(p.Pod, "pg_amcheck --install-missing --heapallindexed postgres")
		},
	}
}

func startMariaDB(s *h.Space) database {
	m := s.StartMariaDB("maria", "localpath")
	return database{stopLoad: m.StopLoad, acknowledged: m.Acknowledged, requireWhole: func(rows []string) {
		m.Ready()
		m.RequireRows(rows)
		require.Regexp(s.T, `status\s+OK`, m.Query("CHECK TABLE commits EXTENDED"))
	}}
}

func TestDatabasesRecoverFromTrackedSnapshotsBackupsAndMoves(t *testing.T) {
	h.Long(t)
	cluster.StartSnapshotController(t)
	cluster.NewSpace(t).AddStore("offsite", cluster.StartS3Store(t).Settings)

	for name, start := range map[string]func(*h.Space) database{"pg": startPostgres, "maria": startMariaDB} {
		t.Run(name, func(t *testing.T) {
			s, claim := newSpace(t), "data-"+name+"-0"
			// A volume that a quota holds could not move to the usual node, which has none.
			s.Claim(claim, s.Class(map[string]string{"sizeLimit": "none"}), "256Mi", h.On(guest))
			db := start(s)
			handle := s.Bound(claim).Name

			inSnapshot := db.acknowledged()
			s.Snapshot("instant", claim, "required")
			s.Taken("instant")
			awaitLogged(s, `Paused a volume.*`+handle+`.*tracked\W+true`)
			inBackup := db.acknowledged()
			s.Backup("statefulset/" + name)

			inMove := db.acknowledged()
			s.Localpath("move", "-n", s.Name, claim, "--to", usual, "--keep-for=0", "--timeout", h.Patience.String())
			db.requireWhole(append(inMove, db.acknowledged()...))
			awaitLogged(s, `Checked a moved volume.*`+handle+`.*same\W+true`)
			h.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.Kubectl(c, "get", "localpathreplicas", "-o", "name")) })

			db.stopLoad()
			s.Localpath("rollback", "-n", s.Name, claim, "--to", "instant", "--restart-pods")
			db.requireWhole(inSnapshot)

			s.Kubectl(t, "-n", s.Name, "scale", "statefulset/"+name, "--replicas=0")
			s.Kubectl(t, "-n", s.Name, "delete", "pvc", claim, "--timeout", h.Patience.String())
			s.Localpath("restore", "offsite", "-n", s.Name)
			s.Kubectl(t, "-n", s.Name, "scale", "statefulset/"+name, "--replicas=1")
			db.requireWhole(inBackup)
		})
	}
}
