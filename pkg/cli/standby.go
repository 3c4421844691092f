package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/localpath-csi/localpath/pkg/internal/command/moves"
	"github.com/localpath-csi/localpath/pkg/internal/command/snapshots"
)

func standbyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "standby " + targets, Short: "Keep a warm copy of volumes on a second node",
		Long: "The standby always shows one instant, a few seconds old. All of a pod's volumes share its node and its instant. " +
			"It takes over on localpath failover; to have it take over by itself, run localpath set --node-loss failover.",
		Example: "  localpath standby -n shop statefulset/db\n  localpath standby -n shop pod/db-0 --off",
	}
	c := clusterCommand(cmd).changing(cmd)
	readTarget := c.targetFlags(cmd)
	off := cmd.Flags().Bool("off", false, "Remove the standby, and with it nodeLoss: failover")
	wait := cmd.Flags().Bool("wait", true, "Return only once each standby could take over")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := readTarget(args)
		if err != nil {
			return err
		}
		claims, err := snapshots.Command{Admin: c.Admin}.ClaimsOf(cmd.Context(), target)
		return errors.Join(err, moves.Command{Admin: c.Admin}.Standby(cmd.Context(), claims, !*off, *wait))
	}
	return cmd
}
