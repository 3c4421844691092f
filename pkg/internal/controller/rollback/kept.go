package rollback

import (
	"context"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// The present data is kept in ordinary VolumeSnapshots, so going forward again is one more rollback.

func keptNames(request *api.LocalPathRollback) []string {
	suffix := "before-rollback-" + request.CreationTimestamp.UTC().Format("20060102-150405") + "-" + kube.Digest(string(request.UID))[:4]
	names := make([]string, len(request.Spec.Members))
	for i, member := range request.Spec.Members {
		names[i] = kube.NameWithSuffix(member.Claim.Name, suffix)
	}
	return names
}

// classFor returns the controller's own class, or else that of the snapshot to roll back to.
func (r reconciler) classFor(ctx context.Context, request *api.LocalPathRollback) (string, error) {
	if r.className != "" {
		return r.className, nil
	}

	snapshot, err := kube.Find[snapshotv1.VolumeSnapshot](ctx, r, request.Spec.Namespace, request.Spec.Members[0].Snapshot.Name)
	if err != nil {
		return "", err
	}
	if snapshot == nil || snapshot.Spec.VolumeSnapshotClassName == nil || backup.ShownOn(snapshot) != nil {
		return "", kube.Refuse("there is no snapshot class to keep the present data with: give the controller --snapshot-class")
	}
	return *snapshot.Spec.VolumeSnapshotClassName, nil
}

func (r reconciler) newKept(ctx context.Context, request *api.LocalPathRollback) ([]*snapshotv1.VolumeSnapshot, error) {
	class, err := r.classFor(ctx, request)
	if err != nil {
		return nil, err
	}
	var claims []string
	for _, member := range request.Spec.Members {
		claims = append(claims, member.Claim.Name)
	}

	snapshots := volumesnapshot.NewGroup(request.Spec.Namespace, class, claims, keptNames(request))
	for _, snapshot := range snapshots {
		snapshot.Labels = map[string]string{volumesnapshot.RollbackLabel: string(request.UID)}
		volumesnapshot.ExpireIn(snapshot, volume.KeepIfUnsure)
	}
	return snapshots, nil
}

// keep is first run dry, so that a quota or a policy refuses the rollback before any pod is touched.
func (r reconciler) keep(ctx context.Context, request *api.LocalPathRollback, options ...client.CreateOption) error {
	snapshots, err := r.newKept(ctx, request)
	if err != nil {
		return err
	}

	for _, snapshot := range snapshots {
		err := client.IgnoreAlreadyExists(r.Create(ctx, snapshot, options...))
		if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
			return kube.Refuse("the present data cannot be kept, so it is not replaced: %v", err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r reconciler) readKept(ctx context.Context, request *api.LocalPathRollback) (keptState, error) {
	if !r.HasSnapshotAPI.Load() {
		return keptState{}, nil
	}

	var snapshots []*snapshotv1.VolumeSnapshot
	for _, name := range keptNames(request) {
		snapshot, err := kube.Find[snapshotv1.VolumeSnapshot](ctx, r, request.Spec.Namespace, name)
		if snapshot == nil {
			return keptState{missing: true}, err
		}
		snapshots = append(snapshots, snapshot)
	}
	return stateOf(snapshots, time.Now()), nil
}

// takeUpPatience bounds how long pods stay down for a snapshot-controller that does not run.
const takeUpPatience = 2 * time.Minute

func stateOf(snapshots []*snapshotv1.VolumeSnapshot, now time.Time) keptState {
	state := keptState{ready: true}
	for _, snapshot := range snapshots {
		if volumesnapshot.IsReady(snapshot) && !volumesnapshot.NewsOf(snapshot).Torn {
			continue
		}

		state.ready = false
		news := volumesnapshot.NewsOf(snapshot)
		switch {
		case news.Phase == api.PhaseRefused || news.Torn:
			state.failure = news.Message
		case snapshot.DeletionTimestamp != nil:
			state.failure = fmt.Sprintf("VolumeSnapshot %s has been deleted", snapshot.Name)
		case news.Phase == api.PhaseCopying:
			state.waitsFor = fmt.Sprintf("%s: %d%%", keeping, news.Progress)
		case news.Phase == api.PhaseUnavailable:
			state.waitsFor = keeping + ": " + news.Message
		case news.Phase == "" && now.Sub(snapshot.CreationTimestamp.Time) > takeUpPatience:
			state.failure = fmt.Sprintf("the snapshot-controller has not taken up a VolumeSnapshot in %s: see that it runs", takeUpPatience)
		default:
			state.waitsFor = keeping + ": waiting for the snapshot-controller"
		}
	}
	return state
}

// lacksRoom returns why a pool surely cannot take the present data once more, or "". The node's reports lag, so the
// snapshots may still be refused after the eviction.
func (r reconciler) lacksRoom(ctx context.Context, first *api.LocalPathVolume) string {
	node := cluster.Peek[api.LocalPathNode](ctx, r.View, kube.NodeIDOf(first))
	if node == nil {
		return ""
	}

	for _, pool := range node.Status.Pools {
		var needed int64
		for _, member := range first.Spec.Rollback.Members {
			object := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(member.Volume))
			if object != nil && object.Status.PoolUUID == pool.UUID {
				needed += takenBy(object.Status)
			}
		}

		// The snapshot borrows room that is promised to others.
		room := pool.Free
		if pool.Offline == "" && needed > room {
			return fmt.Sprintf("it takes %s, and pool %s has %s free beside the snapshot's copy: free some room",
				volume.FormatSize(needed), pool.Name, volume.FormatSize(room))
		}
	}
	return ""
}

func takenBy(status api.VolumeStatus) int64 {
	if status.Form == string(volume.Directory) {
		return status.Used.Value()
	}
	return status.Size.Value()
}

// dropUnreadyKept removes snapshots that would later be taken of other data, under a name that says otherwise.
func (r reconciler) dropUnreadyKept(ctx context.Context, request types.UID) error {
	var kept snapshotv1.VolumeSnapshotList
	if err := r.Server.List(ctx, &kept, client.MatchingLabels{volumesnapshot.RollbackLabel: string(request)}); err != nil {
		return client.IgnoreNotFound(err)
	}

	for i := range kept.Items {
		snapshot := &kept.Items[i]
		// Only a snapshot that has never been taken has no time.
		if snapshot.Status != nil && snapshot.Status.CreationTime != nil {
			continue
		}
		if err := kube.Remove(ctx, r, snapshot); err != nil {
			return err
		}
	}
	return nil
}

func (r reconciler) askToSwap(ctx context.Context, request *api.LocalPathRollback, first *api.LocalPathVolume) error {
	var handles []string
	for _, name := range keptNames(request) {
		object, err := volumesnapshot.ReadyOnNode(ctx, r.Server, request.Spec.Namespace, name)
		if err != nil {
			return err
		}
		handles = append(handles, object.Spec.Handle)
	}

	return kube.Change(ctx, r, first, func() {
		for i, handle := range handles {
			first.Spec.Rollback.Members[i].Kept = handle
		}
	})
}
