package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/command/backups"
	"github.com/localpath-csi/localpath/pkg/internal/command/moves"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

const claimHelp = "The claim to make, as NAMESPACE/NAME (default: the one that the volume had)"

func (c *connection) choiceOf(names []string) admin.Choice {
	return admin.Choice{Names: names, Namespace: c.usualNamespace}
}

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import VOLUME|CLAIM...", Short: "Make a PV and a claim for data that is on a disk but has neither",
		Example: "  localpath import --all\n  localpath import shop/data-db-0 --claim shop/old-data\n" +
			"  localpath import --replica shop/data-db-0 --claim shop/before-failover",
	}
	c := clusterCommand(cmd).pinning(cmd)
	all := cmd.Flags().Bool("all", false, "Take every volume that no PV owns")
	claim := cmd.Flags().String("claim", "", claimHelp)
	ofReplica := cmd.Flags().Bool("replica", false, "Take the volume's Fenced copy, such as a failover leaves on the old node")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if *ofReplica && (len(names) != 1 || *claim == "" || *all) {
			return errors.New("--replica needs one volume or claim, and --claim with the name of a new one")
		}
		if *ofReplica {
			return moves.Command{Admin: c.Admin}.ImportReplica(cmd.Context(), c.choiceOf(names), *claim)
		}
		if *all == (len(names) > 0) {
			return errors.New("name volumes or claims; see --help")
		}
		return c.Import(cmd.Context(), c.choiceOf(names), *claim)
	}
	return cmd
}

func undeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "undelete VOLUME|CLAIM...", Short: "Bring back a deleted claim with its data, within its class's keepDeleted",
		Example: "  localpath undelete -n shop data-db-0", Args: cobra.MinimumNArgs(1),
	}
	c := clusterCommand(cmd).pinning(cmd)
	claim := cmd.Flags().String("claim", "", claimHelp)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		spec := api.RequestSpec{Undelete: &api.UndeleteJob{Names: names, Claim: *claim}}
		return c.doJob(cmd.Context(), spec, true, func() error { return c.Undelete(cmd.Context(), c.choiceOf(names), *claim) })
	}
	return cmd
}

func purgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "purge VOLUME|CLAIM...", Short: "Remove deleted volumes from the trash now, and free their room", Args: cobra.MinimumNArgs(1),
		Example: "  localpath purge -n shop data-db-0\n  localpath purge -n shop data-db-0 --replicas",
	}
	c := clusterCommand(cmd).changing(cmd)
	ofReplicas := cmd.Flags().Bool("replicas", false, "Remove the volumes' Incoming and Fenced copies instead")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *ofReplicas {
			return moves.Command{Admin: c.Admin}.PurgeReplicas(cmd.Context(), c.choiceOf(args).Has)
		}

		volumes, err := c.Choose(cmd.Context(), c.choiceOf(args), inventory.Trashed)
		for _, v := range volumes {
			err = errors.Join(err, c.Purge(cmd.Context(), v))
		}
		return err
	}
	return cmd
}

func releaseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "release NODE | pvc/NAME", Short: "Give up lost volumes, so that their pods start again from their backups", Args: cobra.ExactArgs(1),
		Long: "Replaces each claim that has a volume on the node, or the one whose data is gone, together with its pod's other claims. " +
			"Each is restored from its backup, and they start empty only if none of them has one. A StatefulSet goes one replica at a time. What is left of the data stays on the node, where import finds it. " +
			"The controller does the work, and the same command joins it again.",
		Example: "  localpath release n2.example.test --dry-run\n  localpath release -n shop pvc/data-db-0",
	}
	c := clusterCommand(cmd).changing(cmd)
	empty := cmd.Flags().Bool("empty", false, "Start empty even where there is a backup")
	cmd.ValidArgsFunction = c.completing("Node")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec := api.ReleaseSpec{Empty: *empty}
		if claim, isClaim := strings.CutPrefix(args[0], "pvc/"); isClaim {
			key := admin.ClaimKey(c.usualNamespace, claim)
			spec.Claim = api.ObjectReference{Namespace: key.Namespace, Name: key.Name}
		} else {
			spec.Node = args[0]
		}
		return c.Release(cmd.Context(), spec, backups.Command{Admin: c.Admin}.ListStore)
	}
	c.takingNodes(cmd, "")
	return cmd
}
