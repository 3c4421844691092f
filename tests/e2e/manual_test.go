package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// It has a cluster of its own, and follows the pages as a new user would.
func TestTheManualsCommandsWork(t *testing.T) {
	h.Long(t)
	t.Parallel()
	s := &h.Space{Cluster: h.UpFor(t, h.Latest, 2), Name: "default", T: t}
	s.Do(t, "load-image", h.Project("dist", "localpath.tar"))
	requireOn := func(node string) {
		t.Helper()
		require.Equal(t, node, s.Running("db-0").Spec.NodeName)
		require.Equal(t, "kept", s.In("db-0", "cat /data/proof"))
	}

	s.Follow("docs/install.md", "kubectl apply")
	s.Claim("data-db-0", "localpath", "256Mi", h.On(n1))
	s.Follow("README.md", "kubectl apply")
	s.Running("db-0")
	s.Running("db-1")
	s.In("db-0", "echo kept >/data/proof")
	config := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(config, []byte("pools: {default: {path: /var/lib/localpath, requireMount: false}, "+
		"fast: {path: /mnt/fast, requireMount: false, reserved: 50%}}"), 0o600))
	s.Follow("docs/pools.md", "kubectl -n localpath-system create configmap", "config.yaml", config)

	s.StartSnapshotController(t)
	s.AddStore("offsite", s.StartS3Store(t).Settings)
	h.Eventually(t, func(c *assert.CollectT) { s.Kubectl(c, "get", "volumesnapshotclass", "localpath-atomic") })
	require.Regexp(t, `(?s)snapshot \S+ is ready.*backup \S+ is ready`, s.Follow("README.md", "localpath snapshot", "n2", n2))
	requireOn(n2)

	taken := regexp.MustCompile(`snapshot (data-db-0\S+) is ready`).FindStringSubmatch(s.Follow("docs/snapshots.md", "localpath snapshot"))
	s.In("db-0", "echo lost >/data/proof")
	s.Follow("docs/snapshots.md", "localpath rollback", "SNAPSHOT", taken[1])
	requireOn(n2)
	require.Regexp(t, `(?s)Nothing is wrong.*data-db-0.*fast`, s.Follow("docs/repair.md", "localpath doctor", "n2", n2))

	s.Follow("docs/moves.md", "localpath move", "n2", n2)
	requireOn(n1)
	require.Contains(t, s.Follow("docs/moves.md", "kubectl get localpathmoves"), "deleted")
	require.Contains(t, s.Follow("docs/moves.md", "localpath evacuate", "n1", n1), "can be taken away")
	requireOn(n2)

	require.Contains(t, s.Follow("docs/reference.md", "kubectl wait"), "condition met")
	require.Contains(t, s.Follow("docs/reference.md", "kubectl -n localpath-system logs"), "reason=")

	s.Follow("docs/placement.md", "kubectl patch csidriver")
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, s.Kubectl(c, "get", "-A", "csistoragecapacities", "-o", "name"))
	})
}

func TestTheOtherWaysToInstallWork(t *testing.T) {
	t.Parallel()
	s := &h.Space{Cluster: h.UpFor(t, h.Latest, 0), Name: "default", T: t}
	s.Follow("docs/install.md", "helm upgrade")
	require.Contains(t, s.Kubectl(t, "-n", h.System, "get", "daemonset", "-o", "wide"), "registry.example.test/localpath")

	bin := t.TempDir()
	s.Follow("docs/install.md", "install bin/localpath", "/usr/local/bin", bin)
	require.Contains(t, h.Run(t, bin+"/kubectl-localpath", "--help"), "kubectl localpath")

	dir := h.TempDir(t)
	standalone := strings.NewReplacer("localpath node", h.Binary()+" node", "/run/", dir+"/", "/var/lib/", dir+"/", "/mnt/data", h.NewTmpfs(t, 10*h.MiB)).
		Replace(h.Documented(t, "docs/install.md", "localpath node"))
	h.StartProcess(t, "sh", "-c", "exec "+standalone)
	_, err := csi.NewControllerClient(h.Dial(t, "unix://"+dir+"/csi.sock")).CreateVolume(t.Context(), h.Kind{}.Request("v", h.MiB), grpc.WaitForReady(true))
	require.NoError(t, err)

	state := filepath.Join(dir, "cluster")
	nodes := s.Follow("docs/contributing.md", "tests/cluster/cluster", "tests/cluster/cluster", fmt.Sprint("CLUSTER_OWNER=", os.Getpid(), " CLUSTER_STATE=", state, " tests/cluster/cluster"))
	require.Contains(t, nodes, n1)
	require.NoDirExists(t, state)
}

func TestANewUsersPathWorks(t *testing.T) {
	h.Long(t)
	t.Parallel()
	s := &h.Space{Cluster: h.UpFor(t, h.Latest, 2), Name: "default", T: t}
	s.Do(t, "load-image", h.Project("dist", "localpath.tar"))
	s.Claim("data-db-0", "localpath", "256Mi", h.On(n1))
	require.Contains(t, s.Follow("docs/start.md", "kubectl apply -k", "/usr/local/bin", t.TempDir()), "data-db-1")
	s.In("db-0", "echo kept >/data/proof")

	s.StartSnapshotController(t)
	require.Regexp(t, `backup \S+ is ready`, s.Follow("docs/start.md", "kubectl -n localpath-system create secret", "offsite.env", envFile(t, s.StartS3Store(t))))
	s.Follow("docs/start.md", "localpath set")
	s.Listed(`data-db-0 +n2\S* .* Standby,Lag`)

	s.Follow("docs/start.md", "node=n1", "n1", n1)
	require.Equal(t, n2, s.Running("db-0").Spec.NodeName)
	require.Equal(t, "kept", s.In("db-0", "cat /data/proof"))
}
