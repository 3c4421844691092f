package moves

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
)

// verdict is what is still on a node or in a pool.
type verdict struct {
	// blockers would be lost with it, or cannot be seen. Notes are what goes with it, and was going to go anyway.
	blockers, notes []string
}

func (v *verdict) block(format string, args ...any) {
	v.blockers = append(v.blockers, fmt.Sprintf(format, args...))
}

func (v *verdict) note(format string, args ...any) {
	v.notes = append(v.notes, fmt.Sprintf(format, args...))
}

// judge goes by what the cluster has now, and not by what the moves have said.
// A dry run is told only of what no move would take away.
func (e evacuation) judge(ctx context.Context, problems map[string]string) error {
	cluster, err := e.read(ctx)
	if err != nil {
		return err
	}
	var v verdict
	e.judgeHost(&v, cluster)
	for _, data := range slices.Concat(cluster.Volumes(), cluster.Snapshots()) {
		if data.NodeID != e.nodeID || (data.Pool != "" && !e.covers(data.Pool)) {
			continue
		}
		if err := e.judgeData(ctx, &v, cluster, data, problems[data.Name]); err != nil {
			return err
		}
	}

	for _, line := range slices.Concat(slices.Compact(v.notes), v.blockers) {
		e.Say("%s", line)
	}
	if len(v.blockers) > 0 {
		return fmt.Errorf("%s CANNOT be taken away yet: mend what is listed above, and run the same command again", e.what())
	}
	if e.DryRun {
		return nil
	}
	if e.Pool == "" {
		e.Say("Node %[1]s holds no volume or snapshot, and can be taken away. First move its other pods off it: kubectl drain %[1]s", e.Node)
	} else {
		e.Say("Pool %[2]s of node %[1]s holds no volume or snapshot, and its disk can be taken away. "+
			"Then take the pool out of the configuration, and run: localpath forget-pool %[1]s %[2]s", e.Node, e.Pool)
	}
	return nil
}

func (e evacuation) judgeHost(v *verdict, cluster *inventory.Cluster) {
	host := cluster.Host(e.nodeID, e.Node)
	if host.State != inventory.Serving {
		v.block("Node %s no longer serves (%s), so what it holds is not known.", e.Node, host.State)
		return
	}

	// With no pool, any directory of the node counts.
	var dir string
	for i := range host.Local.Status.Pools {
		pool := &host.Local.Status.Pools[i]
		if pool.Name == e.Pool {
			dir = pool.Path
		}
		if e.covers(pool.Name) && pool.Held && pool.Offline != "" {
			v.block("What pool %s holds is not known: %s.", pool.Name, pool.Offline)
		}
	}
	if count := host.Local.Status.InlineVolumes; count > 0 {
		v.note("The node has %d inline volumes, which end with their pods. Stop those pods first.", count)
	}

	node := cluster.Node(e.Node)
	for i := range cluster.PVs {
		pv := &cluster.PVs[i]
		if pv.Spec.NodeAffinity != nil && rancher.LeadsInto(pv, node, cmp.Or(dir, kube.HostPathOf(pv))) {
			v.block("PV %[1]s keeps data at %[2]s, and is not localpath's. To have it moved too: localpath adopt %[1]s", pv.Name, kube.HostPathOf(pv))
		}
	}
}

func (e evacuation) judgeData(ctx context.Context, v *verdict, cluster *inventory.Cluster, data inventory.Volume, problem string) error {
	what := fmt.Sprintf("The %s %s", data.Type, cmp.Or(data.Snapshot, data.Name))
	if data.Claim != "" {
		what = fmt.Sprintf("The volume of claim %s/%s", data.Namespace, data.Claim)
	}
	object := cluster.LocalVolume(data.Name)

	switch {
	case data.State == inventory.Deleting:
	case data.State == inventory.Trashed:
		v.note("%s is deleted, and can be brought back only while it is here.", what)
	case data.State == inventory.Fenced && cluster.IsServedElsewhere(data):
		v.note("The fenced copies of what has moved are out of date, and may go with it.")
	case data.State == inventory.Fenced || data.State == inventory.Incoming:
		if !cluster.IsServedElsewhere(data) {
			v.block("%s has a copy here that is %s, and no other that is Ready: see localpath doctor.", what, data.State)
		}
	case data.Incarnation != "":
		v.block("%s is here, and the cluster does not know it. To have it moved too: localpath import %s", what, data.Name)
	case e.DryRun:
		// The plan has spoken of it.
	default:
		if data.Type == inventory.TypeVolume && object != nil {
			claim, err := e.claimOf(ctx, object.Spec.Claim)
			if claim != nil && moving.IsEphemeral(claim) {
				v.note("%s ends with its pod. Stop that pod first.", what)
				return nil
			}
			if err != nil {
				return err
			}
		}
		v.block("%s is still here: %s.", what, cmp.Or(problem, "it has come meanwhile"))
	}
	return nil
}
