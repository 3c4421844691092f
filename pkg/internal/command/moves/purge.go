package moves

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// PurgeReplicas has the replicas that do not serve discarded, of the volumes and snapshots that isNamed picks.
func (c Command) PurgeReplicas(ctx context.Context, isNamed func(inventory.Volume) bool) error {
	cluster, err := inventory.ReadInstalled(ctx, c, inventory.LocalNodes, inventory.Replicas)
	if err != nil {
		return err
	}

	var doomed []*api.LocalPathReplica
	spares := slices.DeleteFunc(slices.Concat(cluster.Volumes(), cluster.Snapshots()), func(v inventory.Volume) bool {
		return !v.IsSpare() || !isNamed(v) || (v.State == inventory.Standby && cluster.IsServedElsewhere(v))
	})
	for i := range cluster.Replicas {
		r := &cluster.Replicas[i]
		isListed := func(v inventory.Volume) bool { return v.IsReplica(r) }
		if r.Spec.Role == api.RoleServing || r.Spec.Fills != nil || !slices.ContainsFunc(spares, isListed) {
			continue
		}
		if why := cluster.ReplicasOf(r.Spec.Handle, r.Spec.Snapshot).WhyNot(r, api.RequestDiscard); why != "" {
			return fmt.Errorf("the replica of %s on node %s is not removed, since %s", r.Spec.Handle, r.Spec.NodeName, why)
		}
		if replicas.MayHoldLostWrites(r) {
			c.Say("%s: its copy on node %s, which may have writes that the volume lacks, is removed for good", r.Spec.Handle, r.Spec.NodeName)
		} else {
			c.Say("%s: its copy on node %s is removed for good", r.Spec.Handle, r.Spec.NodeName)
		}
		doomed = append(doomed, r)
	}
	if len(doomed) == 0 {
		return errors.New("no copy that is Incoming or Fenced has that name or claim: see localpath ls -o wide, and give a claim's namespace with -n")
	}
	if c.DryRun {
		return nil
	}

	if err := c.askOfReplicas(ctx, api.RequestDiscard, doomed); err != nil {
		return err
	}
	return c.Until(ctx, func() error {
		for _, r := range doomed {
			if now, err := kube.Find[api.LocalPathReplica](ctx, c, "", r.Name); now != nil || err != nil {
				return cmp.Or(err, admin.Waiting("the driver on node %[1]s, or, if that node is off for good, for kubectl delete node %[1]s", r.Spec.NodeName))
			}
		}
		return nil
	})
}
