package evacuation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
)

// Verdict is what is still on a node or in a pool.
type Verdict struct {
	// Blockers would be lost with it, or cannot be seen. Notes are what goes with it, and was going to go anyway.
	Blockers, Notes []string
}

func (v *Verdict) block(format string, args ...any) {
	v.Blockers = append(v.Blockers, fmt.Sprintf(format, args...))
}

func (v *Verdict) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(v.Notes, note) {
		v.Notes = append(v.Notes, note)
	}
}

// Judge goes by what the cluster has now. The moves only explain why data is left.
// For a dry run it tells only of what no move would take away.
func (e Evacuation) Judge(ctx context.Context, moves []api.EvacuationMove, isDryRun bool) (v Verdict, err error) {
	cluster, err := e.read(ctx)
	if err != nil {
		return v, err
	}
	e.judgeHost(&v, cluster)

	problems := problemsOf(moves)
	for _, data := range slices.Concat(cluster.Volumes(), cluster.Snapshots()) {
		if data.NodeID != e.Disks.Name || (data.Pool != "" && !e.Covers(data.Pool)) {
			continue
		}
		if !e.leaves(cluster, data.Name) && !v.judgeLeftover(cluster, data) && !isDryRun {
			err = errors.Join(err, e.judgeUnmoved(ctx, &v, cluster, data, problems[data.Name]))
		}
	}
	return v, err
}

// Conclusion says whether the node or the disk can be taken away, and what to do next.
func (e Evacuation) Conclusion(v Verdict) string {
	switch {
	case len(v.Blockers) > 0:
		return e.What() + " CANNOT be taken away yet: mend what is listed as left, and run localpath evacuate again"
	case e.Spec.Pool == "":
		return fmt.Sprintf("Node %[1]s holds no volume or snapshot, and can be taken away. First move its other pods off it: kubectl drain %[1]s", e.Node())
	}
	return fmt.Sprintf("Pool %[2]s of node %[1]s holds no volume or snapshot, and its disk can be taken away. "+
		"Then take the pool out of the configuration, and run: localpath forget-pool %[1]s %[2]s", e.Node(), e.Spec.Pool)
}

func (e Evacuation) judgeHost(v *Verdict, cluster *inventory.Cluster) {
	host := cluster.Host(e.Disks.Name, e.Node())
	if host.State != inventory.Serving {
		v.block("Node %s no longer serves (%s), so what it holds is not known.", e.Node(), host.State)
		return
	}

	// With no pool, any directory of the node counts.
	var dir string
	for i := range host.Local.Status.Pools {
		pool := &host.Local.Status.Pools[i]
		if pool.Name == e.Spec.Pool {
			dir = pool.Path
		}
		if e.Covers(pool.Name) && pool.Held && pool.Offline != "" {
			v.block("What pool %s holds is not known: %s.", pool.Name, pool.Offline)
		}
	}
	if count := host.Local.Status.InlineVolumes; count > 0 {
		v.note("The node has %d inline volumes, which end with their pods. Stop those pods first.", count)
	}

	node := cluster.Node(e.Node())
	for i := range cluster.PVs {
		pv := &cluster.PVs[i]
		if pv.Spec.NodeAffinity != nil && rancher.LeadsInto(pv, node, cmp.Or(dir, kube.HostPathOf(pv))) {
			v.block("PV %[1]s keeps data at %[2]s, and is not localpath's. To have it moved too: localpath adopt %[1]s", pv.Name, kube.HostPathOf(pv))
		}
	}
}

func describe(data inventory.Volume) string {
	if data.Claim != "" {
		return fmt.Sprintf("The volume of claim %s/%s", data.Namespace, data.Claim)
	}
	return fmt.Sprintf("The %s %s", data.Type, cmp.Or(data.Snapshot, data.Name))
}

// judgeLeftover deals with data that no move would take, and reports whether this is such data.
func (v *Verdict) judgeLeftover(cluster *inventory.Cluster, data inventory.Volume) bool {
	what := describe(data)
	switch {
	case data.State == inventory.Deleting:
	case data.State == inventory.Trashed:
		v.note("%s is deleted, and can be brought back only while it is here.", what)
	case data.Diverged:
		v.block("%s has a copy here that may have writes which the volume lacks. Keep it with localpath import --replica, "+
			"or remove the volume's fenced copies on every node: localpath purge --replicas -n %s %s", what, data.Namespace, data.Claim)
	case data.State == inventory.Fenced && cluster.IsServedElsewhere(data):
		v.note("The fenced copies of what has moved are out of date, and may go with it.")
	case data.State == inventory.Standby && cluster.IsServedElsewhere(data):
		v.note("The standbys here are built again on other nodes, where there is room.")
	case data.IsSpare():
		if !cluster.IsServedElsewhere(data) {
			v.block("%s has a copy here that is %s, and no other that is Ready: see localpath doctor.", what, data.State)
		}
	case data.Incarnation != "":
		v.block("%s is here, and the cluster does not know it. To have it moved too: localpath import %s", what, data.Name)
	default:
		return false
	}
	return true
}

func (e Evacuation) judgeUnmoved(ctx context.Context, v *Verdict, cluster *inventory.Cluster, data inventory.Volume, problem string) error {
	if data.Type == inventory.TypeSnapshot {
		v.block("%s is still here: %s.", describe(data), cmp.Or(problem, "its volume stays, or it has come meanwhile"))
		return nil
	}
	if object := cluster.LocalVolume(data.Name); object != nil {
		claim, err := e.claimOf(ctx, object.Spec.Claim)
		if err != nil {
			return err
		}
		if claim != nil && kube.IsEphemeral(claim) {
			v.note("%s ends with its pod. Stop that pod first.", describe(data))
			return nil
		}
	}
	v.block("%s is still here: %s.", describe(data), cmp.Or(problem, "it has come meanwhile"))
	return nil
}
