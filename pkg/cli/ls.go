package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/table"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

func lsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls [CLAIM | VOLUME | SNAPSHOT]...",
		Short: "List volumes and snapshots, with those that no PV owns and those in the trash",
		Long:  "BACKUP is the age of a claim's newest backup that is neither damaged nor torn.",
		Example: "  localpath ls\n" +
			"  localpath ls -n shop data-db-0 -o wide\n" +
			"  localpath ls --node n2 --sort-by used",
	}
	c := clusterCommand(cmd)
	list := newListing(cmd, c, volumeColumns())
	everywhere := cmd.Flags().BoolP("all-namespaces", "A", false, "List every namespace, as is done when -n is not given")
	cmd.ValidArgsFunction = c.completing("PersistentVolumeClaim")

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		// A tenant gets only the rows.
		cluster := inventory.New(inventory.Objects{})
		rows, err := lookAt(cmd.Context(), c, *everywhere, api.TopicVolumes, func() ([]inventory.Volume, error) {
			whole, err := c.ReadData(cmd.Context())
			if err != nil {
				return nil, err
			}
			cluster = whole
			return slices.Concat(cluster.Volumes(), cluster.Snapshots()), nil
		})
		if err != nil {
			return err
		}
		if err := list.checkNode(cluster, rows); err != nil {
			return err
		}

		namespace := c.overrides.Context.Namespace
		rows = slices.DeleteFunc(rows, func(v inventory.Volume) bool {
			elsewhere := !*everywhere && namespace != "" && v.Namespace != namespace
			return elsewhere || !list.wantsNode(v.Node, v.NodeID)
		})
		slices.SortStableFunc(rows, func(a, b inventory.Volume) int { return cmp.Compare(a.Namespace, b.Namespace) })

		rows, unknown := named(rows, names, volumeHasName)
		if len(unknown) > 0 {
			return fmt.Errorf("no claim, volume or snapshot here is named %q: see localpath ls -A -o wide", unknown[0])
		}
		if len(rows) == 0 && !*everywhere && namespace != "" && list.isForAPerson() {
			remark(cmd.ErrOrStderr(), fmt.Sprintf("Nothing was found in namespace %q. localpath ls -A lists every namespace.", namespace))
		}
		return list.show(cmd, cluster, rows)
	}
	return cmd
}

func volumeHasName(v inventory.Volume, name string) bool {
	names := []string{v.Name, shownName(v)}
	if v.Claim != "" {
		names = append(names, v.Namespace+"/"+v.Claim, "pvc/"+v.Claim)
	}
	if v.Snapshot != "" {
		names = append(names, v.Snapshot, v.Namespace+"/"+v.Snapshot, "volumesnapshot/"+v.Snapshot)
	}
	for _, pv := range v.PVs {
		names = append(names, pv, "pv/"+pv)
	}
	return slices.Contains(names, name)
}

// shownName is the name that a user gave, where there is one.
func shownName(v inventory.Volume) string {
	if v.Type == inventory.TypeSnapshot {
		return "snapshot/" + cmp.Or(v.Snapshot, v.Name)
	}
	return cmp.Or(v.Claim, v.Name)
}

// shownState adds the node's state to one that holds without the node, such as Unowned, and says how far a standby is, and that a copy is torn.
func shownState(v inventory.Volume) string {
	state := v.State
	if v.NodeState != inventory.Serving && v.State != string(v.NodeState) {
		state += "," + string(v.NodeState)
	}
	switch {
	case v.LacksStandby:
		state += ",NoStandby"
	case v.LagSeconds != nil:
		state += ",Lag=" + duration.HumanDuration(time.Duration(*v.LagSeconds)*time.Second)
	case v.State == inventory.Standby:
		state += ",Filling"
	}
	if v.Diverged {
		state += ",Diverged"
	}
	if v.Atomic != nil && !*v.Atomic {
		state += ",Torn"
	}
	return state
}

func volumeColumns() []table.Column[inventory.Volume] {
	type row = inventory.Volume
	keptUntil := func(v row) string {
		return optional(v.KeptUntil, func(t time.Time) string { return t.Format(time.RFC3339) })
	}
	return []table.Column[row]{
		{Title: "NAMESPACE", Key: "namespace", Fit: table.Name, Cell: func(v row) string { return v.Namespace }},
		{Title: "NAME", Key: "claim", Fit: table.Name, Cell: shownName},
		{Title: "NODE", Key: "node", Fit: table.Hostname, Cell: func(v row) string { return v.Node }},
		sizeColumn("SIZE", "sizeBytes", func(v row) *int64 { return &v.Size }),
		sizeColumn("USED", "usedBytes", func(v row) *int64 { return v.Used }),
		{Title: "ENFORCED", Key: "enforced", Cell: func(v row) string { return optional(v.Enforced, strconv.FormatBool) }},
		{Title: "STATE", Key: "state", Cell: shownState},

		{Title: "VOLUME", Key: "name", Wide: true, Cell: func(v row) string { return v.Name }},
		{Title: "POOL", Key: "pool", Wide: true, Cell: func(v row) string { return v.Pool }},
		{Title: "KIND", Key: "kind", Wide: true, Cell: func(v row) string { return v.Kind }},
		{Title: "SOURCE", Key: "source", Wide: true, Cell: func(v row) string { return v.Source }},
		{Title: "KEPT-UNTIL", Key: "keptUntil", Wide: true, Cell: keptUntil},
		{Title: "PATH", Key: "path", Wide: true, Cell: func(v row) string { return v.Path }},
		ageColumn("BACKUP", "lastBackup", func(v row) *time.Time { return v.LastBackup }),
	}
}
