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

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/stores"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// releaseBackup does not wait for the store. The task outlives the content.
func (r reconciler) releaseBackup(ctx context.Context, c *content, handle backup.Handle) error {
	if c.Spec.DeletionPolicy != snapshotv1.VolumeSnapshotContentDelete || !controllerutil.ContainsFinalizer(c, kube.ContentFinalizer) {
		return r.release(ctx, c, "its backup is retained")
	}

	// The cache may not show yet that the policy has changed, or that a second content names the backup.
	all, err := r.freshContentsOf(ctx, handle.Snapshot)
	if err != nil {
		return err
	}
	isAsRead := slices.ContainsFunc(all, func(live content) bool { return live.UID == c.UID && live.ResourceVersion == c.ResourceVersion })
	if !isAsRead {
		return nil
	}
	others := slices.DeleteFunc(all, func(other content) bool { return isReleased(&other) })

	isSwept, err := r.goesWithItsNamespace(ctx, c)
	switch {
	case err != nil:
	case isSwept:
		err = r.keepBackup(ctx, c)
	case len(others) == 0:
		err = stores.Forget(ctx, r.Logging("Asked to delete a backup", "its last content is deleted", "backup", handle.String()), handle)
	default:
		err = r.passDeletionOn(ctx, others)
	}
	if err != nil {
		return err
	}
	return r.release(ctx, c, "what becomes of its backup is recorded")
}

// goesWithItsNamespace is true of a whole backup that nobody has deleted by name. A namespace takes its volumes along,
// which is just when their backups are needed.
func (r reconciler) goesWithItsNamespace(ctx context.Context, c *content) (bool, error) {
	ref := c.Spec.VolumeSnapshotRef
	if backup.In(c) == nil || ref.UID == "" || metav1.HasAnnotation(c.ObjectMeta, volumesnapshot.DoomedAnnotation) {
		return false, nil
	}
	namespace, err := kube.Find[corev1.Namespace](ctx, r.Server, "", ref.Namespace)
	if namespace == nil {
		return err == nil, err
	}
	if namespace.DeletionTimestamp == nil {
		return c.CreationTimestamp.Before(&namespace.CreationTimestamp), nil
	}
	return !c.DeletionTimestamp.Before(namespace.DeletionTimestamp), nil
}

// keepBackup leaves the backup in its series: if its claim is restored and backed up again, it is pruned in its turn.
func (r reconciler) keepBackup(ctx context.Context, c *content) error {
	kept := backup.KeptContent(backup.In(c), c.Spec.VolumeSnapshotRef.Namespace)
	series.CopyMarks(&kept.ObjectMeta, c)
	return client.IgnoreAlreadyExists(r.Logging("Kept a backup", "it was deleted only with its namespace").Create(ctx, kept))
}

// passDeletionOn has a deleted backup that a restore still reads go with the last of its imports.
func (r reconciler) passDeletionOn(ctx context.Context, others []content) (err error) {
	if slices.ContainsFunc(others, func(other content) bool { return other.Labels[volumesnapshot.ImportLabel] == "" }) {
		return nil
	}
	writer := r.Logging("Left a backup's deletion to its import", "a restore still reads the backup")
	for i := range others {
		other := &others[i]
		err = errors.Join(err, kube.Change(ctx, writer, other, func() { volumesnapshot.Doom(other) }))
	}
	return err
}
