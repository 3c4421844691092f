// Package conformance_test runs Kubernetes' External Storage suite against each class that localpath ships.
// The suite is a program of its own, which tests/setup.sh builds from the module in the directory suite.
package conformance_test

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onsi/ginkgo/v2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	storagev1 "k8s.io/api/storage/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m.Run) }

func TestExternalStorage(t *testing.T) {
	h.Run(t, h.Project("tests", "setup.sh"), "conformance")
	cluster := h.UpFor(t, h.Latest, 2)
	require.NoError(t, cluster.Install())
	classes := classesToTest(t, cluster)

	cluster.AllowInlineVolumes(t, "1Gi")
	cluster.StartSnapshotController(t)
	loadImages(t, cluster)

	for _, class := range classes {
		t.Run(class, func(t *testing.T) {
			exceptions := exceptionsFor(t, class)
			specs := runSuite(t, cluster, class, exceptions)
			judge(t, specs, exceptions)
		})
	}
}

// classesToTest returns those that the install has made, or the one that was asked for.
func classesToTest(t *testing.T, cluster *h.Cluster) []string {
	t.Helper()
	var classes storagev1.StorageClassList
	require.NoError(t, cluster.List(t.Context(), &classes))

	var names []string
	for _, class := range classes.Items {
		names = append(names, class.Name)
	}
	require.NotEmpty(t, names)

	chosen := os.Getenv("LOCALPATH_CLASS")
	if chosen == "" {
		return names
	}
	require.Contains(t, names, chosen, "CLASS must be one of the shipped classes")
	return []string{chosen}
}

func focus() string { return os.Getenv("LOCALPATH_FOCUS") }

// program returns the path of one of the programs that were built from the suite's module.
func program(cluster *h.Cluster, name string) string {
	return filepath.Join(cluster.State, "tools", "conformance", name)
}

// runSuite returns what became of each test. The whole report is kept in dist/conformance.
func runSuite(t *testing.T, cluster *h.Cluster, class string, exceptions []exception) types.SpecReports {
	t.Helper()
	definition, err := os.ReadFile("driver.yaml")
	require.NoError(t, err)
	driver := filepath.Join(h.TempDir(t), "driver.yaml")
	require.NoError(t, os.WriteFile(driver, []byte(strings.ReplaceAll(string(definition), "CLASS", class)), 0o600))

	report := h.Project("dist", "conformance", class+".json")
	require.NoError(t, os.RemoveAll(report))

	args := []string{
		"--procs=4", "--timeout=2h", "--no-color", "--silence-skips",
		"--output-dir=" + filepath.Dir(report), "--json-report=" + filepath.Base(report),
		"--focus=External.Storage.*(" + cmp.Or(focus(), ".") + ")",
	}
	for _, e := range exceptions {
		args = append(args, "--skip="+e.tests.String())
	}
	args = append(args, program(cluster, "external-storage.test"), "--",
		"-kubeconfig="+cluster.Kubeconfig(), "-kubectl-path="+filepath.Join(cluster.State, "bin", "kubectl"),
		"-provider=skeleton", "-storage.testdriver="+driver, "-dump-logs-on-failure=false")

	ginkgo := h.Command(program(cluster, "ginkgo"), args...)
	ginkgo.Stdout, ginkgo.Stderr = os.Stdout, os.Stderr
	if err := ginkgo.Run(); err != nil {
		t.Errorf("the suite failed: %v", err)
	}

	text, err := os.ReadFile(report)
	require.NoError(t, err)
	var reports []types.Report
	require.NoError(t, json.Unmarshal(text, &reports))
	require.Len(t, reports, 1)
	return reports[0].SpecReports.WithLeafNodeType(types.NodeTypeIt)
}

// judge prints the counts for docs/figures.md, and fails a run that has tested nothing.
func judge(t *testing.T, specs types.SpecReports, exceptions []exception) {
	t.Helper()
	passed, failed := specs.WithState(types.SpecStatePassed), specs.WithState(types.SpecStateFailureStates)
	t.Logf("%d passed, %d failed", len(passed), len(failed))

	for _, spec := range failed {
		t.Errorf("%s:\n%s", spec.FullText(), spec.FailureMessage())
	}
	assert.NotZero(t, len(passed)+len(failed), "no test ran: FOCUS must match the name of one that applies")

	for _, e := range exceptions {
		others := func(spec types.SpecReport) bool { return !e.tests.MatchString(spec.FullText()) }
		leftOut := slices.DeleteFunc(slices.Clone(specs), others)
		t.Logf("%d left out: %s", len(leftOut), e.reason)
		assert.NotEmpty(t, leftOut, "no test has a name like %s any more", e.tests)
	}
}
