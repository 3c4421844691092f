package cli

import "github.com/spf13/cobra"

func acceptDiskCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept-disk NODE POOL",
		Short: "Accept a pool's new disk: empty, with its volumes lost, or as a copy with --keep-volumes",
		Args:  cobra.ExactArgs(2),
		Example: "  localpath accept-disk n2.example.test fast\n" +
			"  localpath accept-disk n2.example.test fast --keep-volumes --dry-run",
	}
	c := clusterCommand(cmd).changing(cmd)
	cmd.ValidArgsFunction = c.completing("Node")
	keep := cmd.Flags().Bool("keep-volumes", false, "the new disk holds a copy of the pool: serve its volumes, and say what was checked")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *keep {
			return c.AcceptCopy(cmd.Context(), args[0], args[1])
		}
		return c.AcceptDisk(cmd.Context(), args[0], args[1])
	}
	c.takingNodes(cmd, "")
	return cmd
}

func forgetPoolCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "forget-pool NODE POOL",
		Short:   "Have a node forget a pool that is empty and no longer configured",
		Args:    cobra.ExactArgs(2),
		Example: "  localpath forget-pool n2.example.test old",
	}
	c := clusterCommand(cmd).changing(cmd)
	cmd.ValidArgsFunction = c.completing("Node")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return c.ForgetPool(cmd.Context(), args[0], args[1]) }
	c.takingNodes(cmd, "")
	return cmd
}
