package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/localpath-csi/localpath/pkg/internal/command/table"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

func dfCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "df [POOL | NODE]...",
		Short: "Show each pool's room and state",
		Long: "USED and FREE are the filesystem's own figures. PROMISED is what the pool has set aside for its volumes,\n" +
			"and ROOM what it can still promise.",
		Example: "  localpath df\n" +
			"  localpath df fast --sort-by room\n" +
			"  localpath df --node n2 -o wide",
	}
	c := clusterCommand(cmd)
	list := newListing(cmd, c, poolColumns())
	cmd.ValidArgsFunction = c.completingPools

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		cluster, err := inventory.ReadInstalled(cmd.Context(), c, inventory.LocalNodes)
		if err != nil {
			return err
		}
		if err := list.checkNode(cluster, cluster.Volumes()); err != nil {
			return err
		}

		pools := slices.DeleteFunc(cluster.Pools(), func(p inventory.Pool) bool { return !list.wantsNode(p.Node, p.NodeID) })
		pools, unknown := named(pools, names, poolHasName)
		if len(unknown) > 0 {
			return fmt.Errorf("no pool, and no node with a pool, is named %q here: see localpath df -o wide", unknown[0])
		}
		if err := list.show(cmd, cluster, pools); err != nil {
			return err
		}

		if !list.output.isData() && !list.noHeaders {
			remarks := failureRemarks(pools)
			if *list.output == "wide" {
				remarks = append(remarks, inventory.WhyScanned(pools)...)
			}
			for _, text := range remarks {
				remark(cmd.OutOrStdout(), text)
			}
		}
		return nil
	}
	return cmd
}

func poolHasName(p inventory.Pool, name string) bool {
	node, pool, qualified := strings.Cut(name, "/")
	if qualified {
		return pool == p.Name && isNode(node, p.Node, p.NodeID)
	}
	return name == p.Name || isNode(name, p.Node, p.NodeID)
}

// failureRemarks says what a state of one word cannot.
func failureRemarks(pools []inventory.Pool) []string {
	var remarks []string
	for _, pool := range pools {
		for _, failure := range pool.Failures {
			taken := ""
			if failure.Bytes > 0 {
				taken = ", and keeps " + shortSize(failure.Bytes) + " taken"
			}
			remarks = append(remarks, fmt.Sprintf("Pool %s on %s keeps failing to %s%s: %s. See localpath doctor node/%[2]s",
				pool.Name, pool.Node, failure.Work, taken, failure.Message))
		}
	}
	return remarks
}

func poolColumns() []table.Column[inventory.Pool] {
	type row = inventory.Pool
	// An offline pool has no figures.
	ifMeasured := func(p row, size int64) *int64 { return onlyIf(p.Total > 0, size) }

	return []table.Column[row]{
		{Title: "NODE", Key: "node", Fit: table.Hostname, Cell: func(p row) string { return p.Node }},
		{Title: "POOL", Key: "name", Fit: table.Name, Cell: func(p row) string { return p.Name }},
		sizeColumn("SIZE", "total", func(p row) *int64 { return ifMeasured(p, p.Total) }),
		sizeColumn("USED", "used", func(p row) *int64 { return ifMeasured(p, p.Used) }),
		sizeColumn("FREE", "available", func(p row) *int64 { return ifMeasured(p, p.Available) }),
		sizeColumn("PROMISED", "promised", func(p row) *int64 { return &p.Promised }),
		sizeColumn("ROOM", "reservable", func(p row) *int64 { return ifMeasured(p, p.Reservable) }),
		countColumn("SNAPSHOTS", false, func(p row) int64 { return p.Snapshots }),
		{Title: "STATE", Key: "state", Cell: func(p row) string { return p.State }},

		countColumn("VOLUMES", true, func(p row) int64 { return p.Volumes }),
		{Title: "QUOTA", Key: "quota", Wide: true, Cell: func(p row) string { return strconv.FormatBool(p.Quota) }},
		{Title: "REFLINKS", Key: "reflinks", Wide: true, Cell: func(p row) string { return strconv.FormatBool(p.Reflinks) }},
		{Title: "CHANGES", Key: "changes", Wide: true, Cell: func(p row) string { return string(p.Changes) }},
		{Title: "ENCRYPTED", Key: "encrypted", Wide: true, Cell: func(p row) string { return strconv.FormatBool(p.Encrypted) }},
		{Title: "TAKEN", Wide: true, Cell: takenBar, Number: takenPercent},
		{Title: "PATH", Key: "path", Wide: true, Cell: func(p row) string { return p.Path }},
	}
}

func onlyIf(known bool, size int64) *int64 {
	if !known {
		return nil
	}
	return &size
}

func countColumn(title string, wide bool, count func(inventory.Pool) int64) table.Column[inventory.Pool] {
	return table.Column[inventory.Pool]{
		Title: title, Key: strings.ToLower(title), Wide: wide, Number: count,
		Cell: func(p inventory.Pool) string { return strconv.FormatInt(count(p), 10) },
	}
}

// takenPercent is how much of the filesystem can no longer be promised.
func takenPercent(p inventory.Pool) int64 {
	left := float64(p.Reservable) / float64(max(p.Total, p.Capacity, 1))
	return int64(100*(1-min(left, 1)) + 0.5)
}

func takenBar(p inventory.Pool) string {
	if p.Total == 0 {
		return ""
	}

	const width = 20
	percent := takenPercent(p)
	filled := min(int(percent*width+50)/100, width)
	return fmt.Sprintf("[%s%s] %3d%%", strings.Repeat("#", filled), strings.Repeat(".", width-filled), percent)
}
