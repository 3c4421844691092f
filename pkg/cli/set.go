package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/command/snapshots"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func setCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set " + targets, Short: "Change keepDeleted or nodeLoss for volumes that exist",
		Long:    "A volume takes these from its class when it is made, and a later class does not reach it.",
		Example: "  localpath set -n shop statefulset/db --keep-deleted 7d --node-loss restore\n  localpath set -A --from-class --dry-run",
	}
	c := clusterCommand(cmd).changing(cmd)
	readTarget := c.targetFlags(cmd)
	change := admin.PolicyChange{Values: map[string]string{}}
	setting := func(flag, parameter, help string) {
		cmd.Flags().Func(flag, help, func(value string) error {
			change.Values[parameter] = value
			return new(volume.Policy).Set(change.Values)
		})
	}
	setting("keep-deleted", "keepDeleted", "How long deleted data can be brought back, as a `duration` such as 7d")
	setting("node-loss", "nodeLoss", "The `policy` for a lost node: keep, recreate, restore or failover")
	setting("node-loss-grace", "nodeLossGrace", "How long a lost node is waited for, as a `duration`")
	setting("failover-lag", "failoverLag", "How far a standby may be behind and still take over by itself, as a `duration`")
	cmd.Flags().BoolVar(&change.FromClass, "from-class", false, "Take what each claim's class says now")
	cmd.MarkFlagsOneRequired("keep-deleted", "node-loss", "node-loss-grace", "failover-lag", "from-class")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := readTarget(args)
		if err != nil {
			return err
		}
		claims, err := snapshots.Command{Admin: c.Admin}.ClaimsOf(cmd.Context(), target)
		return errors.Join(err, c.SetPolicy(cmd.Context(), claims, change))
	}
	return cmd
}
