package moves

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/command/snapshots"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Failover is what a user asks to have served from another replica.
type Failover struct {
	Namespace string
	// Target is CLAIM or KIND/NAME.
	Target string
	// Force is the user's word that a node or a disk that does not answer is not being written to.
	Force bool
}

// Failover has the controller promote the latest replica of each volume of a target, and those that were moved with them.
func (c Command) Failover(ctx context.Context, asked Failover) error {
	cluster, err := inventory.ReadInstalled(ctx, c, inventory.LocalNodes, inventory.LocalVolumes, inventory.Replicas, inventory.Nodes, inventory.PVs)
	if err != nil {
		return err
	}
	request := api.RequestPromote
	if asked.Force {
		request = api.RequestForcePromote
	}

	named, err := c.dataOf(ctx, cluster, asked)
	if err != nil {
		return err
	}
	chosen, err := choose(cluster, named, request)
	if err != nil {
		return err
	}
	for _, r := range chosen {
		c.Say("%s is to be served from node %s, whose copy lacks %s.", describeReplica(cluster, r), r.Spec.NodeName, replicas.Lacks(r))
	}
	if c.DryRun {
		return nil
	}

	if err := c.askOfReplicas(ctx, request, chosen); err != nil {
		return err
	}
	for _, r := range chosen {
		if err := c.Until(ctx, func() error { return c.checkPromoted(ctx, r) }); err != nil {
			return err
		}
		c.Say("Done: %s is on node %s.", describeReplica(cluster, r), r.Spec.NodeName)
	}
	return nil
}

// dataOf returns the volumes or the snapshot that a target names. Of a node, it returns those that have another replica.
func (c Command) dataOf(ctx context.Context, cluster *inventory.Cluster, asked Failover) (named []api.MoveMember, err error) {
	kind, name, _ := strings.Cut(asked.Target, "/")
	if kind == "node" {
		for i := range cluster.PVs {
			pv := &cluster.PVs[i]
			host := cluster.Host(topology.IDOf(pv), "")
			if (host.Name == name || host.ID == name) && cluster.ReplicasOf(kube.HandleOf(pv), false).Best() != nil {
				named = append(named, api.MoveMember{Handle: kube.HandleOf(pv)})
			}
		}
		if len(named) == 0 {
			return nil, fmt.Errorf("no volume of node %s has a replica on a Ready node: see localpath doctor node/%[1]s", name)
		}
		return named, nil
	}
	if kind == "snapshot" && len(cluster.ReplicasOf(name, true).Replicas) > 0 {
		return []api.MoveMember{{Handle: name, Snapshot: true}}, nil
	}

	if target, err := snapshots.ParseTarget(asked.Namespace, asked.Target); err == nil && target.Kind != snapshots.Claim && target.Kind != snapshots.Pod {
		return c.strandedOf(ctx, cluster, target)
	}

	spec, err := c.specOf(ctx, Request{Namespace: asked.Namespace, Target: asked.Target})
	for _, handle := range spec.Volumes {
		named = append(named, api.MoveMember{Handle: handle})
	}
	for _, handle := range spec.Snapshots {
		named = append(named, api.MoveMember{Handle: handle, Snapshot: true})
	}
	for _, object := range cluster.LocalVolumes {
		if slices.Contains(spec.Claims, object.Spec.Claim) {
			named = append(named, api.MoveMember{Handle: object.Spec.Handle})
		}
	}
	if err == nil && len(named) == 0 {
		err = fmt.Errorf("%s has no volume of localpath's: see localpath doctor", asked.Target)
	}
	return named, err
}

// strandedOf returns those of a workload's volumes whose nodes are not Ready.
func (c Command) strandedOf(ctx context.Context, cluster *inventory.Cluster, target snapshots.Target) (named []api.MoveMember, err error) {
	claims, err := snapshots.Command{Admin: c.Admin}.ClaimsOf(ctx, target)
	for _, claim := range claims {
		if pv := cluster.PV(claim.Spec.VolumeName); pv != nil && cluster.NodeState(topology.IDOf(pv)) != replicas.Ready {
			named = append(named, api.MoveMember{Handle: kube.HandleOf(pv)})
		}
	}
	if err == nil && len(named) == 0 {
		err = fmt.Errorf("each volume of %s is on a Ready node: to bring one to its standby, use localpath move. "+
			"A node that has just died shows as NotReady within a minute", target)
	}
	return named, err
}

