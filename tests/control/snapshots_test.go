package control_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestASnapshotOfAVanishedNodeCanBeDeleted(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	t.Cleanup(func() {
		s.Kubectl(t, "delete", "crd", "volumesnapshots.snapshot.storage.k8s.io", "volumesnapshotcontents.snapshot.storage.k8s.io", "--timeout=3m")
	})
	s.StartSnapshotController(t)
	s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	s.Volume(s.Bound("data"))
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
