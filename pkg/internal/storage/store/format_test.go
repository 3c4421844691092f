package store

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/durable"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/state"
	"github.com/localpath-csi/localpath/pkg/internal/storage/tree"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Every release must open testdata/format1 whole. Never edit it: add a sample beside it.
func TestFormat1Opens(t *testing.T) {
	n := newNode(t, "a")
	n.Close()
	n.remove(n.path("state"))
	n.remove(n.path("a", volume.OwnDir, "pool.json"))
	require.NoError(t, os.CopyFS(n.dir, os.DirFS("testdata/format1")))
	memory, err := state.Load(n.path("state"))
	require.NoError(t, err)
	require.Equal(t, "n1", memory.BoundTo())
	require.Equal(t, []volume.PoolConfig{
		{Name: "a", Path: "/mnt/a", RequireMount: true, Reserved: &volume.Amount{Percent: 10}, Overcommit: 1, Schedulable: true},
	}, memory.Config())

	n.restart()
	n.requireIntact(Info{Ref: Ref{ID: "v"}})
	n.requireIntact(Info{Ref: Ref{ID: "s", Snapshot: true}})
	require.EqualValues(t, 1048576+28311552+8192, n.Pools()[0].Promised)
	image, _ := n.index.LookUp(Ref{ID: "image"})
	require.Equal(t, image.Footprint, image.Length(), "the geometry of images is part of the format")
	undeleted, err := n.Create(t.Context(), volume.Spec{Name: "deleted", Undelete: "dddddddd"})
	require.NoError(t, err)
	n.requireIntact(undeleted)

	// Writing a record again raises its format, and loses no field that this release knows.
	for _, id := range []volume.ID{"v", "image"} {
		i, _ := n.index.LookUp(Ref{ID: id})
		require.NoError(t, n.keeper.Save(&i, i.Record))
		want, err := durable.Load[map[string]any](filepath.Join("testdata/format1/a", record.VolumesDir, string(id)+record.Suffix))
		require.NoError(t, err)
		want["version"] = 3.0
		delete(want, "fromALaterRelease")
		got, err := durable.Load[map[string]any](i.RecordPath())
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestADocumentThatCannotBeReadIsNotReplaced(t *testing.T) {
	path := newNode(t, "a").path("document.json")
	for _, text := range []string{`{"version":4}`, "{"} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))

		require.Error(t, durable.Save(path, record.Marker{}))
		left, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, text, string(left))
	}
}

func FuzzStateAndMarker(f *testing.F) {
	for _, name := range []string{"state/node.json", "a/.localpath/pool.json"} {
		sample, err := os.ReadFile("testdata/format1/" + name)
		require.NoError(f, err)
		f.Add(sample)
	}
	dir, err := os.MkdirTemp("", "state") // Wine lacks what TempDir cleans up with.
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, tree.Remove(dir, func() error { return nil })) })
	f.Fuzz(func(t *testing.T, text []byte) {
		var header struct{ Version int }
		require.NoError(t, os.WriteFile(filepath.Join(dir, "node.json"), text, 0o600))
		_, stateErr := state.Load(dir)
		_, markerErr := durable.Decode[record.Marker](text)
		if json.Unmarshal(text, &header) != nil || header.Version < 1 || header.Version > 3 {
			require.Error(t, stateErr)
			require.Error(t, markerErr)
		}
	})
}

func FuzzRecord(f *testing.F) {
	sample, err := os.ReadFile("testdata/format1/a/.localpath/volumes/v.json")
	require.NoError(f, err)
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text []byte) {
		if rec, err := durable.Decode[record.Record](text); err == nil && rec.Validate(Ref{ID: "v"}) == nil {
			require.True(t, filepath.IsLocal(rec.Path) && filepath.IsLocal(rec.Incarnation))
			require.NotRegexp(t, `^\.(localpath)?(/|$)`, rec.Path)
		}
	})
}
