package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// The snapshot-controller's side of the protocol.
const beingDeletedAnnotation = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"

// A content records all that is needed to rebuild our object, with the node id as a label.
const (
	poolUUIDAnnotation    = "localpath.io/pool-uuid"
	incarnationAnnotation = "localpath.io/incarnation"
)

type content = snapshotv1.VolumeSnapshotContent

// handleOf returns "" for another driver's content, and for a group member's that has not been given its handle yet.
// Of a backup, it returns the handle of the local copy.
func handleOf(c *content) string {
	switch {
	case !volume.IsDriver(c.Spec.Driver):
		return ""
	case kube.GivenHandle(c) != "":
		return backup.LocalHandle(kube.GivenHandle(c))
	case metav1.HasAnnotation(c.ObjectMeta, memberAnnotation):
		return ""
	}
	return handleFor(c.Spec.VolumeSnapshotRef.UID)
}

// isTaken reports whether the content stands for data that has existed. Such data is never made again.
// A handle alone does not say so, since an earlier release gave it as soon as the copy was asked for.
func isTaken(c *content) bool {
	return c.Spec.Source.SnapshotHandle != nil || (c.Status != nil && c.Status.CreationTime != nil)
}

// isReleased reports whether the snapshot-controller is done with a content that is being deleted.
func isReleased(c *content) bool {
	unbound := c.Spec.Source.SnapshotHandle != nil && c.Spec.VolumeSnapshotRef.UID == ""
	return c.DeletionTimestamp != nil && (unbound || metav1.HasAnnotation(c.ObjectMeta, beingDeletedAnnotation))
}

func snapshotOf(c *content) *corev1.ObjectReference {
	ref := c.Spec.VolumeSnapshotRef
	return &corev1.ObjectReference{APIVersion: snapshotv1.SchemeGroupVersion.String(), Kind: "VolumeSnapshot", Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}
}

func (r reconciler) release(ctx context.Context, c *content, why string) error {
	return kube.Change(ctx, r.Logging("Let a deleted content go", why), c, func() { controllerutil.RemoveFinalizer(c, kube.ContentFinalizer) })
}

func (r reconciler) reportReady(ctx context.Context, c *content, object *api.LocalPathSnapshot) error {
	status, wasTaken := object.Status, metav1.HasAnnotation(c.ObjectMeta, incarnationAnnotation)
	// Nobody is to see a torn snapshot as ready without seeing that it is torn.
	news := volumesnapshot.News{Phase: api.PhaseReady, Torn: !ptr.Deref(status.Atomic, true), Message: status.Torn}
	if err := r.tell(ctx, c, news); err != nil {
		return err
	}

	err := kube.Change(ctx, r, c, func() {
		metav1.SetMetaDataLabel(&c.ObjectMeta, api.NodeIDLabel, kube.NodeIDOf(object))
		metav1.SetMetaDataLabel(&c.ObjectMeta, backup.HandleLabel, backup.LabelFor(object.Spec.Handle))
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, poolUUIDAnnotation, status.PoolUUID)
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, volumesnapshot.AtomicAnnotation, strconv.FormatBool(ptr.Deref(status.Atomic, false)))
		if !metav1.HasAnnotation(c.ObjectMeta, incarnationAnnotation) {
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, incarnationAnnotation, status.Incarnation)
		}
	})
	if err != nil {
		return err
	}
	if !wasTaken {
		r.warnIfTorn(snapshotOf(c), status.DataStatus)
	}

	return r.changeStatus(ctx, c, func(next *snapshotv1.VolumeSnapshotContentStatus) {
		next.SnapshotHandle, next.ReadyToUse, next.Error = &object.Spec.Handle, new(true), nil
		next.RestoreSize, next.CreationTime = new(status.Size.Value()), new(takenAt(object).UnixNano())
	})
}

func takenAt(object *api.LocalPathSnapshot) metav1.Time {
	return ptr.Deref(object.Status.Taken, object.CreationTimestamp)
}

func (r reconciler) warnIfTorn(on *corev1.ObjectReference, status api.DataStatus) {
	if !ptr.Deref(status.Atomic, true) {
		r.Events.Warn(on, "SnapshotNotAtomic", "The snapshot is torn, so a database may not recover from it: %s",
			cmp.Or(status.Torn, "the volume was in use while it was copied"))
	}
}

// reportCopying gives no handle. Backup tools take that as the sign that the instant has passed, and let their database go on.
func (r reconciler) reportCopying(ctx context.Context, c *content, object *api.LocalPathSnapshot) error {
	if isTaken(c) && object.Spec.Backup == nil {
		return nil
	}
	if err := r.changeStatus(ctx, c, func(next *snapshotv1.VolumeSnapshotContentStatus) { next.Error = nil }); err != nil {
		return err
	}
	return r.tell(ctx, c, volumesnapshot.News{Phase: api.PhaseCopying, Progress: object.Status.Progress, Message: object.Status.Message})
}

func problemOf(object *api.LocalPathSnapshot) string {
	message := fmt.Sprintf("Node %s: %s", object.Spec.NodeName, object.Status.Message)
	if isFinal(object) {
		message += ". This snapshot is not tried again: take another"
	}
	return message
}

// reportError puts a problem on the user's VolumeSnapshot, as an Event and, through the content, in its status.
func (r reconciler) reportError(ctx context.Context, c *content, phase api.Phase, message string) error {
	r.Events.Warn(snapshotOf(c), "SnapshotFailed", "%s", message)
	err := r.changeStatus(ctx, c, func(next *snapshotv1.VolumeSnapshotContentStatus) { next.Error = errorSaying(next.Error, message) })
	if err != nil {
		return err
	}
	return r.tell(ctx, c, volumesnapshot.News{Phase: phase, Message: message, Torn: c.Annotations[volumesnapshot.AtomicAnnotation] == "false"})
}

// errorSaying keeps the time of an error that has not changed.
func errorSaying(old *snapshotv1.VolumeSnapshotError, message string) *snapshotv1.VolumeSnapshotError {
	if old != nil && ptr.Deref(old.Message, "") == message {
		return old
	}
	return &snapshotv1.VolumeSnapshotError{Time: new(metav1.Now()), Message: &message}
}

func (r reconciler) changeStatus(ctx context.Context, c *content, change func(*snapshotv1.VolumeSnapshotContentStatus)) error {
	return kube.ChangeStatus(ctx, r, c, func() {
		if c.Status == nil {
			c.Status = &snapshotv1.VolumeSnapshotContentStatus{ReadyToUse: new(false)}
		}
		change(c.Status)
	})
}

// tell notes the news on the content's VolumeSnapshot.
func (r reconciler) tell(ctx context.Context, c *content, news volumesnapshot.News) error {
	ref := c.Spec.VolumeSnapshotRef
	snapshot, err := kube.FindByUID[snapshotv1.VolumeSnapshot](ctx, r, ref.Namespace, ref.Name, ref.UID)
	if snapshot == nil || snapshot.DeletionTimestamp != nil {
		return err
	}

	return kube.Change(ctx, r, snapshot, func() {
		news.WriteTo(snapshot)
		if b := backup.In(c); b != nil {
			backup.Note(&snapshot.ObjectMeta, b)
		}
	})
}
