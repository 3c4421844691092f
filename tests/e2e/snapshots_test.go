package e2e_test

import (
	"os/exec"
	"strconv"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestSnapshots(t *testing.T) {
	t.Parallel()
	// The driver has been running without the CRDs until now.
	cluster.StartSnapshotController(t)
	for name, test := range map[string]func(*testing.T, *h.Space){
		"restore after the source is gone": checkRestore, "a database under load": checkDatabase,
		"imported by a backup tool": checkImport, "the examples": checkExamples,
		"PostgreSQL rolled back and forward": checkRollback, "the CronJob": checkCronJob,
		"a rollback that its pods' budget rules out": checkSharedUnderBudget,
	} {
		t.Run(name, func(t *testing.T) { test(t, parallel(t)) })
	}
}

func checkRestore(t *testing.T, s *h.Space) {
	t.Helper()
	pod := writer(s, "localpath", onNode("n1"))
	const checksums = "cd /data; sha256sum proof random"
	sums := s.In("data", "head -c 5000000 /dev/urandom >/data/random; "+checksums)
	snapshot := s.Snapshot("s", "data", "required")
	_, object := s.Taken("s")
	require.True(t, *object.Status.Atomic)
	s.In("data", "echo overwritten | tee /data/proof >/data/random")
	source := s.Bound("data")
	s.Remove(pod)
	s.Remove(&h.Claim{ObjectMeta: s.Meta("data")})
	s.AwaitGone(source)

	s.Claim("small", "localpath", "1Mi", h.From("VolumeSnapshot", "s"))
	s.Event("small", "has size 64Mi, but the claim asks for 1Mi")
	s.Remove(&h.Claim{ObjectMeta: s.Meta("small")})
	s.Claim("data", "localpath", "128Mi", h.From("VolumeSnapshot", "s"))
	requireProof(s, "restored", h.Preferring(n2))
	require.Equal(t, sums, s.In("restored", checksums))
	s.Remove(snapshot)
	s.AwaitGone(object)
	s.Shell(t, "n1", "test ! -e "+object.Status.Path)
}

func checkDatabase(t *testing.T, s *h.Space) {
	t.Helper()
	sqlite, err := exec.LookPath("sqlite3")
	require.NoError(t, err)
	s.Do(t, "make-image", "localhost/sqlite:1", sqlite)
	withSQLite := func(pod *h.Pod) { pod.Spec.Containers[0].Image = "localhost/sqlite:1" }
	writer(s, "localpath-strict", withSQLite, func(pod *h.Pod) {
		// Each transaction keeps the sum at zero.
		pod.Spec.Containers[0].Command = []string{"sh", "-ec", `(echo 'create table t(n, pad); create index i on t(pad);'
			while sleep 0.01; do echo 'begin; insert into t values (1, randomblob(99)); insert into t values (-1, randomblob(99)); commit;'; echo '.shell echo >>/tmp/commits'; done) | sqlite3 /data/db`}
	})
	commits := func() int {
		count, _ := strconv.Atoi(s.In("data", "cat /tmp/commits | wc -l"))
		return count
	}
	h.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, commits(), 20) })
	s.Snapshot("s", "data", "required")
	_, object := s.Taken("s")
	require.True(t, *object.Status.Atomic)
	then := commits()
	h.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, commits(), then, "the database goes on") })
	s.Claim("copy", "localpath-strict", "64Mi", h.From("VolumeSnapshot", "s"))
	s.Pod("copy", withSQLite, h.Using("copy"))
	s.Running("copy")
	require.Equal(t, "ok\n0|1", s.In("copy", "sqlite3 /copy/db 'pragma integrity_check; select sum(n), count(*) >= 40 from t'"))
}

func checkImport(t *testing.T, s *h.Space) {
	t.Helper()
	writer(s, "localpath", onNode("n2"))
	original := s.Snapshot("s", "data", "preferred")
	content, object := s.Taken("s")

	backup := cluster.NewSpace(t)
	imported := &snapshotv1.VolumeSnapshot{ObjectMeta: backup.Meta("s"), Spec: snapshotv1.VolumeSnapshotSpec{
		Source: snapshotv1.VolumeSnapshotSource{VolumeSnapshotContentName: &backup.Name},
	}}
	backup.Add(imported)
	backup.Add(&snapshotv1.VolumeSnapshotContent{ObjectMeta: metav1.ObjectMeta{Name: backup.Name}, Spec: snapshotv1.VolumeSnapshotContentSpec{
		Driver: h.DriverName, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
		Source:            snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: content.Status.SnapshotHandle},
		VolumeSnapshotRef: corev1.ObjectReference{Namespace: backup.Name, Name: "s"},
	}})
	backup.Taken("s")
	// The data stays for as long as any content stands for it.
	s.Remove(original)
	s.AwaitGone(content)
	backup.Claim("data", "localpath", "64Mi", h.From("VolumeSnapshot", "s"))
	requireProof(backup, "mover", h.Preferring(n1))
	backup.Remove(imported)
	s.AwaitGone(&api.LocalPathSnapshot{ObjectMeta: object.ObjectMeta})
	s.Shell(t, "n2", "test ! -e "+object.Status.Path)
}

func checkExamples(t *testing.T, s *h.Space) {
	t.Helper()
	s.Apply("pod.yaml")
	s.Running("notes")
	started := s.In("notes", "cat /data/started")
	s.Apply("snapshot.yaml")
	s.Apply("clone.yaml")
	s.Pod("reader", h.Using("notes-restored"), h.Using("notes-clone"))
	s.Running("reader")
	require.Equal(t, started+"\n"+started, s.In("reader", "cat /notes-restored/started /notes-clone/started"))
}

func TestAClonesPodIsNotTiedToItsSource(t *testing.T) {
	s := parallel(t)
	writer(s, "localpath", onNode("n1"), func(pod *h.Pod) {
		pod.Spec.Containers[0].Command = []string{"sh", "-c", "trap exit TERM; while sleep 0.05; do date >/data/busy; done"}
	})
	for label, node := range map[string]string{"n1": n1, "n2": n2} {
		s.Pod(label, h.Using(label), onNode(label))
		s.Claim(label, "localpath", "64Mi", h.From("PersistentVolumeClaim", "data"))
		require.Equal(t, node, s.Running(label).Spec.NodeName)
		require.Equal(t, "kept", s.In(label, "cat /"+label+"/proof"))
		require.True(t, *s.Volume(s.Bound(label)).Status.Atomic)
	}
}
