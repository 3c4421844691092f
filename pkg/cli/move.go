package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/moves"
)

// moveFlags are those that move and evacuate share.
type moveFlags struct {
	*connection
	spec                 api.MoveSpec
	keepFor, maxDowntime time.Duration
}

func newMoveFlags(cmd *cobra.Command) *moveFlags {
	f := &moveFlags{connection: clusterCommand(cmd)}
	f.waiting(cmd, 24*time.Hour, "How long to wait; the cluster goes on with the work after that")
	cmd.Flags().BoolVar(&f.spec.EvictUnowned, "force", false, "Also evict a pod that nothing would make again")
	cmd.Flags().DurationVar(&f.keepFor, "keep-for", time.Hour, "How long the old, fenced copy is kept; 0 frees its room as soon as it is checked")
	cmd.Flags().DurationVar(&f.maxDowntime, "max-downtime", time.Minute,
		"The longest that the last pass may be expected to take; a move that needs longer keeps copying, and leaves its pods alone")
	return f
}

func (f *moveFlags) parsed() (moves.Command, api.MoveSpec, error) {
	const longest = 365 * 24 * time.Hour
	if f.keepFor < 0 || f.keepFor > longest {
		return moves.Command{}, f.spec, fmt.Errorf("--keep-for %s is out of range: give 0 to %s", f.keepFor, longest)
	}
	if f.maxDowntime <= 0 || f.maxDowntime > longest {
		return moves.Command{}, f.spec, fmt.Errorf("--max-downtime %s is out of range: give more than 0, and at most %s", f.maxDowntime, longest)
	}
	f.spec.MaxDowntime = &metav1.Duration{Duration: f.maxDowntime}
	f.spec.KeepFor = &metav1.Duration{Duration: f.keepFor}
	return moves.Command{Admin: f.Admin}, f.spec, nil
}

func moveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "move CLAIM | pod/NAME | snapshot/NAME | volume/HANDLE", Short: "Move a claim's data to another node or pool while its pod runs",
		Long: "Copies the data while its pods run, and then evicts them once. Their successors start on the destination, under the same claims. " +
			"The volumes' snapshots go along, and to another node so do a pod's other volumes.",
		Example: "  localpath move -n shop data-db-0 --to n2.example.test\n  localpath move -n shop pod/db-0\n  localpath move -n shop data-db-0 --pool fast",
		Args:    cobra.ExactArgs(1),
	}
	f := newMoveFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.spec.Node, "to", "", "The node to move to (default: one where the pods can run and there is room)")
	flags.StringVar(&f.spec.Pool, "pool", "", "The pool to move to; without --to, a pool of the same node")
	flags.BoolVar(&f.spec.LeaveSnapshots, "leave-snapshots", false, "Leave the snapshots where they are")
	wait := flags.Bool("wait", true, "Wait for the end")
	cmd.ValidArgsFunction = f.completing("PersistentVolumeClaim")
	completeFlag(cmd, "to", f.completing("Node"))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkGiven(cmd, "to", "pool"); err != nil {
			return err
		}
		command, spec, err := f.parsed()
		if err != nil {
			return err
		}
		if spec.Node, err = f.destinationNamed(cmd.Context(), spec.Node); err != nil {
			return err
		}
		return command.Move(cmd.Context(), moves.Request{Namespace: f.usualNamespace, Target: args[0], Spec: spec, Wait: *wait})
	}
	return cmd
}

// checkGiven catches a script's unset variable, since leaving these flags out means something else.
func checkGiven(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty: give it a name, or leave it out", name)
		}
	}
	return nil
}

func evacuateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "evacuate NODE", Short: "Move all volumes and snapshots off a node or a pool, and keep new ones away", Args: cobra.ExactArgs(1),
		Long:    "Shows the plan, has the controller carry it out, and says whether the node or the pool's disk can be taken away. The same command joins it again.",
		Example: "  localpath evacuate n1.example.test --dry-run\n  localpath evacuate n1.example.test --pool old\n  localpath evacuate n1.example.test --undo",
	}
	f := newMoveFlags(cmd)
	var asked api.EvacuationSpec
	cmd.Flags().StringVar(&asked.Pool, "pool", "", "Empty only this pool, into the node's other pools if they have room")
	cmd.Flags().Int32Var(&asked.Parallel, "parallel", 3, "How many moves run at a time; of a StatefulSet, one does")
	undo := cmd.Flags().Bool("undo", false, "Stop, and let new volumes land there again; nothing is moved back")
	cmd.ValidArgsFunction = f.completing("Node")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		command, spec, err := f.parsed()
		asked.Node, asked.MoveOptions = args[0], spec.MoveOptions
		switch err := errors.Join(err, checkGiven(cmd, "pool")); {
		case err != nil:
			return err
		case asked.Parallel < 1:
			return fmt.Errorf("--parallel %d would move nothing: give 1 or more", asked.Parallel)
		case *undo:
			return command.Reopen(cmd.Context(), asked)
		}
		return command.Evacuate(cmd.Context(), asked)
	}
	f.takingNodes(cmd, "")
	return cmd
}
