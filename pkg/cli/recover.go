package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/backups"
	"github.com/localpath-csi/localpath/pkg/internal/command/moves"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import VOLUME|CLAIM...", Short: "Make a PV and a claim for data that is on a disk but has neither",
		Example: "  localpath import --all\n  localpath import shop/data-db-0 --claim shop/old-data",
	}
	return recovering(cmd, cmd.Flags().Bool("all", false, "Take every volume that no PV owns"), inventory.Unowned)
}

func undeleteCommand() *cobra.Command {
	// A volume that an interrupted run has taken out of the trash is Unowned.
	return recovering(&cobra.Command{
		Use: "undelete VOLUME|CLAIM...", Short: "Bring back a deleted claim with its data, within its class's keepDeleted",
		Example: "  localpath undelete -n shop data-db-0",
	}, new(false), inventory.Trashed, inventory.Unowned)
}

func recovering(cmd *cobra.Command, all *bool, states ...string) *cobra.Command {
	c := clusterCommand(cmd).pinning(cmd)
	claim := cmd.Flags().String("claim", "", "The claim to make, as NAMESPACE/NAME (default: the one that the volume had)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		volumes, err := c.volumesThatAre(cmd.Context(), states...)
		if err == nil && !*all {
			volumes, err = c.choose(volumes, args, states[0])
		}
		switch {
		case err != nil:
			return err
		case *all == (len(args) > 0):
			return errors.New("name volumes or claims; see --help")
		case *claim != "" && len(volumes) != 1:
			return errors.New("--claim needs exactly one volume")
		case len(volumes) == 0:
			c.Say("Every volume has a PV.")
		}
		for _, v := range volumes {
			key := client.ObjectKey{Namespace: v.Namespace, Name: v.Claim}
			if *claim != "" {
				key = c.claimKey(*claim)
			}
			if failure := c.Recover(cmd.Context(), v, key); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", v.Name, failure))
			}
		}
		return err
	}
	return cmd
}

func (c *connection) volumesThatAre(ctx context.Context, states ...string) ([]inventory.Volume, error) {
	cluster, err := inventory.ReadInstalled(ctx, c, inventory.LocalNodes, inventory.LocalVolumes)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(cluster.Volumes(), func(v inventory.Volume) bool { return !slices.Contains(states, v.State) }), nil
}

// names reports whether an argument is a volume's name or its claim's.
func (c *connection) names(arg string, v inventory.Volume) bool {
	return v.Name == arg || c.claimKey(arg) == client.ObjectKey{Namespace: v.Namespace, Name: v.Claim}
}

func (c *connection) choose(volumes []inventory.Volume, args []string, state string) (chosen []inventory.Volume, err error) {
	for _, arg := range args {
		key := c.claimKey(arg)
		matching := slices.DeleteFunc(slices.Clone(volumes), func(v inventory.Volume) bool { return !c.names(arg, v) })
		if len(matching) == 0 {
			return nil, fmt.Errorf("no volume that is %s has the name %q or the claim %s: see its state in localpath ls -o wide",
				state, arg, key)
		}
		if len(matching) > 1 {
			return nil, fmt.Errorf("%d volumes that are %s have the name %q or the claim %s: "+
				"choose one by name from localpath ls -o wide", len(matching), state, arg, key)
		}
		chosen = append(chosen, matching[0])
	}
	return chosen, nil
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
			return moves.Command{Admin: c.Admin}.PurgeReplicas(cmd.Context(), func(v inventory.Volume) bool {
				return slices.ContainsFunc(args, func(arg string) bool { return c.names(arg, v) })
			})
		}

		volumes, err := c.volumesThatAre(cmd.Context(), inventory.Trashed)
		if err != nil {
			return err
		}
		if volumes, err = c.choose(volumes, args, inventory.Trashed); err != nil {
			return err
		}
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
			key := c.claimKey(claim)
			spec.Claim = api.ObjectReference{Namespace: key.Namespace, Name: key.Name}
		} else {
			spec.Node = strings.TrimPrefix(args[0], "node/")
		}
		return c.Release(cmd.Context(), spec, backups.Command{Admin: c.Admin}.ListStore)
	}
	return cmd
}
