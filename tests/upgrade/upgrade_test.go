// Package upgrade_test takes a cluster that is full of the last release's data forward to this code.
package upgrade_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m.Run) }

func TestUpgrade(t *testing.T) {
	if !h.HasRelease() {
		t.Logf("NO UPGRADE WAS RUN: git history lacks %s. Only the checked-in samples of what it stored are opened.", h.ReleasedCommit)
		openSamples(t)
		return
	}

	site := newSite(t)
	old, current := site.released, site.current
	site.apply(t, old, old)
	site.awaitVersions(t, old, old, old)

	var tenants []*tenant
	for _, node := range nodes {
		tenants = append(tenants, newTenant(t, site, node))
	}
	onEachNode := func(t *testing.T, work func(*tenant)) {
		t.Helper()
		var running sync.WaitGroup
		for _, tenant := range tenants {
			running.Go(func() { t.Run(tenant.node.label, func(t *testing.T) { work(tenant.in(t)) }) })
		}
		running.Wait()
	}
	require.True(t, t.Run("fill", func(t *testing.T) { onEachNode(t, (*tenant).fill) }))

	for _, stage := range []struct {
		name string
		move func(t *testing.T)
		// What runs afterwards.
		controller, n1, n2 release
	}{
		{"forward", func(t *testing.T) {
			site.apply(t, current, current)
			site.restart(t, nodes...)
		}, current, current, current},
	} {
		passed := t.Run(stage.name, func(t *testing.T) {
			stage.move(t)
			site.awaitVersions(t, stage.controller, stage.n1, stage.n2)
			onEachNode(t, (*tenant).work)
		})
		require.True(t, passed, "each stage builds on the last")
	}

	t.Run("mounted afresh", func(t *testing.T) { onEachNode(t, (*tenant).moveOut) })
}

func openSamples(t *testing.T) {
	t.Helper()
	for test, dir := range map[string]string{
		"TestFormat1Opens":              "./pkg/internal/storage/store",
		"TestStoredObjectsAreReadWhole": "./pkg/api/v1",
	} {
		output := h.Run(t, "go", "-C", h.Project(), "test", "-count=1", "-vet=off", "-v", "-run", "^"+test+"$", dir)
		require.Contains(t, output, "--- PASS: "+test)
	}
}
