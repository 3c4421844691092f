package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestSwitchingFromRancherWithTheChart(t *testing.T) {
	h.Long(t)
	const base = "/opt/local-path-provisioner"
	old := h.UpFor(t, "1.29.4", 2)
	s := old.NewSpace(t)
	old.Do(t, "rename", "n1", "n1", "n1")
	deleteNode(s, n1)
	old.Do(t, "load-image", h.Project("dist", "localpath.tar"))
	helm := func(flags ...string) {
		t.Helper()
		s.Helm(append([]string{"upgrade", "--install", "localpath", h.Project("deploy", "chart"), "-n", "kube-system"}, flags...)...)
		s.Kubectl(t, "-n", h.System, "rollout", "status", "daemonset/localpath-node", "--timeout=3m")
	}
	helm()

	t.Log("Replica 0 is stranded on a PV of rancher's, since its node's label is not its name. Replica 1 runs on one.")
	class := s.Class(nil, h.OfRancher)
	var files []string
	for i, node := range []string{"n2", "n1"} {
		dir := s.RancherPV(fmt.Sprint("data-db-", i), class, base, node, func(pv *corev1.PersistentVolume) {
			pv.Annotations["local.path.provisioner/selected-node"] = []string{n2, "n1"}[i]
		}).Spec.HostPath.Path
		files = append(files, old.Shell(t, node, "mkdir -pm 777 "+dir+"; cd "+dir+"; echo kept >proof; stat -c %i proof")+"\nkept")
	}
	manifest := h.Run(t, "sed", "s/^  replicas: 2/&\\n  podManagementPolicy: Parallel/", h.Project("examples", "statefulset.yaml"))
	file := filepath.Join(h.TempDir(t), "db.yaml")
	require.NoError(t, os.WriteFile(file, []byte(manifest), 0o600))
	s.Kubectl(t, "-n", s.Name, "apply", "-f", file)
	s.Running("db-1")
	s.Diagnosis(`reads the hostname values \["n2"\].* never finds node `+n2+".*localpath adopt", "-n", s.Name, "data-db-0")
	requireFiles := func() {
		t.Helper()
		for i, want := range files {
			s.Running(fmt.Sprint("db-", i))
			require.Equal(t, want, s.In(fmt.Sprint("db-", i), "stat -c %i /data/proof; cat /data/proof"))
		}
	}

	t.Log("The chart is upgraded to serve rancher's class, and the PVs are adopted.")
	s.Kubectl(t, "-n", h.System, "create", "configmap", "local-path-config", "--from-literal",
		`config.json={"nodePathMap":[{"node":"DEFAULT_PATH_FOR_NON_LISTED_NODES","paths":["`+base+`"]}]}`)
	switched := []string{"--set", "rancher.enabled=true", "--set", "poolRoots={/var/lib/localpath," + base + "}"}
	helm(switched...)
	h.Eventually(t, func(c *assert.CollectT) {
		_, err := s.CLI("adopt", "--class", class, "--restart-pods", "--dry-run")
		assert.NoError(c, err)
	})
	_, err := s.CLI("adopt", "--class", class)
	require.ErrorContains(t, err, "pod "+s.Name+"/db-1 uses it")
	require.Nil(t, s.Bound("data-db-0").Spec.CSI, "a refusal comes before any change")
	s.Localpath("adopt", "--class", class, "--restart-pods")
	requireFiles()
	s.Merge(&h.Claim{ObjectMeta: s.Meta("data-db-0")}, `{"spec":{"resources":{"requests":{"storage":"1Gi"}}}}`)
	s.Event("data-db-0", "The volume has grown to 1Gi")

	t.Log("A node is renamed, which this scheduler cannot follow until the controller has repinned the PV.")
	old.Do(t, "rename", "n1", "renamed", "renamed")
	deleteNode(s, "n1")
	s.Kubectl(t, "-n", s.Name, "delete", "pod", "db-1", "--force")
	idOf(s, "renamed")
	requireFiles()

	t.Log("Uninstalling keeps the data, and a new install serves it.")
	s.Helm("uninstall", "localpath", "-n", "kube-system", "--wait")
	s.Diagnosis("is there, but localpath is not installed\n[^\n]*deletes no data$", "-n", s.Name, "pod/db-0")
	requireFiles()
	helm(switched...)
	s.Remove(s.Running("db-0"))
	requireFiles()
	h.Eventually(t, func(c *assert.CollectT) {
		_, err := s.CLI("doctor")
		assert.NoError(c, err)
	})
}
