package backups

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Forget deletes from its store a backup that has no VolumeSnapshot. The text is its handle, or its name in the namespace.
func (c Command) Forget(ctx context.Context, namespace, text string) error {
	handle, isHandle := backup.ParseHandle(text)
	if !isHandle {
		b, err := c.backupNamed(ctx, namespace, text)
		if err != nil {
			return fmt.Errorf("%q is no backup's handle (see localpath backups --store STORE -o wide), and %w", text, err)
		}
		handle = backup.HandleOf(b)
	}
	contents, err := c.unboundContentsOf(ctx, handle)
	if err != nil {
		return err
	}

	spec := api.StoreTaskSpec{Store: handle.Store, Action: api.StoreList, Volume: handle.Volume, Snapshot: handle.Snapshot}
	status, err := c.run(ctx, spec)
	switch {
	case err != nil:
		return err
	case status.Phase != api.TaskDone:
		return backup.FailureOf(status)
	case len(status.Backups) == 0 && len(contents) == 0:
		return fmt.Errorf("store %s has no backup with the handle %s: see localpath backups --store %[1]s -o wide", handle.Store, handle)
	}
	for _, b := range status.Backups {
		c.Say("Deleting backup %s of claim %s/%s from store %s.", b.Name, b.Claim.Namespace, b.Claim.Name, b.Store)
	}
	if c.DryRun {
		return nil
	}

	// The contents go first, so that none ever stands for a backup that is gone.
	for i := range contents {
		if err := kube.Remove(ctx, c, &contents[i]); err != nil {
			return err
		}
	}
	spec.Action = api.StoreForget
	status, err = c.run(ctx, spec)
	return cmp.Or(err, backup.FailureOf(status))
}

// unboundContentsOf returns the contents that name a backup, and fails if one of them has a VolumeSnapshot.
func (c Command) unboundContentsOf(ctx context.Context, handle backup.Handle) ([]snapshotv1.VolumeSnapshotContent, error) {
	var all snapshotv1.VolumeSnapshotContentList
	if err := c.List(ctx, &all); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	contents := slices.DeleteFunc(all.Items, func(content snapshotv1.VolumeSnapshotContent) bool {
		return kube.GivenHandle(&content) != handle.String()
	})
	for _, content := range contents {
		ref := content.Spec.VolumeSnapshotRef
		snapshot, err := kube.Find[snapshotv1.VolumeSnapshot](ctx, c, ref.Namespace, ref.Name)
		if err != nil {
			return nil, err
		}
		if snapshot != nil && (ref.UID == "" || ref.UID == snapshot.UID) {
			return nil, fmt.Errorf("VolumeSnapshotContent %s names that backup: first delete its VolumeSnapshot %s/%s", content.Name, ref.Namespace, ref.Name)
		}
	}
	return contents, nil
}
