package retention

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster/clustertest"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

func TestOnlyARetainedOrDoomedContentOutlivesItsSnapshot(t *testing.T) {
	content := &snapshotv1.VolumeSnapshotContent{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{series.Label: "nightly"}}}
	content.Spec.VolumeSnapshotRef.Namespace = "shop"

	content.Spec.DeletionPolicy = snapshotv1.VolumeSnapshotContentDelete
	assert.Empty(t, seriesIfKept(content))

	content.Spec.DeletionPolicy = snapshotv1.VolumeSnapshotContentRetain
	assert.Equal(t, []string{"shop/nightly"}, seriesIfKept(content))

	volumesnapshot.Doom(content)
	assert.Equal(t, []string{"shop/nightly"}, seriesIfKept(content))
}

func TestNoSeriesIsJudgedWhileItsNamespaceIsBeingDeleted(t *testing.T) {
	ending := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", DeletionTimestamp: new(metav1.Now()), Finalizers: []string{"kubernetes"}}}
	p := pruner{reconciler: reconciler{clustertest.View(ending)}}

	_, err := p.confirmedMembersOf(t.Context(), client.ObjectKey{Namespace: "shop", Name: "nightly"})
	require.ErrorIs(t, err, errNamespaceEnds)
	require.NoError(t, p.checkNotEnding(t.Context(), "gone"), "a deleted namespace's backups are pruned in their turn")
}
