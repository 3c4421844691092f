// Package moving works out what a LocalPathMove takes along, and where to. The command line uses it to check and to
// show what it will ask for, and the controller to do it. Planning changes nothing.
package moving

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// ErrThere is the refusal of a move whose data is at its destination already.
var ErrThere = errors.New("already")

// ErrUnsettled ends a refusal that passes by itself, as in the seconds for which a cancelled move is being undone.
var ErrUnsettled = errors.New("wait for that")

// Plan is a move that may begin.
type Plan struct {
	From, To api.MoveNode
	Members  []api.MoveMember
	// Pods are those that will be evicted, and StatefulSets their owners.
	Pods         []corev1.Pod
	StatefulSets []api.ObjectReference
	// Bytes is about how much is copied.
	Bytes int64
	// LeftSnapshots counts those of the volumes' snapshots that stay behind.
	LeftSnapshots int
}

// Plan checks a request against the cluster. Later plans of the same Planner take this one as carried out.
func (p *Planner) Plan(ctx context.Context, spec api.MoveSpec) (Plan, error) {
	if err := p.load(ctx); err != nil {
		return Plan{}, err
	}
	named, err := p.namedGroup(ctx, spec)
	if err != nil {
		return Plan{}, err
	}

	from := named.source.Node.Name
	staysOnNode := spec.Node == from || (spec.Node == "" && spec.Pool != "")
	switch {
	case staysOnNode && spec.Pool == "" && spec.AwayFromPool == "":
		return Plan{}, kube.Refuse("it is on node %s %w", from, ErrThere)
	case staysOnNode:
		return p.planWithinNode(ctx, spec, named)
	case spec.Node == "" && spec.AwayFromPool != "":
		plan, err := p.planWithinNode(ctx, spec, named)
		if !kube.IsRefusal(err) || errors.Is(err, ErrThere) {
			return plan, err
		}
	}
	return p.planToOtherNode(ctx, spec, named)
}

func (p *Planner) planWithinNode(ctx context.Context, spec api.MoveSpec, g group) (Plan, error) {
	pool := g.items[0].From.Name
	g.items = slices.DeleteFunc(slices.Clone(g.items), func(i item) bool {
		return i.From.Name == spec.Pool || (spec.AwayFromPool != "" && i.From.Name != spec.AwayFromPool)
	})
	if len(g.items) == 0 {
		return Plan{}, kube.Refuse("it is in pool %s of node %s %w", pool, g.source.Node.Name, ErrThere)
	}

	g.withinNode = true
	if spec.AwayFromPool != "" {
		g.emptied = g.items[0].From.UUID
	}
	if err := p.complete(ctx, spec, &g); err != nil {
		return Plan{}, err
	}
	return p.choose(ctx, spec, g, []topology.Host{g.source})
}

func (p *Planner) planToOtherNode(ctx context.Context, spec api.MoveSpec, g group) (Plan, error) {
	if err := p.complete(ctx, spec, &g); err != nil {
		return Plan{}, err
	}
	if spec.Node != "" {
		host, err := p.hostNamed(spec.Node)
		if err != nil {
			return Plan{}, err
		}
		return p.choose(ctx, spec, g, []topology.Host{host})
	}

	others := slices.DeleteFunc(slices.Clone(p.hosts), func(host topology.Host) bool { return host.ID() == g.source.ID() })
	if len(others) == 0 {
		return Plan{}, kube.Refuse("no other node runs localpath: add one, or name another pool of this node")
	}
	return p.choose(ctx, spec, g, others)
}

// Recheck plans a running move again, but for its room. It returns the pods that would be evicted now.
func (p *Planner) Recheck(ctx context.Context, move *api.LocalPathMove) ([]corev1.Pod, error) {
	if err := p.load(ctx); err != nil {
		return nil, err
	}
	status := move.Status
	source, sourceErr := p.hostOf(status.From.ID)
	destination, err := p.hostOf(status.To.ID)
	if sourceErr != nil || err != nil {
		return nil, errors.Join(sourceErr, err)
	}

	g := group{source: source, withinNode: status.From.ID == status.To.ID}
	for _, member := range status.Members {
		g.items = append(g.items, item{MoveMember: member})
	}
	p.request = move.UID
	if err := p.addUsers(ctx, move.Spec, &g); err != nil {
		return nil, err
	}
	if len(g.items) > len(status.Members) {
		return nil, kube.Refuse("its pods have begun to use claim %s too: ask again, to take that along", g.items[len(status.Members)].Claim.Name)
	}
	if err := p.checkNoBypass(ctx, g); err != nil {
		return nil, err
	}
	return g.evicted(), p.checkPodsCanRun(ctx, g, destination)
}

// checkNoBypass refuses volumes that can be written past the driver.
func (p *Planner) checkNoBypass(ctx context.Context, g group) (err error) {
	name := g.source.Node.Name
	bypasses, isRead := p.bypasses[name]
	if !isRead {
		// The PVs of other drivers have no handle of ours.
		if bypasses, err = rancher.BypassesAmong(ctx, p.pvsOf(ctx, ""), p.Cache, p.Server, name); err != nil {
			return err
		}
		p.bypasses[name] = bypasses
	}
	for _, i := range g.items {
		if i.Snapshot {
			continue
		}
		object, err := kube.Find[api.LocalPathVolume](ctx, p.Cache, "", topology.ObjectName(i.Handle))
		if object != nil {
			err = bypasses.Check(object.Status.Path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// upperLimit is the most members that fit in one object.
const upperLimit = 1000

func (g group) plan(to topology.Host, pools []api.MovePool) Plan {
	plan := Plan{From: nodeOf(g.source), To: nodeOf(to), Pods: g.evicted(), LeftSnapshots: g.leftSnapshots}
	for n, i := range g.items {
		i.To = pools[n]
		if i.standbyPoolOn(to) != nil {
			i.Standby, i.holds = &api.MoveStandby{ID: i.standby.Spec.ID, Group: i.standby.Spec.Group}, 0
		}
		plan.Members = append(plan.Members, i.MoveMember)
		plan.Bytes += i.holds
	}
	for _, u := range g.users {
		owner := metav1.GetControllerOf(u.pod)
		if owner == nil || owner.Kind != "StatefulSet" {
			continue
		}
		set := api.ObjectReference{Namespace: u.pod.Namespace, Name: owner.Name, UID: owner.UID}
		if !slices.Contains(plan.StatefulSets, set) {
			plan.StatefulSets = append(plan.StatefulSets, set)
		}
	}
	return plan
}

func nodeOf(host topology.Host) api.MoveNode {
	identity := topology.IdentityOf(host.Node)
	return api.MoveNode{ID: identity.ID, Name: identity.Name, HostnameLabel: identity.HostnameLabel}
}
