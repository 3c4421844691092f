package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// format is the value of -o.
type format string

func formatFlag(cmd *cobra.Command) *format {
	f := new(format)
	cmd.Flags().VarP(f, "output", "o", "Output format")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml", "wide"}, cobra.ShellCompDirectiveNoFileComp))
	return f
}

func (f *format) Set(text string) error {
	if *f = format(text); !slices.Contains([]format{"json", "yaml", "wide"}, *f) {
		return errors.New("use json, yaml or wide")
	}
	return nil
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "json|yaml|wide" }

func (f *format) isData() bool { return *f == "json" || *f == "yaml" }

// column is one column of a table of T.
type column[T any] struct {
	title string
	wide  bool
	cell  func(T) string
}

func show[T any](out io.Writer, f *format, rows []T, columns []column[T]) error {
	if f.isData() {
		text, err := json.MarshalIndent(rows, "", "  ")
		if text = append(text, '\n'); err == nil && *f == "yaml" {
			text, err = yaml.JSONToYAML(text)
		}
		_, writeErr := out.Write(text)
		return cmp.Or(err, writeErr)
	}
	columns = slices.DeleteFunc(columns, func(c column[T]) bool { return c.wide && *f != "wide" })
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	line := func(cell func(column[T]) string) {
		cells := make([]string, len(columns))
		for i, c := range columns {
			cells[i] = cmp.Or(printable(cell(c)), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	line(func(c column[T]) string { return c.title })
	for _, row := range rows {
		line(func(c column[T]) string { return c.cell(row) })
	}
	return table.Flush()
}

// printable escapes what a terminal would obey: paths and messages can hold a user's text.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
