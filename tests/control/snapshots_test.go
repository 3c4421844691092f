package control_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// startWithSnapshots is start with the snapshot API, and a bound claim named data.
func startWithSnapshots(t *testing.T) (*h.Space, h.Controller, *h.Machine) {
	t.Helper()
	s, controller, m := start(t, 10*h.MiB)
	t.Cleanup(func() {
		s.Kubectl(t, "delete", "crd", "volumesnapshots.snapshot.storage.k8s.io", "volumesnapshotcontents.snapshot.storage.k8s.io", "--timeout=3m")
	})
	s.StartSnapshotController(t)
	s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	s.Volume(s.Bound("data"))
	return s, controller, m
}

func TestDeletionsOfSnapshotObjectsThatTheWatchMissedAreHandled(t *testing.T) {
	s, controller, _ := startWithSnapshots(t)
	kept, dropped := s.Snapshot("kept", "data", "required"), s.Snapshot("dropped", "data", "required")
	_, keptObject := s.Taken("kept")
	content, droppedObject := s.Taken("dropped")
	controller.Blind(func() {
		s.Remove(keptObject)
		require.NoError(t, s.Delete(t.Context(), dropped))
		h.Eventually(t, func(c *assert.CollectT) {
			s.Read(c, content.Name, content)
			assert.NotNil(c, content.DeletionTimestamp)
		})
		s.Merge(content, `{"metadata":{"finalizers":null}}`)
		s.AwaitGone(dropped)
		s.Kubectl(t, "delete", "volumesnapshotclass", *dropped.Spec.VolumeSnapshotClassName)
	})

	_, rebuilt := s.Taken("kept")
	require.Equal(t, keptObject.Status.Path, rebuilt.Status.Path)
	s.Remove(kept)
	s.AwaitGone(rebuilt)
	require.NoDirExists(t, keptObject.Status.Path)
	require.DirExists(t, droppedObject.Status.Path, "a missing object orders nothing")
	require.NotContains(t, controller.Log(), "panic")
}

func TestASnapshotOfAVanishedNodeCanBeDeleted(t *testing.T) {
	s, _, m := startWithSnapshots(t)
	snapshot := s.Snapshot("s", "data", "required")
	_, object := s.Taken("s")
	m.Kill()
	s.Remove(m.Node)
	require.NoError(t, s.Delete(t.Context(), snapshot))
	s.Event("s", "NodeGone.*the deletion waits")
	s.Merge(&api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: m.ID}}, `{"spec":{"goneSince":"2020-01-01T00:00:00Z"}}`)
	s.AwaitGone(snapshot)
	require.DirExists(t, object.Status.Path)

	m.Join(s.Name+"-back", nil)
	s.AwaitGone(object)
	require.NoDirExists(t, object.Status.Path)
}
