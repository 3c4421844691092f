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

type reconciler struct {
	*cluster.View

	// className is that of the classes to make, or "".
	className string
	handles   *kube.Trigger
}

// Add registers the reconcilers, each of which starts when its CRDs are installed.
func Add(mgr manager.Manager, view *cluster.View, className string) error {
	r := reconciler{View: view, className: className, handles: &kube.Trigger{}}
	groupCRDs := []string{"volumegroupsnapshotcontents." + groupv1.GroupName, "volumegroupsnapshotclasses." + groupv1.GroupName}
	return errors.Join(
		kube.WhenInstalled(mgr, "snapshot-api", cluster.SnapshotCRDs, func(ctx context.Context) error { return r.start(ctx, mgr) }),
		kube.WhenInstalled(mgr, "group-api", groupCRDs, func(ctx context.Context) error { return r.startGroups(ctx, mgr) }),
	)
}

func (r reconciler) startGroups(ctx context.Context, mgr manager.Manager) error {
	if !r.HasSnapshotAPI.Load() {
		return fmt.Errorf("%w: groups wait for the VolumeSnapshot API", kube.ErrNotServed)
	}
	if err := r.Server.List(ctx, &groupv1.VolumeGroupSnapshotContentList{}, client.Limit(1)); err != nil {
		return fmt.Errorf("%w: groups need the CRDs of external-snapshotter 8.4 or later: %w", kube.ErrNotServed, err)
	}

	ownName := func(c *groupContent) string {
		if !volume.IsDriver(c.Spec.Driver) {
			return ""
		}
		return c.Name
	}
	return errors.Join(
		r.keepClass(mgr, "group-class", newGroupClass),
		kube.NewController(mgr, "groups", cluster.Workers).
			Watches(&groupContent{}, kube.Name(ownName)).
			Watches(&api.LocalPathSnapshot{}, kube.Name(func(s *api.LocalPathSnapshot) string { return s.Annotations[groupContentAnnotation] })).
			Complete(kube.Step(r.groupStep)))
}

func (r reconciler) start(ctx context.Context, mgr manager.Manager) error {
	_, snapshotsErr := mgr.GetCache().GetInformer(ctx, &snapshotv1.VolumeSnapshot{})
	_, classesErr := mgr.GetCache().GetInformer(ctx, &snapshotv1.VolumeSnapshotClass{})
	err := errors.Join(snapshotsErr, classesErr, r.keepClass(mgr, "snapshot-class", newClass),
		kube.Index(ctx, mgr, cluster.ContentsByHandle, func(content *snapshotv1.VolumeSnapshotContent) []string { return []string{handleOf(content)} }),
		kube.NewController(mgr, "snapshots", cluster.Workers).
			Watches(&snapshotv1.VolumeSnapshotContent{}, kube.Name(handleOf)).
			Watches(&api.LocalPathSnapshot{}, kube.Name(func(s *api.LocalPathSnapshot) string { return s.Spec.Handle })).
			Watches(&api.LocalPathNode{}, kube.Names(func(ctx context.Context, node *api.LocalPathNode) (handles []string) {
				for _, s := range r.SnapshotsOn(ctx, node.Name) {
					handles = append(handles, s.Spec.Handle)
				}
				return handles
			}), cluster.BindingChanges()).
			WatchesRawSource(r.handles).
			Complete(kube.Step(r.step)),
		retention.Add(ctx, mgr, r.View))
	r.HasSnapshotAPI.Store(err == nil)
	return err
}
