package retention

import (
	"context"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// An import keeps its backup in the store, whatever else is pruned. It is needed until its claim has a backup of its own.

// importsConcerning returns the content itself if it is an import, and else the imports that its backup may make spare.
func (r reconciler) importsConcerning(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) (names []string) {
	if content.Labels[volumesnapshot.ImportLabel] != "" {
		return []string{content.Name}
	}
	if b := backup.In(content); b == nil || b.Origin == "" {
		return nil
	}
	var imports snapshotv1.VolumeSnapshotContentList
	_ = r.List(ctx, &imports, client.HasLabels{volumesnapshot.ImportLabel}, client.UnsafeDisableDeepCopy) // Each is also looked at by the clock.
	for _, each := range imports.Items {
		names = append(names, each.Name)
	}
	return names
}

func (r reconciler) endImport(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	var contents snapshotv1.VolumeSnapshotContentList
	if err := r.List(ctx, &contents, client.UnsafeDisableDeepCopy); err != nil {
		return 0, err
	}
	all := backup.All(contents.Items)
	at := slices.IndexFunc(all, func(held backup.Held) bool { return held.Content.Name == key.Name })
	if at < 0 || all[at].Content.Spec.VolumeSnapshotRef.UID == "" {
		return 0, nil
	}
	own, ref := all[at], all[at].Content.Spec.VolumeSnapshotRef

	snapshot, err := kube.Find[snapshotv1.VolumeSnapshot](ctx, r.Server, ref.Namespace, ref.Name)
	if err != nil {
		return 0, err
	}
	isSucceeded := slices.ContainsFunc(all, func(held backup.Held) bool {
		return !held.Damaged && held.Origin == own.Volume && held.Claim.Namespace == ref.Namespace && held.Claim.Name == own.Claim.Name
	})
	isNamedElsewhere := slices.ContainsFunc(all, func(held backup.Held) bool {
		return held.Snapshot == own.Snapshot && held.Content.Labels[volumesnapshot.ImportLabel] == ""
	})
	if snapshot == nil || snapshot.UID != ref.UID {
		// As the last content of its backup, it stays, so that the backup is listed.
		if !isSucceeded && !isNamedElsewhere {
			return cluster.RemindInterval, nil
		}
		return 0, kube.DeleteByUID(ctx, r.Logging("Deleted an import", "its VolumeSnapshot is gone, and a backup is listed without it"), own.Content)
	}

	wanted, err := r.wantedIn(ctx, r.Server, ref.Namespace)
	if err != nil || !isSucceeded || wanted[ref.Name] {
		return cluster.RemindInterval, err
	}
	return time.Second, kube.DeleteByUID(ctx, r.Logging("Deleted an import", "the restored claim has a backup of its own"), snapshot)
}
