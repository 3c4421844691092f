package harness

import (
	"fmt"
	"path/filepath"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// Where the database's pod mounts its claim, and who it runs as.
const (
	PostgresMount = "/var/lib/postgresql/data"
	PostgresUser  = 999
)

// PostgresTree is where in the cache the server and its tools are.
const PostgresTree = "postgresql/root"

const postgresImage = "localhost/postgres:debian"

// Nothing here mends a mode, so the server refuses to start if its directory or its key has been opened to the group.
const postgresScript = `
if [ ! -e "$PGDATA" ]; then
	rm -rf "$PGDATA.new" $WAL
	initdb --auth=trust --no-locale --wal-segsize=1 ${WAL:+--waldir=$WAL} "$PGDATA.new"
	umask 077
	echo "$TLS" >"$PGDATA.new/server.key"
	mv "$PGDATA.new" "$PGDATA"
fi
exec postgres -k /tmp -c listen_addresses= -c ssl=on -c ssl_cert_file=server.key -c jit=off \
	-c shared_buffers=8MB -c min_wal_size=4MB -c max_wal_size=16MB`

// Postgres is a real PostgreSQL server in a StatefulSet, with a client that keeps committing rows to it.
type Postgres struct {
	// Pod and Claim are the names NAME-0 and data-NAME-0.
	Pod, Claim string

	space *Space
	set   *appsv1.StatefulSet
	load  *sqlLoad
}

// StartPostgres starts the server as its usual manifests do, and returns once it has taken commits.
// If the claim data-NAME-0 exists, the StatefulSet uses that one.
func (s *Space) StartPostgres(name, class string, changes ...func(*Pod)) *Postgres {
	s.T.Helper()
	keyAndCertificate := Run(s.T, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
		"-nodes", "-subj", "/CN=postgres", "-keyout", "-", "-out", "-")
	pod := postgresPod(keyAndCertificate)
	for _, change := range changes {
		change(pod)
	}

	var claims []Claim
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		claims = append(claims, ClaimTemplate(mount.Name, class, "256Mi"))
	}
	set := s.NewStatefulSet(name, pod.Spec, claims...)

	p := (&Postgres{Pod: name + "-0", Claim: "data-" + name + "-0", set: set}).ApplyIn(s)
	p.load = startSQLLoad(s, p.Pod, psql)
	p.Check()
	return p
}

var psql = sqlClient{
	command: []string{"psql", "-Xq", "-v", "ON_ERROR_STOP=1"},
	insert:  "INSERT INTO commits VALUES (%[1]s, repeat(md5('%[1]s'), 8));\n\\echo %[1]s\n",
}

// Scale gives the StatefulSet more replicas, and returns them all. Each is a server of its own, with its own client.
func (p *Postgres) Scale(replicas int) []*Postgres {
	s := p.space
	s.T.Helper()
	s.Merge(p.set.DeepCopy(), `{"spec":{"replicas":%d}}`, replicas)
	all := []*Postgres{p}
	for i := 1; i < replicas; i++ {
		pod := fmt.Sprintf("%s-%d", p.set.Name, i)
		next := &Postgres{Pod: pod, Claim: "data-" + pod, set: p.set, space: s}
		next.Ready()
		next.load = startSQLLoad(s, pod, psql)
		all = append(all, next)
	}
	return all
}

// ApplyIn makes the same StatefulSet, with no client, in a namespace of the same name. It returns once the server is ready.
func (p *Postgres) ApplyIn(s *Space) *Postgres {
	s.T.Helper()
	Run(s.T, Project("tests", "setup.sh"), "postgres")
	s.Do(s.T, "make-image", postgresImage, filepath.Join(s.State, "tools", PostgresTree))
	s.Add(p.set.DeepCopy())

	applied := &Postgres{Pod: p.Pod, Claim: p.Claim, set: p.set, space: s}
	s.T.Cleanup(applied.showLogIfFailed)
	applied.Ready()
	return applied
}

