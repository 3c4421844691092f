package provision

import (
	"context"
	"errors"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

func sourceOfBackup(b *api.Backup) source {
	status := api.DataStatus{Phase: api.PhaseReady, Form: b.Form, Size: kube.Quantity(b.Size)}
	return source{Source: volume.Source{Snapshot: volume.ID(b.Snapshot)}, of: b.Volume, status: status, backup: b}
}

// findBackupOfLost returns the zero source unless the claim replaces one that was lost, and is to be restored.
func (r *reconciler) findBackupOfLost(ctx context.Context, req *request) (source, error) {
	lost, err := r.lostPVsOf(ctx, req.claim)
	if err != nil {
		return source{}, err
	}
	for _, pv := range lost {
		name := heal.RestoreFrom(pv)
		if name == "" {
			continue
		}
		if !r.HasSnapshotAPI.Load() {
			return source{}, fmt.Errorf("the backup that replaces the lost volume %w", r.explainNoSnapshotAPI(ctx))
		}

		content := cluster.Peek[snapshotv1.VolumeSnapshotContent](ctx, r.View, name)
		b := backup.In(content)
		if b == nil || content.DeletionTimestamp != nil {
			return source{}, fmt.Errorf("the claim replaces a lost one, and the backup in VolumeSnapshotContent %s is gone: "+
				"name another in the annotation %s of PV %s; or, to start empty, delete that PV", name, heal.RestoreFromAnnotation, pv.Name)
		}

		found, err := r.newestGood(ctx, req, b)
		if err != nil {
			return source{}, fmt.Errorf("the backup that replaces the lost volume %w; or, to start empty, delete PV %s", err, pv.Name)
		}
		return found, nil
	}
	return source{}, nil
}

// findBackupToRestore returns the zero source unless localpath restore has made the claim.
func (r *reconciler) findBackupToRestore(ctx context.Context, req *request) (source, error) {
	name := req.claim.Annotations[volumesnapshot.RestoreAnnotation]
	if name == "" {
		return source{}, nil
	}
	found, err := r.findSourceSnapshot(ctx, req.claim.Namespace, name)
	if err == nil && found.backup == nil {
		err = errors.New("is no backup: name it as the claim's data source")
	}
	if err == nil {
		found, err = r.newestGood(ctx, req, found.backup)
	}
	if err != nil {
		return source{}, fmt.Errorf("the backup to restore, VolumeSnapshot %s, %w", name, err)
	}
	return found, nil
}

// newestGood is for a claim that asks for the newest backup, and not for that very one. It makes the volume large enough.
func (r *reconciler) newestGood(ctx context.Context, req *request, wanted *api.Backup) (source, error) {
	var contents snapshotv1.VolumeSnapshotContentList
	if err := r.List(ctx, &contents, client.UnsafeDisableDeepCopy); err != nil {
		return source{}, err
	}
	all := backup.All(contents.Items)
	good := backup.NewestGood(all, wanted)
	if good == nil {
		return source{}, fmt.Errorf("is DAMAGED, or was taken with one that is, and the cluster knows no earlier one that is good: "+
			"run localpath restore %s -n %s --into %s, which looks in the store", wanted.Store, wanted.Claim.Namespace, req.claim.Namespace)
	}
	if good != wanted {
		if other := r.restoredOfInstant(ctx, req.claim.Namespace, all, wanted); other != "" {
			return source{}, fmt.Errorf("is DAMAGED, and claim %s has been filled from the same instant already: "+
				"delete that claim, and restore both with --before %s", other, wanted.Taken.UTC().Format(time.RFC3339))
		}
		r.Events.Warn(req.claim, "BackupDamaged", "The backup of %s is DAMAGED, or was taken with one that is, so that of %s is restored in its place",
			wanted.Taken.UTC().Format(time.RFC3339), good.Taken.UTC().Format(time.RFC3339))
	}

	req.spec.Size = max(req.spec.Size, backup.SizeToRestore(good, req.spec.Kind()))
	found := sourceOfBackup(good)
	return found, found.check(req.spec)
}

// restoredOfInstant returns the name of a claim that has been filled from another backup of the same instant, or "".
func (r *reconciler) restoredOfInstant(ctx context.Context, namespace string, all []backup.Held, b *api.Backup) string {
	for _, held := range all {
		if backup.InstantOf(held.Backup) != backup.InstantOf(*b) || held.Snapshot == b.Snapshot {
			continue
		}
		claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, namespace, held.Claim.Name)
		if claim == nil {
			continue
		}
		pv := cluster.Peek[corev1.PersistentVolume](ctx, r.View, handleOf(claim))
		if pv != nil && backup.OriginOf(pv) == backup.HandleOf(&held.Backup) {
			return claim.Name
		}
	}
	return ""
}

// isSuperseded reports whether a volume that has no PV yet is from another backup than its claim is now to get.
func (r *reconciler) isSuperseded(ctx context.Context, req *request, object *api.LocalPathVolume) bool {
	if object == nil || object.Spec.Request == nil || object.Spec.Request.SourceBackup == nil || lifecycle.IsCommitted(object) {
		return false
	}
	scratch := *req
	now, _ := r.findSource(ctx, &scratch) // With no source, the volume stays as it is.
	return now.backup != nil && now.backup.Snapshot != object.Spec.Request.SourceBackup.Snapshot
}

// damaged acts on a restore that has found its backup damaged. It is tried again only after that backup has passed a check.
func (a attempt) damaged(ctx context.Context) (time.Duration, error) {
	handle := backup.HandleOf(a.object.Spec.Request.SourceBackup)
	var contents snapshotv1.VolumeSnapshotContentList
	if err := a.List(ctx, &contents, client.UnsafeDisableDeepCopy); err != nil {
		return 0, err
	}
	for _, held := range backup.Ready(contents.Items) {
		switch {
		case backup.HandleOf(&held.Backup) != handle:
		case held.Checked.After(a.refusals.note(a.object).seen):
			return 0, a.withdraw(ctx, a.object, "its damaged backup has passed a check since")
		default:
			return recheckInterval, backup.NoteCheck(ctx, a, handle, true)
		}
	}
	if _, err := a.findSource(ctx, a.request); err != nil {
		a.Events.Warn(a.claim, reasonFailed, "%v", err)
	}
	return 5 * recheckInterval, nil
}

// noteRestore tells how much a claim has lost.
func (p *provisioner) noteRestore(claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume, b *api.Backup) {
	backup.NoteOrigin(pv, b)
	p.Events.Note(claim, "Restored", "Restored from a backup in store %s that is %s old: it shows claim %s/%s as it was at %s",
		b.Store, duration.HumanDuration(time.Since(b.Taken.Time)), b.Claim.Namespace, b.Claim.Name, b.Taken.UTC().Format(time.RFC3339))
}
