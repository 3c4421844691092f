// Package retention deletes the VolumeSnapshots that have had their time: those that their series no longer keeps, those
// that have expired or whose borrowed room is needed, and the imports of restores that have ended. It never deletes one that a claim still waits for.
package retention

import (
	"context"
	"errors"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// recheck is for a snapshot that stays only until a claim is filled.
const recheck = 30 * time.Second

type reconciler struct{ *cluster.View }

// Add registers the reconcilers. The VolumeSnapshot API must be installed.
func Add(ctx context.Context, mgr manager.Manager, view *cluster.View) error {
	r := reconciler{view}
	ifExpiring := kube.Keys(func(_ context.Context, snapshot *snapshotv1.VolumeSnapshot) []client.ObjectKey {
		if snapshot.Annotations[volumesnapshot.ExpiresAnnotation] == "" {
			return nil
		}
		return []client.ObjectKey{client.ObjectKeyFromObject(snapshot)}
	})
	return errors.Join(
		addPruning(ctx, mgr, r),
		kube.NewController(mgr, "expiry", 1).Watches(&snapshotv1.VolumeSnapshot{}, ifExpiring).Complete(kube.Step(r.expire)),
		kube.NewController(mgr, "borrowed-room", 1).Watches(&api.LocalPathNode{}, kube.Name(client.Object.GetName), cluster.Changes(isStrained)).
			Complete(kube.Step(r.giveBack)),
		kube.NewController(mgr, "imports", 1).Watches(&snapshotv1.VolumeSnapshotContent{}, kube.Names(r.importsConcerning)).Complete(kube.Step(r.endImport)),
	)
}

// wantedIn returns the names of the VolumeSnapshots that a namespace's claims are yet to be filled from.
func (r reconciler) wantedIn(ctx context.Context, reader client.Reader, namespace string) (map[string]bool, error) {
	var claims corev1.PersistentVolumeClaimList
	err := reader.List(ctx, &claims, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	wanted := map[string]bool{}
	for i := range claims.Items {
		wanted[volumesnapshot.WantedBy(&claims.Items[i])] = true
	}
	return wanted, err
}

// free deletes a VolumeSnapshot, or a kept backup's content, with its data. Retain guards against an accident, and this is none.
func (r reconciler) free(ctx context.Context, object client.Object, why string) (err error) {
	content, _ := object.(*snapshotv1.VolumeSnapshotContent)
	if snapshot, isSnapshot := object.(*snapshotv1.VolumeSnapshot); isSnapshot {
		content, err = r.contentOf(ctx, snapshot)
		// The policy of a content that an admin has written stands.
		if content != nil && content.Spec.Source.VolumeHandle == nil {
			content = nil
		}
	}
	if err == nil && content != nil {
		err = kube.Change(ctx, r, content, func() { volumesnapshot.Doom(content) })
	}
	if err != nil {
		return err
	}
	return kube.DeleteByUID(ctx, r.Logging("Deleted a snapshot with its data", why), object)
}

// contentOf returns nil unless the snapshot is bound to a content of ours.
func (r reconciler) contentOf(ctx context.Context, snapshot *snapshotv1.VolumeSnapshot) (*snapshotv1.VolumeSnapshotContent, error) {
	name := ptr.Deref(ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{}).BoundVolumeSnapshotContentName, "")
	content, err := kube.Find[snapshotv1.VolumeSnapshotContent](ctx, r.Server, "", name)
	if content == nil || content.Spec.VolumeSnapshotRef.UID != snapshot.UID || !volume.IsDriver(content.Spec.Driver) {
		return nil, err
	}
	return content, nil
}

func (r reconciler) expire(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	snapshot, err := kube.Find[snapshotv1.VolumeSnapshot](ctx, r.Server, key.Namespace, key.Name)
	if snapshot == nil || snapshot.DeletionTimestamp != nil || snapshot.Annotations[volumesnapshot.ExpiresAnnotation] == "" {
		return 0, err
	}
	expires, err := time.Parse(time.RFC3339, snapshot.Annotations[volumesnapshot.ExpiresAnnotation])
	if err != nil {
		r.Events.Warn(snapshot, "InvalidAnnotation", "The snapshot is kept, since %s is no time such as 2026-12-27T03:00:00Z", volumesnapshot.ExpiresAnnotation)
		return 0, nil //nolint:nilerr // Trying again would not mend it.
	}
	if left := time.Until(expires); left > 0 {
		return left, nil
	}

	wanted, err := r.wantedIn(ctx, r.Server, key.Namespace)
	if err != nil || wanted[key.Name] {
		return recheck, err
	}
	// Anyone can copy the annotation to a snapshot that an admin has imported, and only an admin can doom that one's content.
	content, err := r.contentOf(ctx, snapshot)
	if content == nil || (content.Spec.Source.VolumeHandle == nil && !metav1.HasAnnotation(content.ObjectMeta, volumesnapshot.DoomedAnnotation)) {
		return 0, err
	}
	return 0, r.free(ctx, snapshot, "it has expired")
}
