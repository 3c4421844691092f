package backups

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Forget deletes from its store a backup that nothing in the cluster names.
func (c Command) Forget(ctx context.Context, text string) error {
	handle, isHandle := kube.ParseBackupHandle(text)
	if !isHandle {
		return fmt.Errorf("%q is no backup's handle: see localpath backups --store STORE -o wide", text)
	}
	contents, err := c.contentsOf(ctx, handle)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if len(contents) > 0 {
		ref := contents[0].Spec.VolumeSnapshotRef
		return fmt.Errorf("VolumeSnapshotContent %s names that backup: first delete VolumeSnapshot %s/%s, if it exists, and that content",
			contents[0].Name, ref.Namespace, ref.Name)
	}

	spec := api.StoreTaskSpec{Store: handle.Store, Action: api.StoreList, Volume: handle.Volume, Snapshot: handle.Snapshot}
	status, err := c.run(ctx, spec)
	switch {
	case err != nil:
		return err
	case status.Phase != api.TaskDone:
		return failureOf(status)
	case len(status.Backups) == 0:
		return fmt.Errorf("store %s has no backup with the handle %s: see localpath backups --store %[1]s -o wide", handle.Store, text)
	}

	b := status.Backups[0]
	c.Say("Deleting backup %s of claim %s/%s from store %s.", b.Name, b.Claim.Namespace, b.Claim.Name, b.Store)
	if c.DryRun {
		return nil
	}
	spec.Action = api.StoreForget
	_, err = c.run(ctx, spec)
	return err
}
