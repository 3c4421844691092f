package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/backups"
	"github.com/localpath-csi/localpath/pkg/internal/command/snapshots"
	"github.com/localpath-csi/localpath/pkg/internal/command/table"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup " + targets, Short: "Back up a claim, or each pod's claims at one instant, to a store",
		Example: "  localpath backup -n shop pod/db-0\n  localpath backup -n shop statefulset/db --keep 7\n  localpath backup -A -l app=db",
	}
	return takingCommand(cmd, snapshots.Request{Backup: true}, "The VolumeSnapshotClass (default: the one that names a store)")
}

// beforeFlag takes an instant, or the start of a day in UTC.
func beforeFlag(cmd *cobra.Command, before *time.Time, help string) {
	cmd.Flags().Func("before", help+" from before this `time`", func(text string) (err error) {
		for _, layout := range []string{time.RFC3339, time.DateOnly} {
			if *before, err = time.Parse(layout, text); err == nil {
				return nil
			}
		}
		return errors.New("use a time such as 2026-12-27T03:00:00Z, or a day such as 2026-12-27")
	})
}

func backupColumns() []table.Column[backups.Row] {
	type row = backups.Row
	uploaded := sizeColumn("UPLOADED", "uploaded", func(r row) *int64 { return r.Uploaded })
	uploaded.Wide = true
	return []table.Column[row]{
		{Title: "NAMESPACE", Key: "namespace", Fit: table.Name, Cell: func(r row) string { return r.Namespace }},
		{Title: "CLAIM", Key: "claim", Fit: table.Name, Cell: func(r row) string { return r.Claim }},
		{Title: "BACKUP", Key: "name", Cell: func(r row) string { return r.Name }},
		{Title: "STORE", Key: "store", Fit: table.Name, Cell: func(r row) string { return r.Store }},
		{Title: "AGE", Cell: func(r row) string { return duration.HumanDuration(time.Since(r.Taken)) }},
		sizeColumn("SIZE", "size", func(r row) *int64 { return r.Size }),
		sizeColumn("DATA", "data", func(r row) *int64 { return r.Data }),
		{Title: "STATE", Key: "state", Cell: func(r row) string { return r.State }},
		uploaded,
		{Title: "TAKEN", Key: "taken", Wide: true, Cell: func(r row) string { return r.Taken.UTC().Format(time.RFC3339) }},
		{Title: "HANDLE", Key: "handle", Wide: true, Cell: func(r row) string { return r.Handle }},
		{Title: "MESSAGE", Key: "message", Wide: true, Cell: func(r row) string { return r.Message }},
		ageColumn("PASSED", "passed", func(r row) *time.Time { return r.Passed }),
	}
}

func writeBackups(cmd *cobra.Command, output *format, rows []backups.Row) error {
	if output.isData() {
		return writeData(cmd.OutOrStdout(), output, rows)
	}
	return table.Write(cmd.OutOrStdout(), table.Layout{Wide: *output == "wide"}, backupColumns(), rows)
}

// listStore shows what could be read even if some could not.
func (c *connection) listStore(cmd *cobra.Command, output *format, selection backups.Selection) error {
	c.sayTo(cmd.ErrOrStderr())
	rows, err := backups.Command{Admin: c.Admin}.InStore(cmd.Context(), selection)
	if err != nil && len(rows) == 0 {
		return err
	}
	return errors.Join(writeBackups(cmd, output, rows), err)
}

func backupsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backups", Short: "List the cluster's backups, or all that a store holds", Args: cobra.NoArgs,
		Long: "SIZE is the claim's, DATA what it held, and PASSED how long ago it was last read back whole. " +
			"With -o wide, UPLOADED is what this backup added to the store.",
		Example: "  localpath backups -n shop\n  localpath backups --store offsite",
	}
	c := clusterCommand(cmd)
	output := formatFlag(cmd)
	var selection backups.Selection
	cmd.Flags().StringVar(&selection.Store, "store", "", "Read this store itself, which may hold another cluster's backups")
	beforeFlag(cmd, &selection.Before, "List only the backups")
	cmd.Flags().DurationVar(&c.Patience, "timeout", time.Hour, "How long to wait for a store")
	everywhere := cmd.Flags().BoolP("all-namespaces", "A", false, "List every namespace, as is done when -n is not given")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkGiven(cmd, "store"); err != nil {
			return err
		}
		if !*everywhere {
			selection.Namespace = c.overrides.Context.Namespace
		}
		if selection.Store != "" {
			return c.listStore(cmd, output, selection)
		}

		rows, err := lookAt(cmd.Context(), c, *everywhere, api.TopicBackups, func() ([]backups.Row, error) {
			return backups.Command{Admin: c.Admin}.InCluster(cmd.Context(), selection.Namespace)
		})
		if err != nil {
			return err
		}
		if !selection.Before.IsZero() {
			rows = slices.DeleteFunc(rows, func(row backups.Row) bool { return !row.Taken.Before(selection.Before) })
		}
		return writeBackups(cmd, output, rows)
	}
	cmd.AddCommand(checkCommand(), forgetCommand())
	return cmd
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check BACKUP...", Short: "Have a node read backups' data back from their store", Args: cobra.MinimumNArgs(1),
		Example: "  localpath backups check -n shop data-db-0-20261227-030000-k3vq",
	}
	c := clusterCommand(cmd)
	cmd.Flags().DurationVar(&c.Patience, "timeout", 24*time.Hour, "How long to wait for each")
	cmd.ValidArgsFunction = c.completing("VolumeSnapshot")

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		return c.doJob(cmd.Context(), api.RequestSpec{Check: &api.CheckJob{Backups: names}}, true, func() error {
			return backups.Command{Admin: c.Admin}.Check(cmd.Context(), c.usualNamespace, names)
		})
	}
	return cmd
}

func forgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "forget BACKUP | HANDLE", Short: "Delete from its store a backup that has no VolumeSnapshot", Args: cobra.ExactArgs(1),
		Long: "This is for one that is Kept, or is another cluster's. localpath backups --store STORE -o wide shows the handles.",
	}
	c := clusterCommand(cmd).waiting(cmd, time.Hour, "How long to wait for the store")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return backups.Command{Admin: c.Admin}.Forget(cmd.Context(), c.usualNamespace, args[0])
	}
	return cmd
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "restore STORE [-n NAMESPACE [CLAIM...]]", Short: "Bring a namespace's claims back from a store, as in a new cluster",
		Long: "Without -n, lists what the store holds. With it, makes the namespace's claims again under their old names, " +
			"each from its newest backup. Apply the workloads' manifests afterwards.",
		Example: "  localpath restore offsite\n  localpath restore offsite -n shop\n  localpath restore offsite -n shop data-db-0 --before 2026-12-27 --into drill",
		Args:    cobra.MinimumNArgs(1),
	}
	c := clusterCommand(cmd).waiting(cmd, time.Hour, "How long to wait for the store")
	var r backups.Restoration
	beforeFlag(cmd, &r.Before, "Use only backups")
	cmd.Flags().StringVar(&r.Into, "into", "", "Make the claims in this namespace (default: their own)")
	cmd.Flags().StringVar(&r.Class, "class", "", "The StorageClass of the claims (default: the one that each had)")
	completeFlag(cmd, "class", c.completing("StorageClass"))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r.Store, r.Claims, r.Namespace = strings.TrimPrefix(args[0], "store/"), args[1:], c.overrides.Context.Namespace
		switch err := checkGiven(cmd, "namespace", "into", "class"); {
		case err != nil:
			return err
		case r.Namespace != "":
			r.Into = cmp.Or(r.Into, r.Namespace)
			return c.restore(cmd.Context(), r)
		case len(r.Claims) > 0 || r.Into != "" || r.Class != "":
			return errors.New("-n is missing: give the namespace that the claims were in")
		}

		if err := c.listStore(cmd, new(format), r.Selection); err != nil {
			return err
		}
		remark(cmd.ErrOrStderr(), fmt.Sprintf("Nothing is restored yet. To bring a namespace's claims back: localpath restore %s -n NAMESPACE", r.Store))
		return nil
	}
	return cmd
}

func (c *connection) restore(ctx context.Context, r backups.Restoration) error {
	asAdmin := func() error { return backups.Command{Admin: c.Admin}.Restore(ctx, r) }
	if r.Into != r.Namespace {
		return asAdmin()
	}
	job := &api.RestoreJob{Store: r.Store, Claims: r.Claims, Before: metav1.NewTime(r.Before), Class: r.Class}
	return c.doJob(ctx, api.RequestSpec{Restore: job}, true, asAdmin)
}
