package stores

import (
	"context"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

var (
	claimLabels = []string{"claim_namespace", "claim"}
	lastSuccess = prometheus.NewDesc("localpath_backup_last_success_timestamp_seconds",
		"The instant that the claim's newest ready backup shows. It is 0 if it has none, but has asked for one or has nodeLoss: restore.", claimLabels, nil)
	readyBackups = prometheus.NewDesc("localpath_backups_ready", "The number of the claim's ready backups.", claimLabels, nil)
)

// collector speaks only of claims that exist, so that one that is deleted raises no alert for ever.
type collector struct{ *cluster.View }

func (collector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- lastSuccess
	descriptions <- readyBackups
}

func (c collector) Collect(values chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()

	var contents snapshotv1.VolumeSnapshotContentList
	var pvs corev1.PersistentVolumeList
	if !c.HasSnapshotAPI.Load() || c.List(ctx, &contents, client.UnsafeDisableDeepCopy) != nil || c.List(ctx, &pvs, client.UnsafeDisableDeepCopy) != nil {
		return
	}

	asked := map[string]bool{}
	for i := range contents.Items {
		asked[c.volumeBackedUpBy(ctx, &contents.Items[i])] = true
	}
	byVolume := map[string][]backup.Held{}
	// Several contents may name one backup.
	isSame := func(a, b backup.Held) bool { return a.Snapshot == b.Snapshot }
	for _, held := range slices.CompactFunc(backup.Ready(contents.Items), isSame) {
		byVolume[held.Volume] = append(byVolume[held.Volume], held)
	}

	// For a moment two PVs may name one claim, and a series must not come twice.
	told := map[client.ObjectKey]bool{}
	for i := range pvs.Items {
		pv := &pvs.Items[i]
		ref, handle := pv.Spec.ClaimRef, kube.HandleOf(pv)
		if handle == "" || ref == nil || pv.Status.Phase != corev1.VolumeBound {
			continue
		}

		newest, count := tally(pv, byVolume)
		policy, _ := volume.PolicyOf(pv.Annotations)
		key := client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
		if !told[key] && (count > 0 || asked[handle] || policy.NodeLoss == volume.NodeLossRestore) {
			told[key] = true
			values <- prometheus.MustNewConstMetric(lastSuccess, prometheus.GaugeValue, float64(newest), ref.Namespace, ref.Name)
			values <- prometheus.MustNewConstMetric(readyBackups, prometheus.GaugeValue, float64(count), ref.Namespace, ref.Name)
		}
	}
}

// volumeBackedUpBy goes by the content's class, so that it counts a backup that could not even begin. It may return "".
func (c collector) volumeBackedUpBy(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) string {
	className, source := content.Spec.VolumeSnapshotClassName, content.Spec.Source.VolumeHandle
	if className == nil || source == nil {
		return ""
	}
	if class := cluster.Peek[snapshotv1.VolumeSnapshotClass](ctx, c.View, *className); backup.StoreOf(class) == "" {
		return ""
	}
	return *source
}

func tally(pv *corev1.PersistentVolume, byVolume map[string][]backup.Held) (newest int64, count int) {
	for _, name := range []string{backup.RepositoryOf(kube.HandleOf(pv)), backup.OriginOf(pv).Volume} {
		for _, held := range byVolume[name] {
			if backup.IsOf(held.Backup, pv) {
				newest, count = max(newest, held.Taken.Unix()), count+1
			}
		}
	}
	return newest, count
}
