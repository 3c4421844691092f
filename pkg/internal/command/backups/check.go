package backups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// Check has a node read each backup's data back, and records what has come of that.
func (c Command) Check(ctx context.Context, namespace string, names []string) (err error) {
	for _, name := range names {
		// ls shows a snapshot as snapshot/NAME.
		err = errors.Join(err, c.check(ctx, namespace, name[strings.LastIndex(name, "/")+1:]))
	}
	return err
}

func (c Command) check(ctx context.Context, namespace, name string) error {
	b, err := c.backupNamed(ctx, namespace, name)
	if err != nil {
		return err
	}

	status, err := c.run(ctx, api.StoreTaskSpec{Store: b.Store, Action: api.StoreCheck, Volume: b.Volume, Snapshot: b.Snapshot})
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case status.Reason == api.ReasonBackupDamaged:
		damage := fmt.Errorf("%s: %w\nOther backups of its claim may share the damage. Take a new backup, which mends repository %s first; "+
			"until then none of them is pruned", name, backup.FailureOf(status), b.Volume)
		return errors.Join(damage, backup.NoteCheck(ctx, c, backup.HandleOf(b), true))
	case status.Phase != api.TaskDone:
		return fmt.Errorf("%s: %w", name, backup.FailureOf(status))
	}
	c.Say("%s is whole: node %s has read all of its data from store %s, and every block has its hash", name, status.NodeName, b.Store)
	return backup.NoteCheck(ctx, c, backup.HandleOf(b), false)
}

// backupNamed finds a backup by the name of its VolumeSnapshot, also if that is gone.
func (c Command) backupNamed(ctx context.Context, namespace, name string) (*api.Backup, error) {
	_, content, err := volumesnapshot.ReadyContent(ctx, c, namespace, name)
	if b := backup.In(content); b != nil {
		return b, nil
	}
	if err == nil {
		return nil, fmt.Errorf("VolumeSnapshot %s is a local snapshot, and no backup: see localpath backups -n %s", name, namespace)
	}

	kept, listErr := c.kept(ctx)
	kept = slices.DeleteFunc(kept, func(held backup.Held) bool {
		return held.Content.Spec.VolumeSnapshotRef.Namespace != namespace || keptName(held) != name
	})
	switch len(kept) {
	case 0:
		return nil, errors.Join(err, listErr)
	case 1:
		return &kept[0].Backup, nil
	}
	return nil, fmt.Errorf("%d backups have had the name %s: see their handles in localpath backups -n %s -o wide", len(kept), name, namespace)
}
