package soak_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// verify finishes what was cut off, as Kubernetes would, and checks all that the driver has promised.
func (c caller) verify(t *testing.T, pool, address string) {
	t.Helper()
	ctx := t.Context()
	for _, f := range append(c.matching("", present), c.matching("", unsure)...) {
		h.Eventually(t, func(ct *assert.CollectT) { assert.NoError(ct, c.unpublish(ctx, f.Name)) })
	}
	for _, f := range c.matching("", unsure) {
		require.NoError(t, c.remove(ctx, f))
	}
	sizes := c.sizes(t)
	require.Len(t, sizes, len(c.matching("", present)), "only what was acknowledged exists: %v", sizes)
	for _, f := range c.matching("", present) {
		require.GreaterOrEqual(t, sizes[f.Name], f.Size, f.Name)
		// A growth that was cut off may have been done.
		if f.Size < sizes[f.Name] {
			f.Size = sizes[f.Name]
			c.note(f, present)
		}
		if !f.Snapshot {
			require.NoError(t, c.check(ctx, f))
			continue
		}
		restored := fact{Name: "restored-" + f.Name, Kind: f.Kind, Size: f.Size, Seed: f.Seed}
		require.NoError(t, c.create(ctx, restored, &f))
		require.NoError(t, c.check(ctx, restored))
		require.NoError(t, c.remove(ctx, restored))
	}
	c.requireNoLeaks(t, pool, address)
}

func (c caller) sizes(t *testing.T) map[string]int64 {
	t.Helper()
	sizes := map[string]int64{}
	volumes, err := c.ListVolumes(t.Context(), &csi.ListVolumesRequest{})
	require.NoError(t, err)
	snapshots, err := c.ListSnapshots(t.Context(), &csi.ListSnapshotsRequest{})
	require.NoError(t, err)
	for _, entry := range volumes.GetEntries() {
		sizes[entry.GetVolume().GetVolumeId()] = entry.GetVolume().GetCapacityBytes()
	}
	for _, entry := range snapshots.GetEntries() {
		sizes[entry.GetSnapshot().GetSnapshotId()] = entry.GetSnapshot().GetSizeBytes()
	}
	return sizes
}

func glob(pool, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(pool, pattern))
	return paths
}

func (c caller) requireNoLeaks(t *testing.T, pool, address string) {
	t.Helper()
	var promised int64
	var owned, projects []string
	for _, path := range append(glob(pool, ".localpath/volumes/*.json"), glob(pool, ".localpath/snapshots/*.json")...) {
		var record struct {
			Path               string
			Footprint, Project int64
		}
		text, _ := os.ReadFile(path)
		require.NoError(t, json.Unmarshal(text, &record))
		if promised, owned = promised+record.Footprint, append(owned, path, filepath.Join(pool, record.Path)); record.Project != 0 {
			projects = append(projects, "#"+strconv.FormatInt(record.Project, 10))
		}
	}
	// A frozen filesystem would keep its loop device.
	h.Eventually(t, func(ct *assert.CollectT) {
		assert.ElementsMatch(ct, owned, append(glob(pool, "[^.]*"), glob(pool, ".localpath/*/*")...))
		assert.Empty(ct, h.LoopsOn(pool))
		assert.NotRegexp(ct, "/pods/|/scratch/", strings.Join(h.MountsUnder(ct, filepath.Dir(pool), c.Dir), " "))
	})
	if inGuest() {
		require.ElementsMatch(t, projects, h.LimitedProjects(t, filepath.Dir(pool)))
	}
	_, metrics := h.Fetch(t, address, "/metrics")
	reported, _ := strconv.ParseFloat(regexp.MustCompile(`localpath_pool_promised_bytes{.*} (.*)`).FindStringSubmatch(metrics)[1], 64)
	require.Equal(t, promised, int64(reported), "reservations equal a recount")
}