// WithWALClaim puts the server's log on a second claim, wal-NAME-0.
func WithWALClaim(pod *Pod) {
	server := &pod.Spec.Containers[0]
	server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: "wal", MountPath: "/wal"})
	server.Env = append(server.Env, corev1.EnvVar{Name: "WAL", Value: "/wal/segments"})
}

func postgresPod(keyAndCertificate string) *Pod {
	user := new(int64(PostgresUser))
	server := corev1.Container{
		Name:    "main",
		Image:   postgresImage,
		Command: []string{"sh", "-ec", postgresScript},
		Env: []corev1.EnvVar{
			{Name: "PGDATA", Value: PostgresMount + "/pgdata"},
			{Name: "PGHOST", Value: "/tmp"},
			{Name: "TLS", Value: keyAndCertificate},
		},
		VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: PostgresMount}},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"pg_isready"}}},
			PeriodSeconds: 2, TimeoutSeconds: 30,
		},
		// On SIGTERM alone the server would wait for its clients to leave.
		Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
			Exec: &corev1.ExecAction{Command: []string{"pg_ctl", "stop", "--mode=fast", "--no-wait"}},
		}},
	}

	return &Pod{Spec: corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		DNSPolicy:                    corev1.DNSDefault,
		Containers:                   []corev1.Container{server},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: user, RunAsGroup: user, FSGroup: user,
		},
	}}
}

// OnRootMismatch has kubelet apply a pod's fsGroup only to a volume whose root lacks it.
func OnRootMismatch(pod *Pod) {
	pod.Spec.SecurityContext.FSGroupChangePolicy = new(corev1.FSGroupChangeOnRootMismatch)
}

// Ready waits until the server's pod passes its readiness probe, and returns it.
func (p *Postgres) Ready() *Pod {
	p.space.T.Helper()
	pod := &Pod{}
	Eventually(p.space.T, func(c *assert.CollectT) {
		p.space.Read(c, p.Pod, pod)
		require.Nil(c, pod.DeletionTimestamp)
		require.NotEmpty(c, pod.Status.ContainerStatuses, "pod %s: %v", p.Pod, pod.Status.Conditions)

		status := pod.Status.ContainerStatuses[0]
		assert.True(c, status.Ready, "pod %s: %v", p.Pod, &status.State)
	})
	return pod
}

// Restart deletes the server's pod, and waits until the next one is ready.
func (p *Postgres) Restart() *Pod {
	p.space.T.Helper()
	p.space.Remove(p.Ready())
	return p.Ready()
}

// Check waits until the server takes new commits, and then requires every row that it has ever acknowledged.
// It returns their number.
func (p *Postgres) Check() int {
	t := p.space.T
	t.Helper()
	p.Ready()

	rows := p.load.awaitMore()

	p.RequireRows(rows)
	return len(rows)
}

// Acknowledged returns the rows that the server has acknowledged so far.
func (p *Postgres) Acknowledged() []string {
	rows, _ := p.load.progress()
	return rows
}

// RequireRows requires the server to have the rows.
func (p *Postgres) RequireRows(rows []string) {
	t := p.space.T
	t.Helper()
	require.NotEmpty(t, rows)
	stored := p.space.In(p.Pod, `psql -XAt -c 'SELECT id FROM commits WHERE body = repeat(md5(id::text), 8)'`)
	require.Empty(t, missingRows(rows, stored), "these of the %d acknowledged rows are lost", len(rows))
}

// Modes returns the mode and owner of the volume's root, PGDATA and the key, one to a line, as in "700 999:999".
func (p *Postgres) Modes() string {
	p.space.T.Helper()
	return p.space.In(p.Pod, fmt.Sprintf(`stat -c '%%a %%u:%%g' %s "$PGDATA" "$PGDATA/server.key"`, PostgresMount))
}

func (p *Postgres) showLogIfFailed() {
	if p.space.T.Failed() {
		log, err := p.space.Try("kubectl", "-n", p.space.Name, "logs", p.Pod, "--tail=15")
		p.space.T.Logf("PostgreSQL's log (%v):\n%s", err, log)
	}
}
