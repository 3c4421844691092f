package provision

import (
	"context"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/heal"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func sourceOfBackup(b *api.Backup) source {
	status := api.DataStatus{Phase: api.PhaseReady, Form: b.Form, Size: kube.Quantity(b.Size)}
	return source{Source: volume.Source{Snapshot: volume.ID(b.Snapshot)}, status: status, backup: b}
}

// findBackupOfLost returns the zero source unless the claim replaces one that was lost under nodeLoss: restore.
func (j *job) findBackupOfLost(ctx context.Context, r *request) (source, error) {
	for _, cached := range j.RestorablePVs(ctx, r.claim) {
		// The PV was marked before its claim was deleted, but the cache of PVs may be behind that of claims.
		pv, err := kube.Find[corev1.PersistentVolume](ctx, j.Server, "", cached.Name)
		if err != nil {
			return source{}, fmt.Errorf("it cannot be told yet whether the claim replaces a lost one: %w", err)
		}
		name := heal.RestoreFrom(pv)
		if name == "" {
			continue
		}
		if !j.HasSnapshotAPI.Load() {
			return source{}, fmt.Errorf("the backup that replaces the lost volume %w", j.explainNoSnapshotAPI(ctx))
		}

		content := cluster.Peek[snapshotv1.VolumeSnapshotContent](ctx, j.View, name)
		b := kube.BackupIn(content)
		if b == nil || content.DeletionTimestamp != nil {
			return source{}, fmt.Errorf("the claim replaces a lost one, and the backup in VolumeSnapshotContent %s is gone: "+
				"name another in the annotation %s of PV %s; or, to start empty, delete that PV", name, heal.RestoreFromAnnotation, pv.Name)
		}

		// The volume may have grown beyond what the StatefulSet's template asks for.
		r.spec.Size = max(r.spec.Size, b.Size)
		found := sourceOfBackup(b)
		if err := found.check(r.spec); err != nil {
			return source{}, fmt.Errorf("the backup that replaces the lost volume %w", err)
		}
		return found, nil
	}
	return source{}, nil
}

// noteRestore tells how much a claim has lost.
func (p *provisioner) noteRestore(claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume, b *api.Backup) {
	backup.NoteOrigin(pv, b)
	p.Events.Note(claim, "Restored", "Restored from a backup in store %s that is %s old: it shows claim %s/%s as it was at %s",
		b.Store, duration.HumanDuration(time.Since(b.Taken.Time)), b.Claim.Namespace, b.Claim.Name, b.Taken.UTC().Format(time.RFC3339))
}
