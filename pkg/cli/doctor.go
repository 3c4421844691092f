package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/backups"
	"github.com/localpath-csi/localpath/pkg/internal/command/doctor"
	"github.com/localpath-csi/localpath/pkg/internal/command/table"
)

// errFindings sets the exit status. The findings have been printed.
var errFindings = errors.New("there are findings")

// storePatience is longer than a node waits for a store.
const storePatience = 45 * time.Second

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [KIND/NAME | NAME]",
		Short: "Say why a pod, claim or snapshot is stuck, and how to mend it",
		Long: "Examines one object, a namespace, or the whole cluster. KIND is pod, pvc, pv, node, statefulset,\n" +
			"volumesnapshot or store; a bare NAME is a claim or a pod. It has a node try each backup store, changes\n" +
			"nothing else, and exits with 1 if it finds anything.",
		Example: "  localpath doctor\n" +
			"  localpath doctor -n shop pod/db-0\n" +
			"  localpath doctor node/n2.example.test",
		Args: cobra.MaximumNArgs(2),
	}
	c := clusterCommand(cmd)
	output := formatFlag(cmd)
	cmd.ValidArgsFunction = c.completingTargets

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		report, err := c.examine(cmd, args)
		if err != nil {
			return err
		}

		if output.isData() {
			writeOpenPoints(cmd.ErrOrStderr(), report)
			err = writeData(cmd.OutOrStdout(), output, report.Findings)
		} else {
			writeReport(cmd.OutOrStdout(), report)
		}

		if err == nil && len(report.Findings) > 0 {
			return errFindings
		}
		return err
	}
	return cmd
}

func (c *connection) examine(cmd *cobra.Command, args []string) (doctor.Report, error) {
	readings, err := doctor.ParseTarget(args, c.overrides.Context.Namespace, c.usualNamespace)
	if err != nil {
		return doctor.Report{}, err
	}

	for i, reading := range readings {
		if reading.Kind != doctor.Node {
			continue
		}
		if readings[i].Name, err = c.nodeNamed(cmd.Context(), reading.Name); err != nil {
			return doctor.Report{}, err
		}
	}
	target, err := doctor.Resolve(cmd.Context(), c, readings)
	if err != nil {
		return doctor.Report{}, err
	}

	asAdmin := func() (doctor.Report, error) { return c.examineAsAdmin(cmd, target) }
	if !target.Kind.IsNamespaced() {
		return asAdmin()
	}
	c.usualNamespace = cmp.Or(target.Namespace, c.usualNamespace)
	return look(cmd.Context(), c, api.QuerySpec{Topic: api.TopicFindings, Kind: string(target.Kind), Name: target.Name}, asAdmin)
}

func (c *connection) examineAsAdmin(cmd *cobra.Command, target doctor.Target) (doctor.Report, error) {

	facts, err := doctor.Gather(cmd.Context(), c, c.Namespace, target)
	if err != nil {
		return doctor.Report{}, err
	}

	facts.ServerVersion = c.serverVersion

	tester := backups.Command{Admin: c.Admin}
	tester.Patience, tester.Say = storePatience, func(string, ...any) {}
	facts.TryStores(cmd.Context(), target, tester.Test)
	return doctor.Examine(facts, target), nil
}

func writeReport(out io.Writer, report doctor.Report) {
	writeFindings(out, report.Findings)

	switch {
	case len(report.Findings) > 0:
	case len(report.Open) > 0:
		fmt.Fprintln(out, "No fault was found, but this is not settled:")
	default:
		fmt.Fprintln(out, "Nothing is wrong with the storage.")
		fmt.Fprintln(out, "Checked: "+report.Checked.String()+".")
		fmt.Fprintln(out, "Nodes look for their data every minute or two, so a loss since then does not show yet.")
	}
	writeOpenPoints(out, report)
}

// writeFindings says once what several objects suffer alike, as all the claims of one node do.
func writeFindings(out io.Writer, findings []doctor.Finding) {
	type diagnosis struct{ problem, fix string }
	var order []diagnosis
	subjects := map[diagnosis][]string{}
	for _, finding := range findings {
		key := diagnosis{finding.Problem, finding.Fix}
		if subjects[key] == nil {
			order = append(order, key)
		}
		subjects[key] = append(subjects[key], table.Printable(finding.Subject))
	}

	for _, key := range order {
		fmt.Fprintf(out, "%s\n  Problem: %s\n  Fix:     %s\n",
			strings.Join(subjects[key], "\n"), table.Printable(key.problem), table.Printable(key.fix))
	}
}

func writeOpenPoints(out io.Writer, report doctor.Report) {
	for _, point := range report.Open {
		fmt.Fprintln(out, "Open: "+table.Printable(point))
	}
	for _, note := range report.Notes {
		fmt.Fprintln(out, "Note: "+table.Printable(note))
	}
}
