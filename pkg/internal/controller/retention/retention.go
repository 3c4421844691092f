// Package retention deletes the VolumeSnapshots that have had their time: those that their series no longer keeps, those
// that have expired or whose borrowed room is needed, and the imports of restores that have ended. It never deletes one that a claim still waits for.
package retention

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// recheck is for a snapshot that stays only until a claim is filled.
const recheck = 30 * time.Second

type reconciler struct{ *cluster.View }

// Add registers the reconcilers. The VolumeSnapshot API must be installed.
func Add(mgr manager.Manager, view *cluster.View) error {
	r := reconciler{view}
	ofSeries := kube.Keys(func(_ context.Context, snapshot *snapshotv1.VolumeSnapshot) []client.ObjectKey {
		if snapshot.Annotations[series.KeepAnnotation] == "" {
			return nil
		}
		return []client.ObjectKey{{Namespace: snapshot.Namespace, Name: snapshot.Labels[series.Label]}}
	})
	ifExpiring := kube.Keys(func(_ context.Context, snapshot *snapshotv1.VolumeSnapshot) []client.ObjectKey {
		if snapshot.Annotations[volumesnapshot.ExpiresAnnotation] == "" {
			return nil
		}
		return []client.ObjectKey{client.ObjectKeyFromObject(snapshot)}
	})
	return errors.Join(
		kube.NewController(mgr, "series", 1).Watches(&snapshotv1.VolumeSnapshot{}, ofSeries).Complete(kube.Step(r.prune)),
		kube.NewController(mgr, "expiry", 1).Watches(&snapshotv1.VolumeSnapshot{}, ifExpiring).Complete(kube.Step(r.expire)),
		kube.NewController(mgr, "borrowed-room", 1).Watches(&api.LocalPathNode{}, kube.Name(client.Object.GetName), cluster.Changes(isStrained)).
			Complete(kube.Step(r.giveBack)),
		kube.NewController(mgr, "imports", 1).Watches(&snapshotv1.VolumeSnapshotContent{}, kube.Names(r.importsConcerning)).Complete(kube.Step(r.endImport)),
	)
}

func (r reconciler) prune(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	v, err := r.judge(ctx, r.View, key)
	// A deletion goes by the server, since the cache may show a newer run that is gone.
	if err == nil && len(v.Doomed) > 0 {
		v, err = r.judge(ctx, r.Server, key)
	}
	if err != nil || v.Newest == nil {
		return 0, err
	}

	// The outcome is written first, since afterwards nothing would show what was deleted.
	if err := r.noteOutcome(ctx, v); err != nil {
		return 0, err
	}
	for _, doomed := range v.Doomed {
		err = errors.Join(err, r.free(ctx, doomed.Object, "its series no longer keeps it"))
	}
	if v.IsDeferred {
		return recheck, err
	}
	return 0, err
}

func (r reconciler) judge(ctx context.Context, reader client.Reader, key client.ObjectKey) (series.Verdict, error) {
	var snapshots snapshotv1.VolumeSnapshotList
	var kept snapshotv1.VolumeSnapshotContentList
	ofSeries := client.MatchingLabels{series.Label: key.Name}
	wanted, err := r.wantedIn(ctx, reader, key.Namespace)
	err = errors.Join(err, reader.List(ctx, &snapshots, client.InNamespace(key.Namespace), ofSeries), reader.List(ctx, &kept, ofSeries))

	var members []series.Member
	live := map[types.UID]bool{}
	for i := range snapshots.Items {
		live[snapshots.Items[i].UID] = true
		member := series.Of(&snapshots.Items[i])
		member.IsWanted = wanted[snapshots.Items[i].Name]
		members = append(members, member)
	}
	for _, held := range backup.All(kept.Items) {
		ref := held.Content.Spec.VolumeSnapshotRef
		isRetained := held.Content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentRetain
		// One that is doomed has had its policy changed, and may have yet to be deleted.
		isKept := !live[ref.UID] && (isRetained || metav1.HasAnnotation(held.Content.ObjectMeta, volumesnapshot.DoomedAnnotation))
		if isKept && ref.Namespace == key.Namespace {
			members = append(members, series.OfKept(held))
		}
	}
	return series.Judge(members), err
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

func (r reconciler) noteOutcome(ctx context.Context, v series.Verdict) error {
	var names []string
	for _, doomed := range v.Doomed {
		names = append(names, doomed.Object.GetName())
	}
	outcome := "nothing is pruned"
	switch {
	case v.Damaged != "":
		outcome = fmt.Sprintf("nothing is pruned until a check passes, since backup %s is damaged: take a new backup, which mends the repository", v.Damaged)
		r.Events.Warn(v.Newest[0].Object, "NotPruned", "%s", outcome)
	case len(names) > 0:
		const longest = 4096
		outcome = volume.Shorten("deleting "+strings.Join(names, ", "), longest)
	}

	for _, member := range v.Newest {
		snapshot, isSnapshot := member.Object.(*snapshotv1.VolumeSnapshot)
		if !isSnapshot || metav1.HasAnnotation(snapshot.ObjectMeta, series.PrunedAnnotation) {
			continue
		}
		if err := kube.Change(ctx, r, snapshot, func() { metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, series.PrunedAnnotation, outcome) }); err != nil {
			return err
		}
	}
	return nil
}

// free deletes a VolumeSnapshot, or a kept backup's content, with its data. Retain guards against an accident, and this is none.
func (r reconciler) free(ctx context.Context, object client.Object, why string) (err error) {
	content, _ := object.(*snapshotv1.VolumeSnapshotContent)
	if snapshot, isSnapshot := object.(*snapshotv1.VolumeSnapshot); isSnapshot {
		content, err = r.ownContentOf(ctx, snapshot)
	}
	if err == nil && content != nil {
		err = kube.Change(ctx, r, content, func() { volumesnapshot.Doom(content) })
	}
	if err != nil {
		return err
	}
	return kube.DeleteByUID(ctx, r.Logging("Deleted a snapshot with its data", why), object)
}

// ownContentOf returns nil for a content that an admin has written, whose policy stands.
func (r reconciler) ownContentOf(ctx context.Context, snapshot *snapshotv1.VolumeSnapshot) (*snapshotv1.VolumeSnapshotContent, error) {
	name := ptr.Deref(ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{}).BoundVolumeSnapshotContentName, "")
	content, err := kube.Find[snapshotv1.VolumeSnapshotContent](ctx, r.Server, "", name)
	if content == nil || content.Spec.VolumeSnapshotRef.UID != snapshot.UID || content.Spec.Source.VolumeHandle == nil || !volume.IsDriver(content.Spec.Driver) {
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
	if own, err := r.ownContentOf(ctx, snapshot); own == nil {
		return 0, err
	}
	return 0, r.free(ctx, snapshot, "it has expired")
}