// choose refuses all if it must refuse one, so that a pod's volumes stay on one node.
func choose(cluster *inventory.Cluster, named []api.MoveMember, request api.ReplicaRequest) (chosen []*api.LocalPathReplica, err error) {
	for _, data := range named {
		facts := cluster.ReplicasOf(data.Handle, data.Snapshot)
		best := facts.Best()
		if best == nil {
			return nil, fmt.Errorf("%s has no standby, and no fenced or whole replica on a Ready node: see localpath doctor, and kubectl get localpathreplicas", moving.Describe(data))
		}
		if why := facts.WhyNot(best, request); why != "" {
			return nil, fmt.Errorf("%s does not fail over, since %s", describeReplica(cluster, best), why)
		}
		chosen = append(chosen, best)
	}

	for i := range cluster.Replicas {
		r := &cluster.Replicas[i]
		goesAlong := slices.ContainsFunc(chosen, func(other *api.LocalPathReplica) bool {
			return other.Spec.Group != "" && other.Spec.Group == r.Spec.Group && kube.NodeIDOf(other) == kube.NodeIDOf(r)
		})
		facts := cluster.ReplicasOf(r.Spec.Handle, r.Spec.Snapshot)
		if goesAlong && !slices.Contains(chosen, r) && facts.Best() == r && facts.WhyNot(r, request) == "" {
			chosen = append(chosen, r)
		}
	}
	return chosen, nil
}

func describeReplica(cluster *inventory.Cluster, r *api.LocalPathReplica) string {
	member := api.MoveMember{Handle: r.Spec.Handle, Snapshot: r.Spec.Snapshot}
	if object := cluster.LocalVolume(r.Spec.Handle); object != nil {
		member.Claim = object.Spec.Claim
	}
	return moving.Describe(member)
}

// askOfReplicas fails for a replica whose role or epoch has changed since it was shown to the user.
func (c Command) askOfReplicas(ctx context.Context, request api.ReplicaRequest, all []*api.LocalPathReplica) (err error) {
	for _, shown := range all {
		err = errors.Join(err, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			now, err := kube.Find[api.LocalPathReplica](ctx, c, "", shown.Name)
			if now == nil && request == api.RequestDiscard {
				return err
			}
			if now == nil || now.Spec.Role != shown.Spec.Role || now.Spec.Epoch != shown.Spec.Epoch {
				return cmp.Or(err, fmt.Errorf("the replica of %s has changed meanwhile: run the same command again", shown.Spec.Handle))
			}
			err = kube.Change(ctx, c, now, func() { now.Spec.Request = request })
			if request == api.RequestDiscard {
				return client.IgnoreNotFound(err)
			}
			return err
		}))
	}
	return err
}

func (c Command) checkPromoted(ctx context.Context, asked *api.LocalPathReplica) error {
	now, replicaErr := kube.Find[api.LocalPathReplica](ctx, c, "", asked.Name)
	object, err := replicas.FindData(ctx, c, asked.Spec.Handle, asked.Spec.Snapshot)
	data := replicas.DataOf(object)
	switch err := errors.Join(replicaErr, err); {
	case err != nil:
		return err
	case data != nil && data.IsReadyIn(replicas.PlaceOf(asked)) && data.Status.Epoch > asked.Spec.Epoch && !data.Spec.Cutover:
		return nil
	case data == nil && (now == nil || now.Answer().Role == api.RoleServing):
		return nil
	case now != nil && now.Spec.Request == "" && now.Spec.Role != api.RoleServing:
		return fmt.Errorf("the controller has refused to promote the replica of %s: see localpath doctor", asked.Spec.Handle)
	case now.Answer().Problem != nil:
		return admin.Waiting("node %s, which says: %s", now.Spec.NodeName, now.Status.Problem.Message)
	}
	return admin.Waiting("the replica of %s to serve", asked.Spec.Handle)
}
