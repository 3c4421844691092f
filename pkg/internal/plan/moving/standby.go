package moving

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/standby"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// A standby is placed as a move would be. A move to its node is a switchover, which copies nothing anew.

// Companions are volumes that would have to move together.
type Companions struct {
	planner *Planner
	group   group
}

// CompanionsOf adds to some volumes the others of their pods. It refuses volumes that could not be copied now.
func (p *Planner) CompanionsOf(ctx context.Context, handles []string) (Companions, error) {
	if err := p.load(ctx); err != nil {
		return Companions{}, err
	}
	spec := api.MoveSpec{Volumes: handles, MoveOptions: api.MoveOptions{EvictUnowned: true}}
	g, err := p.namedGroup(ctx, spec)
	if err != nil {
		return Companions{}, err
	}
	err = p.addUsers(ctx, spec, &g)
	return Companions{planner: p, group: g}, err
}

// Handles returns those of the volumes, sorted.
func (c Companions) Handles() (handles []string) {
	for _, i := range c.group.items {
		handles = append(handles, i.Handle)
	}
	slices.Sort(handles)
	return handles
}

// Place finds where the volumes' standbys can be.
func (c Companions) Place(ctx context.Context, search standby.Search) (standby.Placement, error) {
	p, g := c.planner, c.group
	if err := checkHost(g.source); err != nil {
		return standby.Placement{}, kube.Refuse("%w", err)
	}
	hosts := slices.DeleteFunc(slices.Clone(p.hosts), func(host topology.Host) bool {
		return (search.On != "" && host.ID() != search.On) || slices.Contains(search.NotOn, host.ID())
	})
	if len(hosts) == 0 {
		return standby.Placement{}, kube.Refuse("no other node can hold one: add a node that runs localpath")
	}
	if err := p.checkNoBypass(ctx, g); err != nil {
		return standby.Placement{}, err
	}

	g.isForStandby, g.items = true, nil
	for _, i := range c.group.items {
		if i.standby = nil; slices.Contains(search.Handles, i.Handle) {
			g.items = append(g.items, i)
		}
	}
	plan, err := p.choose(ctx, api.MoveSpec{}, g, hosts)
	placement := standby.Placement{NodeID: plan.To.ID, Pools: map[string]string{}}
	for _, member := range plan.Members {
		placement.Pools[member.Handle] = member.To.UUID
		p.standbys[member.Handle] = &api.LocalPathReplica{Spec: api.ReplicaSpec{NodeName: plan.To.Name}}
	}
	return placement, err
}

// drawbackOf is 0 for the hosts to try first: for a standby those in another zone, and for a move that of the standby.
func (g group) drawbackOf(host topology.Host) int {
	isFirst := slices.ContainsFunc(g.items, func(i item) bool { return i.standbyPoolOn(host) != nil })
	if g.isForStandby {
		isFirst = host.Node.Labels[corev1.LabelTopologyZone] != g.source.Node.Labels[corev1.LabelTopologyZone]
	}
	if isFirst {
		return 0
	}
	return 1
}

// standbyNodeOf returns the name of the node that a pod would fail over to, or "".
func (p *Planner) standbyNodeOf(pod *corev1.Pod) string {
	names := kube.ClaimsOf(pod)
	for _, claim := range p.workloads[pod.Namespace].claims {
		// A volume that localpath has made is named as its PV is.
		if r := p.standbys[claim.Spec.VolumeName]; r != nil && slices.Contains(names, claim.Name) {
			return r.Spec.NodeName
		}
	}
	return ""
}

// standbyPoolOn returns nil unless the volume's standby is on a host.
func (i item) standbyPoolOn(host topology.Host) *api.Pool {
	if i.standby == nil || kube.NodeIDOf(i.standby) != host.ID() {
		return nil
	}
	pools := host.Disks.Status.Pools
	if at := slices.IndexFunc(pools, func(pool api.Pool) bool { return pool.UUID == i.standby.Spec.PoolUUID }); at >= 0 {
		return &pools[at]
	}
	return nil
}

// checkSwitchover refuses a host that has standbys, unless they are those of all the volumes and of no others.
func (g group) checkSwitchover(host topology.Host, spec api.MoveSpec) error {
	volumes := slices.DeleteFunc(slices.Clone(g.items), func(i item) bool { return i.Snapshot })
	at := slices.IndexFunc(volumes, func(i item) bool { return i.standbyPoolOn(host) != nil })
	if at < 0 {
		return nil
	}

	first := volumes[at].standby.Spec
	for _, i := range volumes {
		switch pool := i.standbyPoolOn(host); {
		case pool == nil || i.standby.Spec.Group != first.Group || i.standby.Spec.Epoch != i.Epoch || int(first.Members) != len(volumes):
			return kube.Refuse("the standbys on node %s are being set up: ask again in a moment", host.Node.Name)
		case pool.Offline != "":
			return kube.Refuse("the standby of %s cannot be used: %s", i, pool.Offline)
		case i.isNamed && spec.Pool != "" && spec.Pool != pool.Name:
			return kube.Refuse("the standby of %s is in pool %s of node %s: move it there first, and then to the other pool", i, pool.Name, host.Node.Name)
		}
	}
	return nil
}

// addFellows adds the volumes whose standbys share an instant with one of the group's. They can only switch over together.
func (p *Planner) addFellows(ctx context.Context, g *group, own item) error {
	if own.standby == nil || g.withinNode {
		return nil
	}
	var fellows []string
	for handle, other := range p.standbys {
		if other.Spec.Group == own.standby.Spec.Group && other.Spec.Group != "" && !g.has(handle, false) {
			fellows = append(fellows, handle)
		}
	}
	slices.Sort(fellows)

	for _, handle := range fellows {
		// One that is being deleted, or is elsewhere, drops out.
		i, err := p.volumeItem(ctx, handle)
		if err != nil && !kube.IsRefusal(err) {
			return err
		}
		if err == nil && i.nodeID == g.source.ID() {
			g.items = append(g.items, i)
		}
	}
	return nil
}
