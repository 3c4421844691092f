package retention

import (
	"context"
	"slices"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// A backup's local copy, and the data from before a rollback, may lie in room that is promised to volumes.
// They give it back once the volumes have used up the rest.

// giveBackRest lets a node report the room that one deletion has freed, before the next.
const giveBackRest = 15 * time.Second

// strainedPools returns the UUIDs of the pools that have promised more than they have, and are nearly full.
func strainedPools(node *api.LocalPathNode) (uuids []string) {
	for _, pool := range node.Status.Pools {
		// A large reserve, as on kubelet's disk, is no reason to delete anything while much of it is left.
		isNearlyFull := pool.Free == 0 && pool.Available < pool.Total/10
		if pool.Condition == api.PoolOnline && isNearlyFull && pool.Promised > pool.Capacity {
			uuids = append(uuids, pool.UUID)
		}
	}
	return uuids
}

func isStrained(node *api.LocalPathNode) bool { return len(strainedPools(node)) > 0 }

// giveBack deletes one snapshot at a time: unfinished backups before rollbacks' snapshots, and the oldest first.
func (r reconciler) giveBack(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	node := cluster.Peek[api.LocalPathNode](ctx, r.View, key.Name)
	if node == nil || !isStrained(node) {
		return 0, nil
	}
	borrowers := slices.DeleteFunc(slices.Clone(r.SnapshotsOn(ctx, node.Name)), func(object api.LocalPathSnapshot) bool {
		return !object.Spec.ShortLived || !slices.Contains(strainedPools(node), object.Status.PoolUUID)
	})
	slices.SortFunc(borrowers, func(a, b api.LocalPathSnapshot) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })

	var backups, rollbacks []*snapshotv1.VolumeSnapshot
	for _, object := range borrowers {
		if object.Spec.Order != nil {
			return giveBackRest, nil
		}
		snapshot, err := r.spareSnapshotOf(ctx, object.Spec.Handle)
		switch {
		case err != nil:
			return 0, err
		case snapshot == nil:
		case object.Spec.Backup != nil:
			backups = append(backups, snapshot)
		default:
			rollbacks = append(rollbacks, snapshot)
		}
	}
	spare := slices.Concat(backups, rollbacks)
	if len(spare) == 0 {
		return giveBackRest, nil
	}
	return giveBackRest, r.evict(ctx, spare[0])
}

// spareSnapshotOf returns nil for a backup that has been stored, and for a snapshot that someone wants or has chosen to keep.
func (r reconciler) spareSnapshotOf(ctx context.Context, handle string) (*snapshotv1.VolumeSnapshot, error) {
	content := cluster.Peek[snapshotv1.VolumeSnapshotContent](ctx, r.View, "snapcontent-"+strings.TrimPrefix(handle, "snapshot-"))
	if content == nil {
		return nil, nil
	}
	ref := content.Spec.VolumeSnapshotRef
	snapshot, err := kube.FindByUID[snapshotv1.VolumeSnapshot](ctx, r.Server, ref.Namespace, ref.Name, ref.UID)
	if snapshot == nil || backup.ShownOn(snapshot) != nil {
		return nil, err
	}
	if snapshot.Labels[volumesnapshot.RollbackLabel] == "" {
		return snapshot, nil
	}
	wanted, err := r.wantedIn(ctx, r.Server, ref.Namespace)
	if err != nil || wanted[ref.Name] || snapshot.Annotations[volumesnapshot.ExpiresAnnotation] == "" {
		return nil, err
	}
	return snapshot, nil
}

func (r reconciler) evict(ctx context.Context, snapshot *snapshotv1.VolumeSnapshot) error {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, r, snapshot.Namespace, ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, ""))
	if err != nil {
		return err
	}
	if claim != nil {
		r.Events.Warn(claim, "RoomGivenBack", "VolumeSnapshot %s is deleted, since it had borrowed room that is promised to volumes, "+
			"and they now need it. Free room in the pool, so that the next one need not borrow", snapshot.Name)
	}
	return r.free(ctx, snapshot, "the room that it has borrowed is needed")
}
