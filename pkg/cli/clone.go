package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/localpath-csi/localpath/pkg/internal/command/snapshots"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

func cloneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "clone CLAIM | pod/NAME | statefulset/NAME | deployment/NAME --into NAMESPACE", Args: cobra.ExactArgs(1),
		Short:   "Copy claims into another namespace, with no store between",
		Long:    "Each pod's claims are copied at one instant, while it runs. A snapshot holds the data until the new claim's pod starts.",
		Example: "  localpath clone -n shop data-db-0 --into staging\n  localpath clone -n shop statefulset/db --into staging",
	}
	c := clusterCommand(cmd).waiting(cmd, time.Hour, "How long to wait for each snapshot")
	var request snapshots.CloneRequest
	flags := cmd.Flags()
	flags.StringVar(&request.Into, "into", "", "The namespace of the new claims")
	flags.StringVar(&request.Name, "name", "", "The name of the one new claim (default: its source's)")
	flags.StringVar(&request.Class, "class", "", "The StorageClass of the new claims (default: each source's)")
	flags.StringVar(&request.SnapshotClass, "snapshot-class", volumesnapshot.DefaultClass, "The VolumeSnapshotClass")
	cmd.ValidArgsFunction = c.completingTargets
	completeFlag(cmd, "into", c.completing("Namespace"))

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if request.Into == "" {
			return errors.New("--into is missing: give the namespace of the new claims")
		}
		request.Target, err = snapshots.ParseTarget(c.usualNamespace, args[0])
		if err := errors.Join(err, checkGiven(cmd, "name", "class")); err != nil {
			return err
		}
		return snapshots.Command{Admin: c.Admin}.Clone(cmd.Context(), request)
	}
	return cmd
}
