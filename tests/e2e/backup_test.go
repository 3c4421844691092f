package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// It has clusters of its own, since it destroys a node and then the cluster.
func TestPostgreSQLOutlivesItsNodeAndItsCluster(t *testing.T) {
	h.Long(t)
	t.Parallel()
	old := h.UpFor(t, h.Latest, 2)
	require.NoError(t, old.Install())
	store, snapshotController := old.StartS3Store(t), old.StartSnapshotController(t)
	s := old.NewSpace(t)
	s.ApplyChart("--set", "controller.recreateLostClaims=true", "--set", "controller.replicas=1")
	s.Kubectl(t, "-n", h.System, "patch", "deployment/localpath-controller", "-p", `{"spec":{"template":{"spec":{"nodeName":"`+n1+`"}}}}`)
	s.Kubectl(t, "-n", h.System, "rollout", "status", "deployment/localpath-controller", "--timeout=3m")

	class := s.Class(map[string]string{"nodeLoss": "restore", "nodeLossGrace": "2s"})
	for _, claim := range []string{"data-db-0", "wal-db-0", "data-unsaved-0", "log-unsaved-0"} {
		s.Claim(claim, class, "256Mi", h.On(n2))
	}
	statefulSet(s, "unsaved", class, n2, 1, appsv1.OrderedReadyPodManagement)
	database := s.StartPostgres("db", class, h.OnRootMismatch, h.WithWALClaim)
	modes, lost := database.Modes(), database.Ready()

	settings := envFile(t, store)
	s.Follow("docs/backups.md", "kubectl -n localpath-system create secret", "offsite.env", settings)
	acknowledged := database.Acknowledged()
	backups := s.Backup("statefulset/db")
	require.Len(t, backups, 2)
	require.Contains(t, s.Follow("docs/backups.md", "localpath backups", "BACKUP", backups[0]), "is whole")
	database.Check()
	requireNodesReadOnlyStores(s)

	t.Log("Its node is destroyed.")
	database.StopLoad()
	s.Do(t, "remove", "n2")
	deleteNode(s, n2)
	s.AwaitGone(lost)
	require.Equal(t, n1, database.Ready().Spec.NodeName)
	database.RequireRows(acknowledged)
	require.Equal(t, modes, database.Modes())
	s.In(database.Pod, "pg_amcheck --install-missing --heapallindexed postgres")
	s.Event("wal-db-0", `Restored: .*that is \w+ old`)

	t.Log("A replica with no backup waits, and does not start empty.")
	s.Event("data-unsaved-0", "NoBackup: .*there is no ready backup")
	require.Equal(t, n2, s.Volume(s.Bound("data-unsaved-0")).Spec.NodeName)

	t.Log("A new cluster has only the Secret.")
	snapshotController.Kill()
	s.Do(t, "remove", "n1")
	fresh := &h.Space{Cluster: h.UpFor(t, h.Latest, 1), Name: s.Name, T: t}
	store.MoveBeside(fresh.Cluster)
	require.NoError(t, fresh.Install())
	fresh.StartSnapshotController(t)
	fresh.Kubectl(t, "-n", h.System, "create", "secret", "generic", "offsite", "--from-env-file", settings)
	fresh.Class(nil, func(c *storagev1.StorageClass) { c.Name = class })
	require.Regexp(t, `(?s)data-db-0.*Ready.*wal-db-0.*Ready.*The claims are made`, fresh.Follow("docs/backups.md", "localpath restore"))

	database = database.ApplyIn(fresh)
	database.RequireRows(acknowledged)
	fresh.In(database.Pod, "pg_amcheck --install-missing --heapallindexed postgres")
}

// envFile is saved as an editor on Windows would.
func envFile(t *testing.T, store *h.Store) string {
	t.Helper()
	text, path := "\ufeff", filepath.Join(t.TempDir(), "offsite.env")
	for key, value := range store.Settings {
		text += fmt.Sprintf("%s=%s\r\n", key, value)
	}
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func requireNodesReadOnlyStores(s *h.Space) {
	t, node := s.T, as(s, "localpath-node")
	read := func(name string) error {
		return node.Get(t.Context(), client.ObjectKey{Namespace: h.System, Name: name}, &corev1.Secret{})
	}
	s.Add(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: h.System, Name: "unrelated"}})
	later := s.AddStore("later", map[string]string{"RESTIC_REPOSITORY": "/mnt/later"})
	h.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, read("later")) })
	require.ErrorContains(t, read("unrelated"), "forbidden")
	require.ErrorContains(t, node.List(t.Context(), &corev1.SecretList{}, client.InNamespace(h.System)), "forbidden")

	s.Merge(later, `{"data":{"RESTIC_REPOSITORY":null}}`)
	h.Eventually(t, func(c *assert.CollectT) { assert.ErrorContains(c, read("later"), "forbidden") })
}

// It has a cluster of its own, since it ends by uninstalling.
func TestDatabasesOutliveTheirNamespaceWithTheShippedDefaults(t *testing.T) {
	h.Long(t)
	t.Parallel()
	own := h.UpFor(t, h.Latest, 1)
	require.NoError(t, own.Install())
	own.StartSnapshotController(t)
	s := own.NewSpace(t)
	s.Kubectl(t, "-n", h.System, "create", "secret", "generic", "offsite", "--from-env-file", envFile(t, own.StartS3Store(t)))
	s.Kubectl(t, "apply", "-f", h.Project("examples", "backup-class.yaml"))
	postgres, maria := s.StartPostgres("db", "localpath", h.OnRootMismatch), s.StartMariaDB("maria", "localpath")
	require.Equal(t, "O_DIRECT", maria.Query("SELECT @@innodb_flush_method"))

	inMaria := maria.Acknowledged()
	s.Backup("statefulset/maria", "--keep=7")
	inPostgres := postgres.Acknowledged()
	s.Backup("statefulset/db", "--keep=7")
	maria.RequireRows(maria.Acknowledged())
	postgres.Check()
	maria.StopLoad()
	postgres.StopLoad()

	volumes := []*corev1.PersistentVolume{s.Bound("data-db-0"), s.Bound("data-maria-0")}
	s.Kubectl(t, "delete", "namespace", s.Name, "--timeout", h.Patience.String())
	for _, pv := range volumes {
		s.AwaitGone(pv)
	}
	require.Regexp(t, `(?s)data-db-0 .*Kept.*data-maria-0 .*Kept`, s.Localpath("backups", "-o", "wide"))

	s.Localpath("restore", "offsite", "-n", s.Name)
	maria.Apply()
	postgres = postgres.ApplyIn(s)
	postgres.RequireRows(inPostgres)
	s.In(postgres.Pod, "pg_amcheck --install-missing --heapallindexed postgres")
	maria.RequireRows(inMaria)
	require.Regexp(t, `status\s+OK`, maria.Query("CHECK TABLE commits EXTENDED"))

	t.Log("Uninstalling leaves the store's Secret, however often it is tried.")
	s.Kubectl(t, "-n", s.Name, "delete", "statefulsets,pods", "--all", "--timeout", h.Patience.String())
	for range 2 {
		_, err := s.Try("kubectl", "delete", "-k", h.Project("deploy"), "--ignore-not-found", "--timeout", h.Patience.String())
		require.ErrorContains(t, err, "it holds the Secrets of backup stores")
	}
	s.Kubectl(t, "-n", h.System, "get", "secret", "offsite")
}
