package retention

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster/clustertest"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
)

func TestABackupWithoutItsSnapshotCountsOnlyAsTheServerHasIt(t *testing.T) {
	content := func(name, namespace string, policy snapshotv1.DeletionPolicy) client.Object {
		return &snapshotv1.VolumeSnapshotContent{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{series.Label: "nightly"}},
			Spec: snapshotv1.VolumeSnapshotContentSpec{
				DeletionPolicy: policy, VolumeSnapshotRef: corev1.ObjectReference{Namespace: namespace, UID: types.UID(name)},
			},
		}
	}
	const retain, remove = snapshotv1.VolumeSnapshotContentRetain, snapshotv1.VolumeSnapshotContentDelete
	view := clustertest.View(
		content("kept", "shop", retain), content("live", "shop", retain), content("foreign", "blog", retain),
		content("gone", "shop", retain), content("given-up", "shop", retain))
	server := clustertest.View(
		content("kept", "shop", retain), content("live", "shop", retain), content("foreign", "blog", retain),
		content("given-up", "shop", remove))

	p := pruner{reconciler: reconciler{view}}
	kept, err := p.keptContentsOf(t.Context(), server, client.ObjectKey{Namespace: "shop", Name: "nightly"}, sets.New[types.UID]("live"))
	require.NoError(t, err)
	require.Len(t, kept, 1)
	require.Equal(t, "kept", kept[0].Name)
}
