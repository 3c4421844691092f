// Package upgrade_test takes a cluster that is full of earlier releases' data and work to this code, under running pods.
// It goes by what an admin can see: kubectl, the commands, and the files on the nodes' disks.
package upgrade_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m.Run) }

func TestUpgrade(t *testing.T) {
	if !h.HasReleases() {
		t.Logf("NO UPGRADE WAS RUN: git history lacks %s. Only the checked-in samples of what it stored are opened.", h.FirstRelease)
		openSamples(t)
		return
	}

	site := newSite(t)
	n1, n2 := nodes[0], nodes[1]
	early, late, moves := newTenant(t, site, n1), newTenant(t, site, n2), newMoves(t, site)

	site.apply(t, site.first)
	site.awaitVersions(t, site.first, site.first, site.first)
	stage(t, "release "+h.FirstRelease, parts{"tenant": func(t *testing.T) { early.in(t).fill() }})

	site.apply(t, site.last)
	site.restart(t, n1, n2)
	site.awaitVersions(t, site.last, site.last, site.last)
	late.in(t).AddStore("offsite", site.StartS3Store(t).Settings)
	stage(t, "the last release", parts{
		"tenant": func(t *testing.T) {
			late.in(t).fill()
			late.backUp("directory", "ext4", "block")
		},
		"moves": func(t *testing.T) { moves.in(t).begin() },
	})
	moves.in(t).stopControllerInEachPhase()

	site.apply(t, site.current)
	site.restart(t, n2)
	site.awaitVersions(t, site.current, site.last, site.current)
	stage(t, "one node is left", parts{"tenant": func(t *testing.T) { early.in(t).workOnOldNode() }})

	site.restart(t, n1)
	site.awaitVersions(t, site.current, site.current, site.current)
	site.Kubectl(t, "delete", "crd", "localpathtransfers.localpath.io", "--timeout=1m")
	site.Kubectl(t, "wait", "--for=condition=Ready", "localpathnodes,localpathvolumes", "--all", "--timeout=3m")
	stage(t, "upgraded", parts{
		"early tenant": func(t *testing.T) { early.in(t).work() },
		"late tenant":  func(t *testing.T) { late.in(t).work() },
		"moves":        func(t *testing.T) { moves.in(t).end() },
	})

	stage(t, "everything is deleted", parts{
		"early tenant": func(t *testing.T) { early.in(t).leave() },
		"late tenant":  func(t *testing.T) { late.in(t).leave() },
		"moves":        func(t *testing.T) { deleteAll(moves.in(t).Space) },
	})
	requireNothingLeft(t, site)
	moves.in(t).checkOutcomes()
}

// parts are the subtests of a stage, by name.
type parts map[string]func(t *testing.T)

// stage runs its parts side by side.
func stage(t *testing.T, name string, all parts) {
	t.Helper()
	passed := t.Run(name, func(t *testing.T) {
		var running sync.WaitGroup
		for name, part := range all {
			running.Go(func() { t.Run(name, part) })
		}
		running.Wait()
	})
	require.True(t, passed, "each stage builds on the last")
}

func deleteAll(s *h.Space) {
	s.T.Helper()
	s.Kubectl(s.T, "-n", s.Name, "delete", "statefulsets,pods,volumesnapshots,pvc", "--all", "--timeout=3m")
}

func requireNothingLeft(t *testing.T, site *site) {
	t.Helper()
	const kinds = "pv,volumesnapshotcontents,localpathvolumes,localpathsnapshots,localpathreplicas"
	const files = "find " + poolPaths + " -mindepth 1 ! -path '*/.localpath' ! -name pool.json ! \\( -type d -regex '.*/.localpath/[^/]*' \\)"
	h.Eventually(t, func(c *assert.CollectT) {
		require.Empty(c, site.Kubectl(c, "get", kinds, "-o", "name"))
		require.Empty(c, site.Kubectl(c, "-n", h.System, "get", "configmaps", "-l", "localpath.io/journal=unfinished", "-o", "name"))
		require.Empty(c, site.Kubectl(c, "get", "localpathnodes", "-o", "jsonpath={..promised}"), "room that is still set aside")
		for _, n := range nodes {
			assert.Empty(c, site.Shell(c, n.label, files), "in the pools of %s", n.label)
		}
	})
}

func openSamples(t *testing.T) {
	t.Helper()
	for _, test := range []string{"TestFormat1Opens", "TestStoredObjectsAreReadWhole"} {
		output := h.Run(t, "go", "-C", h.Project(), "test", "-count=1", "-vet=off", "-v", "-run", "^"+test+"$", "./pkg/internal/storage/...", "./pkg/api/v1")
		require.Contains(t, output, "--- PASS: "+test)
	}
}
