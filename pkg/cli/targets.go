package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/localpath-csi/localpath/pkg/internal/command/snapshots"
)

// targets is how the commands that take targetFlags are written.
const targets = "CLAIM | pod/NAME | statefulset/NAME | deployment/NAME | -l SELECTOR | -A"

// targetFlags lets a command name its claims, or select them. It returns the function that reads the arguments.
func (c *connection) targetFlags(cmd *cobra.Command) func(args []string) (snapshots.Target, error) {
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), c.completingTargets
	selector := cmd.Flags().StringP("selector", "l", "", "Take the claims with these labels, such as app=db")
	everywhere := cmd.Flags().BoolP("all-namespaces", "A", false, "Take the claims of every namespace")

	return func(args []string) (snapshots.Target, error) {
		selects := *selector != "" || *everywhere
		target := snapshots.Target{Kind: snapshots.Selection, Namespace: c.usualNamespace, Name: *selector}
		switch err := checkGiven(cmd, "selector"); {
		case err != nil:
			return target, err
		case selects == (len(args) > 0):
			return target, withUsage(cmd, errors.New("either name one target, or select claims with -l or -A"))
		case *everywhere && cmd.Flags().Changed("namespace"):
			return target, errors.New("-A takes every namespace: leave out -n, or -A")
		case *everywhere:
			target.Namespace = ""
		case !selects:
			return snapshots.ParseTarget(c.usualNamespace, args[0])
		}
		return target, nil
	}
}
