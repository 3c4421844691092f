package snapshot

import (
	"context"
	"errors"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/localpath-csi/localpath/pkg/internal/controller/stores"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/series"
)

// releaseBackup does not wait for the store. The task outlives the content.
func (j job) releaseBackup(ctx context.Context, c *content, handle kube.BackupHandle) error {
	if c.Spec.DeletionPolicy != snapshotv1.VolumeSnapshotContentDelete || !controllerutil.ContainsFinalizer(c, contentFinalizer) {
		return j.release(ctx, c)
	}

	// The cache may not show yet that the policy has changed, or that a second content names the backup.
	var all snapshotv1.VolumeSnapshotContentList
	if err := j.Server.List(ctx, &all); err != nil {
		return err
	}
	isAsRead := slices.ContainsFunc(all.Items, func(live content) bool { return live.UID == c.UID && live.ResourceVersion == c.ResourceVersion })
	if !isAsRead {
		return nil
	}
	others := slices.DeleteFunc(all.Items, func(other content) bool { return handleOf(&other) != handle.Snapshot || isReleased(&other) })

	isSwept, err := j.goesWithItsNamespace(ctx, c)
	switch {
	case err != nil:
	case isSwept:
		err = j.keepBackup(ctx, c)
	case len(others) == 0:
		err = stores.Forget(ctx, j, handle)
	default:
		err = j.passDeletionOn(ctx, others)
	}
	if err != nil {
		return err
	}
	return j.release(ctx, c)
}

// goesWithItsNamespace is true of a whole backup that nobody has deleted by name. A namespace takes its volumes along,
// which is just when their backups are needed.
func (j job) goesWithItsNamespace(ctx context.Context, c *content) (bool, error) {
	ref := c.Spec.VolumeSnapshotRef
	if kube.BackupIn(c) == nil || ref.UID == "" {
		return false, nil
	}
	namespace, err := kube.Find[corev1.Namespace](ctx, j.Server, "", ref.Namespace)
	if namespace == nil {
		return err == nil, err
	}
	if namespace.DeletionTimestamp == nil {
		return c.CreationTimestamp.Before(&namespace.CreationTimestamp), nil
	}
	return !c.DeletionTimestamp.Before(namespace.DeletionTimestamp), nil
}

// keepBackup makes a content that stands for the backup from now on, and that no VolumeSnapshot can take along.
func (j job) keepBackup(ctx context.Context, c *content) error {
	b, ref := kube.BackupIn(c), c.Spec.VolumeSnapshotRef
	handle := kube.BackupHandleOf(b).String()
	name := "kept-" + kube.Digest(handle)
	// The snapshot-controller gives its finalizer only to a content that is bound. Without it, a deletion would leave the data.
	meta := metav1.ObjectMeta{Name: name, Finalizers: []string{contentFinalizer}}
	kept := &content{ObjectMeta: meta, Spec: snapshotv1.VolumeSnapshotContentSpec{
		Driver: c.Spec.Driver, DeletionPolicy: snapshotv1.VolumeSnapshotContentRetain, SourceVolumeMode: c.Spec.SourceVolumeMode,
		Source:            snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &handle},
		VolumeSnapshotRef: corev1.ObjectReference{Namespace: ref.Namespace, Name: name},
	}}
	kube.NoteBackup(&kept.ObjectMeta, b)

	// If the claim is restored and backed up again, its series goes on, and prunes this one in its turn.
	snapshot, err := kube.Find[snapshotv1.VolumeSnapshot](ctx, j.Server, ref.Namespace, ref.Name)
	if err != nil {
		return err
	}
	if snapshot != nil && snapshot.UID == ref.UID {
		series.CopyMarks(&kept.ObjectMeta, snapshot)
	}
	return client.IgnoreAlreadyExists(j.Create(ctx, kept))
}

// passDeletionOn has a deleted backup that a restore still reads go with the last of its imports.
func (j job) passDeletionOn(ctx context.Context, others []content) (err error) {
	if slices.ContainsFunc(others, func(other content) bool { return other.Labels[kube.ImportLabel] == "" }) {
		return nil
	}
	for i := range others {
		other := &others[i]
		err = errors.Join(err, kube.Change(ctx, j, other, func() { other.Spec.DeletionPolicy = snapshotv1.VolumeSnapshotContentDelete }))
	}
	return err
}
