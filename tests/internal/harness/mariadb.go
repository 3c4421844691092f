package harness

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

const mariaDBImage = "localhost/mariadb:debian"

// Where a pause is not safe for io_uring, the script follows the cure that a refused backup gives.
const mariaDBScript = `
case $(uname -r) in [1-6].* | 7.[0-2].*) AIO=0 ;; *) AIO=1 ;; esac
mkdir -p /data/mysql/shop
exec mariadbd --no-defaults --datadir=/data/mysql --socket=/tmp/socket --skip-networking --skip-grant-tables \
	--innodb-flush-method=O_DIRECT --innodb-use-native-aio=$AIO --innodb-buffer-pool-size=16M --innodb-log-file-size=8M`

var mariaDBClient = []string{"mariadb", "--no-defaults", "--socket=/tmp/socket", "--batch", "--skip-column-names", "--unbuffered", "shop"}

// MariaDB is a real server in a StatefulSet, with a client that keeps committing rows to an InnoDB table.
type MariaDB struct {
	// Pod is the name NAME-0.
	Pod string

	space *Space
	set   *appsv1.StatefulSet
	load  *sqlLoad
}

// StartMariaDB returns once the server is ready, and its client has started.
func (s *Space) StartMariaDB(name, class string) *MariaDB {
	s.T.Helper()
	Run(s.T, Project("tests", "setup.sh"), "mariadb")
	s.Do(s.T, "make-image", mariaDBImage, filepath.Join(s.State, "tools", "mariadb", "root"))

	user := new(int64(999))
	server := corev1.Container{
		Name: "main", Image: mariaDBImage, Command: []string{"sh", "-ec", mariaDBScript},
		VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: append(slices.Clone(mariaDBClient), "--execute=SELECT 1")}},
			PeriodSeconds: 2, TimeoutSeconds: 30,
		},
	}
	m := &MariaDB{Pod: name + "-0", space: s, set: s.NewStatefulSet(name, corev1.PodSpec{
		AutomountServiceAccountToken: new(false), DNSPolicy: corev1.DNSDefault, Containers: []corev1.Container{server},
		SecurityContext: &corev1.PodSecurityContext{RunAsUser: user, RunAsGroup: user},
	}, ClaimTemplate("data", class, "256Mi"))}
	m.Apply()
	m.load = startSQLLoad(s, m.Pod, sqlClient{
		command: mariaDBClient, insert: "INSERT INTO commits VALUES (%[1]s, repeat(md5('%[1]s'), 8)); SELECT %[1]s;\n",
	})
	return m
}

// Apply makes the StatefulSet, and returns once the server is ready.
func (m *MariaDB) Apply() {
	m.space.T.Helper()
	m.space.Add(m.set.DeepCopy())
	m.Ready()
}

// Ready waits until the server answers.
func (m *MariaDB) Ready() {
	s := m.space
	s.T.Helper()
	Eventually(s.T, func(c *assert.CollectT) {
		if _, err := m.query("SELECT 1"); err != nil {
			log, _ := s.Try("kubectl", "-n", s.Name, "logs", m.Pod, "--tail=15")
			assert.NoError(c, err, log)
		}
	})
}

func (m *MariaDB) query(statement string) (string, error) {
	return m.space.TryIn(m.Pod, fmt.Sprintf("%s --execute=%q", strings.Join(mariaDBClient, " "), statement))
}

// Query runs a statement, and returns its rows.
func (m *MariaDB) Query(statement string) string {
	m.space.T.Helper()
	rows, err := m.query(statement)
	require.NoError(m.space.T, err)
	return rows
}

// Acknowledged waits until the server takes new commits, and returns all that it has acknowledged.
func (m *MariaDB) Acknowledged() []string { return m.load.awaitMore() }

// StopLoad stops the client.
func (m *MariaDB) StopLoad() { m.load.stop() }

// RequireRows requires the server to have the rows.
func (m *MariaDB) RequireRows(rows []string) {
	t := m.space.T
	t.Helper()
	require.NotEmpty(t, rows)
	stored := m.Query("SELECT id FROM commits WHERE body = repeat(md5(id), 8)")
	require.Empty(t, missingRows(rows, stored), "these of the %d acknowledged rows are lost", len(rows))
}
