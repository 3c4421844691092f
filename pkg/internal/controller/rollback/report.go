package rollback

import (
	"context"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

func (r reconciler) report(ctx context.Context, request *api.LocalPathRollback, next api.RollbackStatus) error {
	switch next.Phase {
	case api.RollbackDone:
		next.Ended, next.Kept = new(metav1.Now()), keptNames(request)
		if err := r.markClaims(ctx, request); err != nil {
			return err
		}
	case api.RollbackRefused:
		next.Ended = new(metav1.Now())
		if err := r.dropUnreadyKept(ctx, request.UID); err != nil {
			return err
		}
	}

	phaseBefore := request.Status.Phase
	kube.SetReady(&next.Conditions, next.Phase == api.RollbackDone, string(next.Phase), next.Message)
	if err := kube.ChangeStatus(ctx, r, request, func() { request.Status = next }); err != nil {
		return err
	}
	if next.Phase != phaseBefore {
		klog.FromContext(ctx).Info("A rollback has gone on", "phase", next.Phase, "reason", next.Message)
	}
	if next.Ended == nil {
		return nil
	}

	for i, member := range request.Spec.Members {
		claim := cluster.ClaimReference(api.ObjectReference{Namespace: request.Spec.Namespace, Name: member.Claim.Name, UID: member.Claim.UID})
		if next.Phase == api.RollbackDone {
			r.Events.Note(claim, "RolledBack", "Rolled back to snapshot %s. The data from before is in snapshot %s, until the time in its annotation %s",
				member.Snapshot.Name, next.Kept[i], volumesnapshot.ExpiresAnnotation)
		} else {
			r.Events.Warn(claim, "RollbackRefused", "Rollback to snapshot %s: %s", member.Snapshot.Name, next.Message)
		}
	}
	return nil
}

// markClaims has each claim say whether its data is now that of a torn snapshot.
func (r reconciler) markClaims(ctx context.Context, request *api.LocalPathRollback) error {
	for _, member := range request.Spec.Members {
		snapshot, _ := kube.Find[snapshotv1.VolumeSnapshot](ctx, r, request.Spec.Namespace, member.Snapshot.Name)
		claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, request.Spec.Namespace, member.Claim.Name)
		if snapshot == nil || snapshot.UID != member.Snapshot.UID || claim == nil || claim.UID != member.Claim.UID {
			continue
		}

		err := kube.Change(ctx, r, claim, func() {
			delete(claim.Annotations, volumesnapshot.AtomicAnnotation)
			if news := volumesnapshot.NewsOf(snapshot); news.Torn {
				r.Events.Warn(claim, "CopyNotAtomic", "Snapshot %s is torn, so a database may not recover from it: %s", snapshot.Name, news.Message)
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumesnapshot.AtomicAnnotation, "false")
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
