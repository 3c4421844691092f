package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/command/migrate"
)

// replaceFlags are those of the commands that replace PVs.
type replaceFlags struct {
	*connection

	class string
	spec  api.ReplacementSpec
}

func newReplaceFlags(cmd *cobra.Command, operation api.Operation) *replaceFlags {
	f := &replaceFlags{connection: clusterCommand(cmd).pinning(cmd), spec: api.ReplacementSpec{Operation: operation}}
	cmd.Flags().StringVar(&f.class, "class", "", "Take every PV of this StorageClass")
	cmd.Flags().BoolVar(&f.spec.RestartPods, "restart-pods", false, "Restart the pods that use a volume, one volume at a time, in place of refusing it")
	cmd.ValidArgsFunction = f.completing("PersistentVolume")
	completeFlag(cmd, "class", f.completing("StorageClass"))
	cmd.RunE = func(cmd *cobra.Command, names []string) error { return f.replace(cmd.Context(), names) }
	return f
}

func (f *replaceFlags) replace(ctx context.Context, names []string) (err error) {
	if (f.class == "") == (len(names) == 0) {
		return errors.New("give either PVs or --class")
	}

	if f.class != "" {
		names, err = f.PVsOfClass(ctx, f.class)
		if len(names) == 0 {
			return cmp.Or(err, fmt.Errorf("class %q has no PVs: see kubectl get pv", f.class))
		}
	}

	var all []admin.Replacement
	for _, name := range names {
		if strings.Contains(name, "/") {
			return fmt.Errorf("%q is no PV's name: kubectl get pvc shows each claim's PV as its VOLUME", name)
		}
		next := admin.Replacement{PV: name, Spec: f.spec}
		if !slices.Contains(all, next) {
			all = append(all, next)
		}
	}
	return f.ReplaceAll(ctx, all)
}

func adoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "adopt PV...", Short: "Switch from rancher's provisioner, or turn single PVs into localpath's, in place",
		Example: "  localpath adopt --from-rancher --restart-pods --dry-run\n  localpath adopt --from-rancher --restart-pods\n" +
			"  localpath adopt --undo --restart-pods\n  localpath adopt --class local-path --restart-pods",
	}

	f := newReplaceFlags(cmd, api.OperationAdopt)
	flags := cmd.Flags()
	flags.BoolVar(&f.spec.Reserve, "reserve", false, "Set each volume's size aside in its pool; the pods of one that outgrows it are then stopped when others need the room")
	whole := flags.Bool("from-rancher", false, "Make the whole switch: take over rancher's paths, classes and volumes, and stop its provisioner")
	undo := flags.Bool("undo", false, "Hand PVs back to rancher's provisioner; with no PVs or --class, undo the whole switch")
	keep := flags.Bool("keep-ownership", false, "Stop kubelet from applying fsGroup to PVs that are localpath's already")
	cmd.MarkFlagsMutuallyExclusive("from-rancher", "keep-ownership")
	cmd.MarkFlagsMutuallyExclusive("undo", "keep-ownership", "reserve")

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		migration := migrate.Migration{Admin: f.Admin, RestartPods: f.spec.RestartPods, Reserve: f.spec.Reserve}
		choosesPVs := f.class != "" || len(names) > 0

		switch {
		case *whole && choosesPVs:
			return errors.New("--from-rancher takes all of rancher's classes: leave out the PVs and --class")
		case *undo && !choosesPVs:
			return migration.Undo(cmd.Context())
		case *whole:
			return migration.Switch(cmd.Context())
		case *undo:
			f.spec.Operation = api.OperationUndo
		case *keep:
			f.spec.Operation = api.OperationKeepOwnership
		case !choosesPVs:
			return errors.New("give either PVs or --class, or --from-rancher for the whole switch")
		}
		return f.replace(cmd.Context(), names)
	}
	return cmd
}

func repinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "repin PV...", Short: "Write PVs again for their node's present name",
		Example: "  localpath repin --class localpath",
	}
	newReplaceFlags(cmd, api.OperationRepin)
	return cmd
}

func ejectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "eject PV...", Short: "Turn directory volumes into plain local or hostPath PVs",
		Example: "  localpath eject pvc-0f3c9e52-6f0b-4c1e-9a55-1d2f3b4c5d6e --restart-pods",
	}
	newReplaceFlags(cmd, api.OperationEject)
	return cmd
}
