// Package snapshot does for the contents of snapshots and group snapshots what the snapshotter sidecar would, on whichever node the source lies.
package snapshot

import (
	"context"
	"errors"
	"fmt"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/retention"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const byHandle = "handle"

type job struct {
	*cluster.View

	// className is that of the classes to make, or "".
	className string
	handles   *kube.Trigger
}

// Add registers the jobs, each of which starts when its CRDs are installed.
func Add(mgr manager.Manager, view *cluster.View, className string) error {
	j := job{View: view, className: className, handles: &kube.Trigger{}}
	groupCRDs := []string{"volumegroupsnapshotcontents." + groupv1.GroupName, "volumegroupsnapshotclasses." + groupv1.GroupName}
	return errors.Join(
		kube.WhenInstalled(mgr, "snapshot-api", cluster.SnapshotCRDs, func(ctx context.Context) error { return j.start(ctx, mgr) }),
		kube.WhenInstalled(mgr, "group-api", groupCRDs, func(ctx context.Context) error { return j.startGroups(ctx, mgr) }),
	)
}

func (j job) startGroups(ctx context.Context, mgr manager.Manager) error {
	if !j.HasSnapshotAPI.Load() {
		return fmt.Errorf("%w: groups wait for the VolumeSnapshot API", kube.ErrNotServed)
	}
	if err := j.Server.List(ctx, &groupv1.VolumeGroupSnapshotContentList{}, client.Limit(1)); err != nil {
		return fmt.Errorf("%w: groups need the CRDs of external-snapshotter 8.4 or later: %w", kube.ErrNotServed, err)
	}

	ownName := func(c *groupContent) string {
		if !volume.IsDriver(c.Spec.Driver) {
			return ""
		}
		return c.Name
	}
	return errors.Join(
		j.keepClass(mgr, "group-class", newGroupClass),
		kube.NewController(mgr, "groups", cluster.Workers).
			Watches(&groupContent{}, kube.Name(ownName)).
			Watches(&api.LocalPathSnapshot{}, kube.Name(func(s *api.LocalPathSnapshot) string { return s.Annotations[groupContentAnnotation] })).
			Complete(kube.Step(j.groupStep)))
}

func (j job) start(ctx context.Context, mgr manager.Manager) error {
	_, snapshotsErr := mgr.GetCache().GetInformer(ctx, &snapshotv1.VolumeSnapshot{})
	_, classesErr := mgr.GetCache().GetInformer(ctx, &snapshotv1.VolumeSnapshotClass{})
	err := errors.Join(snapshotsErr, classesErr, j.keepClass(mgr, "snapshot-class", newClass),
		kube.Index(ctx, mgr, byHandle, func(content *snapshotv1.VolumeSnapshotContent) []string { return []string{handleOf(content)} }),
		kube.NewController(mgr, "snapshots", cluster.Workers).
			Watches(&snapshotv1.VolumeSnapshotContent{}, kube.Name(handleOf)).
			Watches(&api.LocalPathSnapshot{}, kube.Name(func(s *api.LocalPathSnapshot) string { return s.Spec.Handle })).
			Watches(&api.LocalPathNode{}, kube.Names(func(ctx context.Context, node *api.LocalPathNode) (handles []string) {
				for _, s := range j.SnapshotsOn(ctx, node.Name) {
					handles = append(handles, s.Spec.Handle)
				}
				return handles
			}), cluster.BindingChanges()).
			WatchesRawSource(j.handles).
			Complete(kube.Step(j.step)),
		retention.Add(mgr, j.View))
	j.HasSnapshotAPI.Store(err == nil)
	return err
}
