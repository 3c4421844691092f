package moves

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
)

// unit is one move of an evacuation.
type unit struct {
	spec api.MoveSpec
	// running is set if the move has been asked for before.
	running      *api.LocalPathMove
	members      []api.MoveMember
	statefulSets []api.ObjectReference
	// isDown means that none of its pods serves.
	isDown bool
}

// planning is the state of one round's plan.
type planning struct {
	evacuation
	cluster  *inventory.Cluster
	planner  *moving.Planner
	problems map[string]string
	planned  sets.Set[string]
	units    []unit
}

// plan shows what it will do. It leaves out what has had a problem, and adds to those.
func (e evacuation) plan(ctx context.Context, problems map[string]string) ([]unit, error) {
	cluster, err := e.read(ctx)
	if err != nil {
		return nil, err
	}
	if host := cluster.Host(e.nodeID, e.Node); host.State != inventory.Serving {
		return nil, fmt.Errorf("node %[1]s does not serve (%[2]s), so nothing can be read from it: see localpath doctor node/%[1]s", e.Node, host.State)
	}

	p := &planning{evacuation: e, cluster: cluster, planner: e.planner(), problems: problems, planned: sets.New[string]()}
	for i := range cluster.LocalVolumes {
		if err := p.addVolume(ctx, &cluster.LocalVolumes[i]); err != nil {
			return nil, err
		}
	}
	for i := range cluster.LocalSnapshots {
		if err := p.addSnapshot(ctx, &cluster.LocalSnapshots[i]); err != nil {
			return nil, err
		}
	}
	// A replica that is down must be back before another of its set may go.
	down := slices.DeleteFunc(slices.Clone(p.units), func(u unit) bool { return !u.isDown })
	return append(down, slices.DeleteFunc(p.units, func(u unit) bool { return u.isDown })...), nil
}

func (p *planning) isDue(nodeID string, spec api.DataSpec, status api.DataStatus) bool {
	_, hasProblem := p.problems[spec.Handle]
	return nodeID == p.nodeID && p.covers(status.Pool) && spec.Order == nil && !hasProblem && !p.planned.Has(spec.Handle)
}

func (p *planning) addVolume(ctx context.Context, object *api.LocalPathVolume) error {
	if !p.isDue(kube.NodeIDOf(object), object.Spec.DataSpec, object.Status.DataStatus) {
		return nil
	}
	claim, err := p.claimOf(ctx, object.Spec.Claim)
	if err != nil || (claim != nil && moving.IsEphemeral(claim)) {
		return err
	}

	spec := p.Spec
	if claim != nil {
		spec.Claims = []api.ObjectReference{object.Spec.Claim}
	} else {
		spec.Volumes = []string{object.Spec.Handle}
	}
	return p.add(ctx, object.Spec.DataSpec, spec)
}

// claimOf returns nil unless that very claim exists.
func (e evacuation) claimOf(ctx context.Context, ref api.ObjectReference) (*corev1.PersistentVolumeClaim, error) {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, e, ref.Namespace, ref.Name)
	if claim == nil || claim.UID != ref.UID {
		return nil, err
	}
	return claim, nil
}

// addSnapshot is for one that no volume takes along. It goes to its volume's node, if that has one.
func (p *planning) addSnapshot(ctx context.Context, object *api.LocalPathSnapshot) error {
	if !p.isDue(kube.NodeIDOf(object), object.Spec.DataSpec, object.Status.DataStatus) {
		return nil
	}
	spec := p.Spec
	spec.Snapshots = []string{object.Spec.Handle}

	source := p.cluster.LocalVolume(object.Spec.SourceVolume)
	_, sourceStays := p.problems[object.Spec.SourceVolume]
	switch {
	case sourceStays:
		p.problems[object.Spec.Handle] = "its volume stays"
		return nil
	case p.planned.Has(object.Spec.SourceVolume):
		return nil // The next round finds its volume elsewhere.
	case source != nil && kube.NodeIDOf(source) != p.nodeID:
		spec.Node = source.Spec.NodeName
	}
	return p.add(ctx, object.Spec.DataSpec, spec)
}

