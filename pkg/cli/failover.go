package cli

import (
	"github.com/spf13/cobra"

	"github.com/localpath-csi/localpath/pkg/internal/command/moves"
)

func failoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "failover CLAIM | pod/NAME | statefulset/NAME | node/NAME | snapshot/NAME | volume/HANDLE",
		Short: "Serve a volume from its standby or another copy, when the one that served is lost",
		Long: "Promotes the latest copy that shows one instant, with those that were moved together with it. The pods start there, under the same claims. " +
			"What was written after that instant is not in it. If the lost node returns, its copy is fenced, and kept until it is purged. " +
			"For a standby, this command is your word that a NotReady node is off.",
		Example: "  localpath failover -n shop data-db-0 --dry-run\n  localpath failover node/n2.example.test",
		Args:    cobra.ExactArgs(1),
	}
	c := clusterCommand(cmd).changing(cmd)
	force := cmd.Flags().Bool("force", false, "Go on although the node is only NotReady, or the disk offline; make sure first that nothing writes there")
	cmd.ValidArgsFunction = c.completing("PersistentVolumeClaim")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return moves.Command{Admin: c.Admin}.Failover(cmd.Context(), moves.Failover{Namespace: c.usualNamespace, Target: args[0], Force: *force})
	}
	c.takingNodes(cmd, "node/")
	return cmd
}
