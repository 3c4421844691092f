package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/localpath-csi/localpath/pkg/internal/command/table"
)

// format is the value of -o.
type format string

var formats = []string{"json", "yaml", "wide"}

func formatFlag(cmd *cobra.Command) *format {
	f := new(format)
	cmd.Flags().VarP(f, "output", "o", "Output format")
	completeFlag(cmd, "output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return f
}

func (f *format) Set(text string) error {
	if !slices.Contains(formats, text) {
		return errors.New("use json, yaml or wide")
	}
	*f = format(text)
	return nil
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "json|yaml|wide" }

func (f *format) isData() bool { return *f == "json" || *f == "yaml" }

// writeData writes rows as JSON or YAML. No rows are an empty list, never null.
func writeData[T any](out io.Writer, f *format, rows []T) error {
	text, err := json.MarshalIndent(append([]T{}, rows...), "", "  ")
	if err != nil {
		return err
	}

	text = append(text, '\n')
	if *f == "yaml" {
		text, err = yaml.JSONToYAML(text)
		if err != nil {
			return err
		}
	}

	_, err = out.Write(text)
	return err
}

// remark writes a sentence that goes with a table.
func remark(out io.Writer, text string) { fmt.Fprintln(out, table.Wrap(text)) }
