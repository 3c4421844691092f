package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/localpath-csi/localpath/pkg/internal/command/table"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// listing holds the flags that ls and df share.
type listing[T any] struct {
	columns []table.Column[T]

	output       *format
	node, sortBy string
	noHeaders    bool
}

func newListing[T any](cmd *cobra.Command, c *connection, columns []table.Column[T]) *listing[T] {
	l := &listing[T]{columns: columns, output: formatFlag(cmd)}
	cmd.Flags().StringVar(&l.node, "node", "", "List only what is on the node with this name or id")
	cmd.Flags().StringVar(&l.sortBy, "sort-by", "", "Sort by this column, least first")
	cmd.Flags().BoolVar(&l.noHeaders, "no-headers", false, "Print only the rows, with whole names, for scripts")

	completeFlag(cmd, "node", c.completing("Node"))
	completeFlag(cmd, "sort-by", cobra.FixedCompletions(table.Names(columns), cobra.ShellCompDirectiveNoFileComp))
	return l
}

// checkNode refuses a --node that names nothing, since an empty list would suggest that the node holds no data.
func (l *listing[T]) checkNode(cluster *inventory.Cluster, volumes []inventory.Volume) error {
	known := l.node == ""
	for _, node := range cluster.Nodes {
		known = known || isNode(l.node, node.Name, "")
	}
	for _, node := range cluster.LocalNodes {
		known = known || isNode(l.node, node.Spec.NodeName, node.Name)
	}
	for _, v := range volumes {
		known = known || isNode(l.node, v.Node, v.NodeID)
	}

	if !known {
		return fmt.Errorf("no node has the name or id %q: see kubectl get localpathnodes", l.node)
	}
	return nil
}

func (l *listing[T]) wantsNode(name, id string) bool { return l.node == "" || isNode(l.node, name, id) }

func (l *listing[T]) isForAPerson() bool { return !l.output.isData() && !l.noHeaders }

// isNode also takes a name as a narrow table shows it.
func isNode(text, name, id string) bool {
	return text == id || table.MayShow(text, name)
}

// show sorts and prints the rows, and warns if their states could not be verified.
func (l *listing[T]) show(cmd *cobra.Command, cluster *inventory.Cluster, rows []T) error {
	if l.sortBy != "" {
		if err := table.Sort(rows, l.columns, l.sortBy); err != nil {
			return err
		}
	}

	if len(cluster.Forbidden) > 0 {
		warning := fmt.Sprintf("Warning: you may not list %v, so a state may be out of date.", cluster.Forbidden)
		remark(cmd.ErrOrStderr(), warning)
	}

	if l.output.isData() {
		return writeData(cmd.OutOrStdout(), l.output, rows)
	}
	layout := table.Layout{Wide: *l.output == "wide", NoHeaders: l.noHeaders}
	return table.Write(cmd.OutOrStdout(), layout, l.columns, rows)
}

// named keeps the rows that have one of the names, or all if there are none. It also returns the names that no row has.
func named[T any](rows []T, names []string, has func(row T, name string) bool) (kept []T, unknown []string) {
	if len(names) == 0 {
		return rows, nil
	}

	for _, row := range rows {
		if slices.ContainsFunc(names, func(name string) bool { return has(row, name) }) {
			kept = append(kept, row)
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(kept, func(row T) bool { return has(row, name) }) {
			unknown = append(unknown, name)
		}
	}
	return kept, unknown
}

// sizeColumn shows a number of bytes, which is nil where it is not known.
func sizeColumn[T any](title, key string, size func(T) *int64) table.Column[T] {
	return table.Column[T]{
		Title: title, Key: key,
		Cell: func(row T) string { return optional(size(row), shortSize) },
		Number: func(row T) int64 {
			if size(row) == nil {
				return -1
			}
			return *size(row)
		},
	}
}

// ageColumn shows how long ago something was. What has never been sorts last.
func ageColumn[T any](title, key string, when func(T) *time.Time) table.Column[T] {
	age := func(t time.Time) string { return duration.HumanDuration(max(time.Since(t), 0)) }
	return table.Column[T]{
		Title: title, Key: key,
		Cell:   func(row T) string { return optional(when(row), age) },
		Number: func(row T) int64 { return -ptr.Deref(when(row), time.Time{}).Unix() },
	}
}

// shortSize writes a size to three digits.
func shortSize(size int64) string {
	text := volume.FormatSize(size)
	digits := strings.TrimRight(text, "KMGTPi")
	number, err := strconv.ParseFloat(digits, 64)
	if err != nil {
		return text
	}

	unit := text[len(digits):]
	if number >= 100 {
		return strconv.FormatFloat(number, 'f', 0, 64) + unit
	}
	return strconv.FormatFloat(number, 'g', 3, 64) + unit
}

func optional[T any](value *T, text func(T) string) string {
	if value == nil {
		return ""
	}
	return text(*value)
}
