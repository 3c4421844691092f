package release_test

import (
	"context"
	"errors"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/release"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func shop(uid types.UID) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: uid}}
}

// ofGoneNode returns the release of node n1, which holds one claim.
func ofGoneNode(more ...client.Object) release.Release {
	disks := &api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: "id"}, Spec: api.NodeSpec{NodeName: "n1", GoneSince: new(metav1.Now())}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", UID: "claim"}}
	claim.Spec.VolumeName, claim.Spec.StorageClassName = "pv", new("localpath")

	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound}}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: volume.DriverName, VolumeHandle: "pv"}
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "data", UID: "claim"}
	pv.Spec.NodeAffinity = topology.ByHostname("id")
	pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Key = api.NodeIDLabel

	c := fake.NewClientBuilder().WithScheme(kube.Scheme()).WithObjects(append(more, disks, claim, pv, shop("first"))...).Build()
	return release.Release{Client: c, Spec: api.ReleaseSpec{Node: "n1"}}
}

func TestAClaimIsLeftAloneIfTheWorldHasChangedSinceThePlan(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	r, ctx := ofGoneNode(node), t.Context()
	claims, err := r.Plan(ctx)
	require.NoError(t, err)
	require.Len(t, claims, 1)

	restored := claims[0]
	restored.FromBackup = true
	require.ErrorContains(t, r.Step(ctx, restored), "the backup of claim data has gone")

	disks, err := kube.Find[api.LocalPathNode](ctx, r, "", "id")
	require.NoError(t, err)
	require.NoError(t, kube.Change(ctx, r, disks, func() { disks.Spec.GoneSince = nil }))
	require.ErrorContains(t, r.Step(ctx, claims[0]), "node n1 has come back")
	require.NoError(t, kube.Change(ctx, r, node, func() { node.Spec.Unschedulable = true }))
	require.ErrorContains(t, r.Step(ctx, claims[0]), "node n1 has come back", "a cordon is no leave to go on")

	require.NoError(t, kube.Change(ctx, r, disks, func() { disks.Spec.GoneSince = new(metav1.Now()) }))
	require.ErrorIs(t, r.Step(ctx, claims[0]), heal.ErrWaiting, "its replacement begins")
}

func TestAPVWithItsOwnPolicyAwaitsASuccessorInItsOwnNamespaceOnly(t *testing.T) {
	r, ctx := ofGoneNode(), t.Context()
	readPV := func() *corev1.PersistentVolume {
		pv, err := kube.Find[corev1.PersistentVolume](ctx, r, "", "pv")
		require.NoError(t, err)
		return pv
	}
	pv := readPV()
	require.NoError(t, kube.Change(ctx, r, pv, func() { pv.Annotations = map[string]string{"localpath.io/keep-deleted": "7d"} }))
	claims, err := r.Plan(ctx)
	require.NoError(t, err)
	for range 3 { // mark, remove the old claim, make the new one
		require.ErrorIs(t, r.Step(ctx, claims[0]), heal.ErrWaiting)
	}
	require.NoError(t, r.Step(ctx, claims[0]))

	healer := heal.Healer{Client: r.Client}
	require.NoError(t, healer.DropOnceSucceeded(ctx, readPV()))
	require.True(t, heal.AwaitsSuccessor(readPV()))

	require.NoError(t, errors.Join(r.Delete(ctx, shop("first")), r.Create(ctx, shop("second"))))
	require.NoError(t, healer.DropOnceSucceeded(ctx, readPV()))
	require.Nil(t, readPV())
}

func TestNoClaimStartsEmptyUntilEveryStoreHasAnswered(t *testing.T) {
	r := ofGoneNode(&snapshotv1.VolumeSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: "nas"}, Driver: volume.DriverName, Parameters: map[string]string{"store": "nas"},
	})
	planWith := func(status api.StoreTaskStatus, err error) ([]api.ReleasedClaim, error) {
		r.ListStore = func(context.Context, string, string) (api.StoreTaskStatus, error) { return status, err }
		return r.Plan(t.Context())
	}

	_, err := planWith(api.StoreTaskStatus{}, heal.ErrWaiting)
	require.ErrorIs(t, err, heal.ErrWaiting)
	for _, unsure := range []struct {
		status api.StoreTaskStatus
		err    error
	}{
		{err: errors.New("no Secret")},
		{status: api.StoreTaskStatus{Phase: api.TaskFailed}},
		{status: api.StoreTaskStatus{Phase: api.TaskDone, Unreadable: []api.UnreadableRepository{{}}}},
	} {
		claims, err := planWith(unsure.status, unsure.err)
		require.NoError(t, err)
		require.ErrorContains(t, release.Failure(claims), "it cannot be told whether")
	}

	claims, err := planWith(api.StoreTaskStatus{Phase: api.TaskDone}, nil)
	require.NoError(t, err)
	require.Contains(t, claims[0].Message, "an empty one")
}
