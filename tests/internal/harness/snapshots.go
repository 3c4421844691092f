package harness

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Snapshot asks for a snapshot of a claim, with a class whose atomic parameter is as given.
func (s *Space) Snapshot(name, claim, atomic string) *snapshotv1.VolumeSnapshot {
	s.T.Helper()
	class := &snapshotv1.VolumeSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name + "-" + name}, Driver: DriverName,
		DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete, Parameters: map[string]string{"atomic": atomic},
	}
	s.Add(class)
	snapshot := &snapshotv1.VolumeSnapshot{ObjectMeta: s.Meta(name), Spec: snapshotv1.VolumeSnapshotSpec{
		VolumeSnapshotClassName: &class.Name, Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &claim},
	}}
	s.Add(snapshot)
	return snapshot
}

// Taken waits until a snapshot is ready, and returns its content and our object.
func (s *Space) Taken(name string) (*snapshotv1.VolumeSnapshotContent, *api.LocalPathSnapshot) {
	s.T.Helper()
	content, object := &snapshotv1.VolumeSnapshotContent{}, &api.LocalPathSnapshot{}
	Eventually(s.T, func(c *assert.CollectT) {
		var snapshot snapshotv1.VolumeSnapshot
		s.Read(c, name, &snapshot)
		require.True(c, snapshot.Status != nil && snapshot.Status.ReadyToUse != nil && *snapshot.Status.ReadyToUse, "snapshot %s", name)
		s.Read(c, *snapshot.Status.BoundVolumeSnapshotContentName, content)
		s.Read(c, *content.Status.SnapshotHandle, object)
		assert.Equal(c, api.PhaseReady, object.Status.Phase)
	})
	return content, object
}
