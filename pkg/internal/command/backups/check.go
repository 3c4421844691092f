package backups

import (
	"context"
	"errors"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/client-go/util/retry"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Check has a node read a backup's data back, and records what has come of that.
func (c Command) Check(ctx context.Context, namespace, name string) error {
	_, content, err := kube.ReadyContent(ctx, c, namespace, name)
	if err != nil {
		return err
	}
	b := kube.BackupIn(content)
	if b == nil {
		return fmt.Errorf("VolumeSnapshot %s is a local snapshot, and no backup: see localpath backups -n %s", name, namespace)
	}

	status, err := c.run(ctx, api.StoreTaskSpec{Store: b.Store, Action: api.StoreCheck, Volume: b.Volume, Snapshot: b.Snapshot})
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case status.Reason == api.ReasonBackupDamaged:
		damage := fmt.Errorf("%s: %w\nOther backups of its claim may share the damage, and so may new ones: mend repository %s "+
			"as docs/backups.md says", name, failureOf(status), b.Volume)
		return errors.Join(damage, c.markDamaged(ctx, kube.BackupHandleOf(b), true))
	case status.Phase != api.TaskDone:
		return fmt.Errorf("%s: %w", name, failureOf(status))
	}
	c.Say("%s is whole: node %s has read all of its data from store %s, and every block has its hash", name, status.NodeName, b.Store)
	return c.markDamaged(ctx, kube.BackupHandleOf(b), false)
}

// contentsOf returns the contents that name a backup.
func (c Command) contentsOf(ctx context.Context, handle kube.BackupHandle) (found []*snapshotv1.VolumeSnapshotContent, err error) {
	var all snapshotv1.VolumeSnapshotContentList
	err = c.List(ctx, &all)
	for i := range all.Items {
		if kube.GivenHandle(&all.Items[i]) == handle.String() {
			found = append(found, &all.Items[i])
		}
	}
	return found, err
}

func (c Command) markDamaged(ctx context.Context, handle kube.BackupHandle, isDamaged bool) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		contents, err := c.contentsOf(ctx, handle)
		for _, content := range contents {
			if b := kube.BackupIn(content); b != nil && err == nil {
				b.Damaged = isDamaged
				err = kube.Change(ctx, c, content, func() { kube.NoteBackup(&content.ObjectMeta, b) })
			}
		}
		return err
	})
}