func (p *planning) add(ctx context.Context, data api.DataSpec, spec api.MoveSpec) error {
	if running := p.cluster.Moves.RunningWith(data.Handle, len(spec.Snapshots) > 0); running != nil {
		return p.join(ctx, running.Name)
	}
	spec.AwayFromPool, spec.WaitForReplicas = p.Pool, true
	plan, err := p.planner.Plan(ctx, spec)
	if kube.IsRefusal(err) && spec.Node != "" {
		spec.Node = ""
		plan, err = p.planner.Plan(ctx, spec)
	}
	if kube.IsRefusal(err) {
		p.problems[data.Handle] = err.Error()
		member := api.MoveMember{Handle: data.Handle, Snapshot: len(spec.Snapshots) > 0}
		if len(spec.Claims) > 0 {
			member.Claim = spec.Claims[0]
		}
		p.Say("%s CANNOT MOVE: %v", describe(member), err)
		return nil
	}
	if err != nil {
		return err
	}

	p.show(plan)
	spec.Node = plan.To.Name
	isDown := !slices.ContainsFunc(plan.Pods, func(pod corev1.Pod) bool { return kube.IsPodReady(&pod) })
	p.append(unit{spec: spec, members: plan.Members, statefulSets: plan.StatefulSets, isDown: isDown})
	return nil
}

func (p *planning) join(ctx context.Context, name string) error {
	move, err := kube.Find[api.LocalPathMove](ctx, p, "", name)
	if move == nil || len(move.Status.Members) == 0 {
		return err
	}
	p.Say("%s is on its way to node %s already", describe(move.Status.Members[0]), move.Status.To.Name)
	p.append(unit{running: move, members: move.Status.Members, statefulSets: move.Status.StatefulSets, isDown: true})
	return nil
}

func (p *planning) append(u unit) {
	p.units = append(p.units, u)
	for _, member := range u.members {
		p.planned.Insert(member.Handle)
	}
}

// run has a few moves going at a time, and of each StatefulSet one.
func (e evacuation) run(ctx context.Context, waiting []unit, problems map[string]string) (failures error) {
	type ending struct {
		unit
		err error
	}
	endings := make(chan ending)
	busy, broken := sets.New[api.ObjectReference](), sets.New[api.ObjectReference]()
	fail := func(u unit, err error) {
		failures = errors.Join(failures, fmt.Errorf("%s: %w", describe(u.members[0]), err))
		for _, member := range u.members {
			problems[member.Handle] = err.Error()
		}
	}

	for running := 0; running > 0 || (len(waiting) > 0 && ctx.Err() == nil); {
		at := slices.IndexFunc(waiting, func(u unit) bool { return !busy.HasAny(u.statefulSets...) })
		if at < 0 || running >= e.Parallel || ctx.Err() != nil {
			ended := <-endings
			running--
			busy.Delete(ended.statefulSets...)
			if ended.err != nil {
				broken.Insert(ended.statefulSets...)
				fail(ended.unit, ended.err)
			}
			continue
		}

		u := waiting[at]
		waiting = slices.Delete(waiting, at, at+1)
		if broken.HasAny(u.statefulSets...) {
			fail(u, errors.New("it is not tried, since the move of another replica of its StatefulSet has not ended well"))
			continue
		}
		running++
		busy.Insert(u.statefulSets...)
		go func() { endings <- ending{unit: u, err: e.carryOut(ctx, u)} }()
	}
	return failures
}

func (e evacuation) carryOut(ctx context.Context, u unit) (err error) {
	move := u.running
	if move == nil {
		move, err = e.ask(ctx, u.spec)
		if err != nil {
			return err
		}
	}
	return e.seeThrough(ctx, move, describe(u.members[0])+": ")
}
