package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/snapshots"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// copying adds the flags of a command that waits for copies, which may rightly take long.
func (c *connection) copying(cmd *cobra.Command, wait *bool) *connection {
	cmd.Flags().BoolVar(wait, "wait", true, "Wait for the end")
	return c.waiting(cmd, time.Hour, "How long to wait")
}

func snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "snapshot " + targets, Short: "Snapshot a claim, or each pod's claims at one instant",
		Example: "  localpath snapshot -n shop pod/db-0\n  localpath snapshot -n shop statefulset/db --keep 7",
	}

	return takingCommand(cmd, snapshots.Request{Class: volumesnapshot.DefaultClass}, "The VolumeSnapshotClass")
}

// takingCommand completes a command that takes snapshots or backups.
func takingCommand(cmd *cobra.Command, request snapshots.Request, classHelp string) *cobra.Command {
	c := clusterCommand(cmd).copying(cmd, &request.Wait)
	cmd.Flags().StringVar(&request.Class, "class", request.Class, classHelp)
	cmd.Flags().IntVar(&request.Keep, "keep", 0, "Once the new one is ready, keep only so many of its series (default: it is of no series, and is never pruned)")
	cmd.Flags().StringVar(&request.Series, "series", "", "The series that --keep counts in (default: the CronJob that this runs in, or else one for each value of --keep)")
	readTarget := c.targetFlags(cmd)
	completeFlag(cmd, "class", c.completing("VolumeSnapshotClass"))

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case cmd.Flags().Changed("keep") && request.Keep < 1:
			return fmt.Errorf("--keep %d would keep no snapshot: give 1 or more, or leave it out to keep all", request.Keep)
		case request.Keep == 0 && request.Series != "":
			return errors.New("--series says what --keep counts in: give --keep too")
		}
		if err := checkGiven(cmd, "series"); err != nil {
			return err
		}
		hostname, _ := os.Hostname() // With none, the command runs in no CronJob.
		request.Series = cmp.Or(request.Series, snapshots.DefaultSeries(hostname, request.Keep))

		request.Target, err = readTarget(args)
		if err == nil && request.Backup && request.Class == "" {
			request.Class, err = c.onlyBackupClass(cmd.Context())
		}
		if err != nil {
			return err
		}
		return snapshots.Command{Admin: c.Admin}.Take(cmd.Context(), request)
	}
	return cmd
}

func (c *connection) onlyBackupClass(ctx context.Context) (string, error) {
	names, err := look(ctx, c, api.QuerySpec{Topic: api.TopicBackupClasses}, func() ([]string, error) {
		return snapshots.Command{Admin: c.Admin}.BackupClasses(ctx)
	})
	if err != nil {
		return "", err
	}
	return snapshots.OnlyBackupClass(names)
}

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rollback CLAIM --to SNAPSHOT", Short: "Put a snapshot's data back under its claim, and keep the present data", Args: cobra.ExactArgs(1),
		Long:    "Puts a snapshot's data back under its claim, and first keeps the present data as a snapshot. Claims that were snapshotted together are rolled back together.",
		Example: "  localpath rollback -n shop data-db-0 --to data-db-0-20261227-030000-k3vq --restart-pods",
	}

	var request snapshots.RollbackRequest
	c := clusterCommand(cmd).copying(cmd, &request.Wait)
	to := cmd.Flags().String("to", "", "The VolumeSnapshot, which may be a backup, or a VolumeGroupSnapshot")
	cmd.Flags().BoolVar(&request.RestartPods, "restart-pods", false, "Evict the pods that use the claim, in place of refusing it")
	cmd.ValidArgsFunction = c.completing("PersistentVolumeClaim")
	completeFlag(cmd, "to", c.completing("VolumeSnapshot"))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := snapshots.ParseTarget(c.usualNamespace, args[0])
		switch {
		case err != nil:
			return err
		case target.Kind != snapshots.Claim:
			return fmt.Errorf("name a claim of %s: the others that were snapshotted with it are rolled back too", target)
		case *to == "":
			return fmt.Errorf("--to is missing: give it a snapshot from localpath ls -n %s -o wide", target.Namespace)
		}

		// ls shows a snapshot as snapshot/NAME.
		request.Snapshot = (*to)[strings.LastIndex(*to, "/")+1:]
		request.Namespace, request.Claim = target.Namespace, target.Name
		job := &api.RollbackJob{Claim: request.Claim, Snapshot: request.Snapshot, RestartPods: request.RestartPods}
		return c.doJob(cmd.Context(), api.RequestSpec{Rollback: job}, request.Wait, func() error {
			return snapshots.Command{Admin: c.Admin}.Rollback(cmd.Context(), request)
		})
	}
	return cmd
}
