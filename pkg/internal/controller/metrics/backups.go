package metrics

import (
	"context"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func claimGauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"claim_namespace", "claim"}, nil)
}

var (
	lastSuccess = claimGauge("localpath_backup_last_success_timestamp_seconds",
		"The instant that the claim's newest ready backup shows. It is 0 if it has none, but has asked for one or has nodeLoss: restore.")
	readyBackups = claimGauge("localpath_backups_ready", "The number of the claim's ready backups.")
	// These have a series only while the problem lasts.
	damagedBackups = claimGauge("localpath_backups_damaged", "The number of the claim's backups that could not be read whole.")
	backupFailing  = claimGauge("localpath_backup_failing", "1 if a backup that is newer than the claim's newest ready one has an error.")
)

// attempts is what the contents say of one volume's backups, beside the good ones.
type attempts struct {
	isAsked bool
	// failedAt is when the newest backup that has an error was asked for.
	failedAt time.Time
}

func (c collector) collectBackups(ctx context.Context, out scrape, bound map[client.ObjectKey]*corev1.PersistentVolume) {
	var contents snapshotv1.VolumeSnapshotContentList
	if !c.HasSnapshotAPI.Load() || c.List(ctx, &contents, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	good, tried := backup.IndexOf(contents.Items), c.attemptsByHandle(ctx, contents.Items)
	damaged := map[string]sets.Set[string]{}
	for _, held := range backup.All(contents.Items) {
		if held.Damaged {
			damaged[held.Volume] = sets.New(held.Snapshot).Union(damaged[held.Volume])
		}
	}

	for claim, pv := range bound {
		handle, backups := kube.HandleOf(pv), good.Of(pv)
		newest := time.Unix(0, 0)
		if len(backups) > 0 {
			newest = backups[0].Taken.Time
		}

		policy, _ := volume.PolicyOf(pv.Annotations)
		if len(backups) > 0 || tried[handle].isAsked || policy.NodeLoss == volume.NodeLossRestore {
			out.gauge(lastSuccess, newest.Unix(), claim.Namespace, claim.Name)
			out.gauge(readyBackups, int64(len(backups)), claim.Namespace, claim.Name)
		}
		if tried[handle].failedAt.After(newest) {
			out.gauge(backupFailing, 1, claim.Namespace, claim.Name)
		}
		if count := damaged[backup.RepositoryOf(handle)].Len(); count > 0 {
			out.gauge(damagedBackups, int64(count), claim.Namespace, claim.Name)
		}
	}
}

// attemptsByHandle goes by each content's class, so that it counts a backup that could not even begin.
func (c collector) attemptsByHandle(ctx context.Context, contents []snapshotv1.VolumeSnapshotContent) map[string]attempts {
	byHandle := map[string]attempts{}
	for i := range contents {
		content := &contents[i]
		class := cluster.Peek[snapshotv1.VolumeSnapshotClass](ctx, c.View, ptr.Deref(content.Spec.VolumeSnapshotClassName, ""))
		if content.Spec.Source.VolumeHandle == nil || backup.StoreOf(class) == "" {
			continue
		}

		tried := byHandle[*content.Spec.Source.VolumeHandle]
		tried.isAsked = true
		if content.Status != nil && content.Status.Error != nil && content.CreationTimestamp.After(tried.failedAt) {
			tried.failedAt = content.CreationTimestamp.Time
		}
		byHandle[*content.Spec.Source.VolumeHandle] = tried
	}
	return byHandle
}
