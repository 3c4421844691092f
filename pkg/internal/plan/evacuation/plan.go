package evacuation

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
)

// Move is one move of a plan. It is Waiting or Refused.
type Move struct {
	api.EvacuationMove

	// Plan is empty if the move is refused, or was asked for before.
	Plan moving.Plan
}

// isDown reports whether none of the move's pods serves.
func (m Move) isDown() bool {
	return !slices.ContainsFunc(m.Plan.Pods, func(pod corev1.Pod) bool { return kube.IsPodReady(&pod) })
}

// planning is the state of one plan.
type planning struct {
	Evacuation

	cluster  *inventory.Cluster
	planner  *moving.Planner
	problems map[string]string
	planned  sets.Set[string]
	moves    []Move
}

// Plan returns the moves that are needed now, in the order to start them. It leaves out the data of earlier moves
// that did not end well.
func (e Evacuation) Plan(ctx context.Context, planner *moving.Planner, earlier []api.EvacuationMove) ([]Move, error) {
	if err := protocol.CheckTransfers(e.Disks); err != nil {
		return nil, kube.Refuse("%w", err)
	}
	cluster, err := e.read(ctx)
	if err != nil {
		return nil, err
	}
	if host := cluster.Host(e.Disks.Name, e.Node()); host.State != inventory.Serving {
		return nil, kube.Refuse("node %[1]s does not serve (%[2]s), so nothing can be read from it: see localpath doctor node/%[1]s", e.Node(), host.State)
	}

	p := &planning{Evacuation: e, cluster: cluster, planner: planner, problems: problemsOf(earlier), planned: sets.New[string]()}
	p.joinRunning()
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
	up := slices.DeleteFunc(slices.Clone(p.moves), Move.isDown)
	down := slices.DeleteFunc(p.moves, func(m Move) bool { return !m.isDown() })
	return append(down, up...), nil
}

// joinRunning adds the moves that are taking data from here already.
func (p *planning) joinRunning() {
	for _, move := range p.cluster.Moves.Items {
		status := move.Status
		isCovered := slices.ContainsFunc(status.Members, func(m api.MoveMember) bool { return p.Covers(m.From.Name) })
		if status.Ended == nil && status.From.ID == p.Disks.Name && isCovered {
			joined := api.EvacuationMove{Name: move.Name, UID: move.UID, Spec: move.Spec, StatefulSets: status.StatefulSets}
			p.append(Move{EvacuationMove: joined}, status.Members)
		}
	}
}

func (p *planning) isDue(nodeID string, spec api.DataSpec, status api.DataStatus) bool {
	_, hasProblem := p.problems[spec.Handle]
	return nodeID == p.Disks.Name && p.Covers(status.Pool) && spec.Order == nil && !hasProblem && !p.planned.Has(spec.Handle)
}

func (p *planning) addVolume(ctx context.Context, object *api.LocalPathVolume) error {
	if !p.isDue(kube.NodeIDOf(object), object.Spec.DataSpec, object.Status.DataStatus) || p.leaves(p.cluster, object.Spec.Handle) {
		return nil
	}
	claim, err := p.claimOf(ctx, object.Spec.Claim)
	if err != nil || (claim != nil && kube.IsEphemeral(claim)) {
		return err
	}

	member := api.MoveMember{Handle: object.Spec.Handle}
	if claim == nil {
		return p.add(ctx, member, api.MoveSpec{Volumes: []string{member.Handle}})
	}
	member.Claim = object.Spec.Claim
	return p.add(ctx, member, api.MoveSpec{Claims: []api.ObjectReference{member.Claim}})
}

// claimOf returns nil unless that very claim exists.
func (e Evacuation) claimOf(ctx context.Context, ref api.ObjectReference) (*corev1.PersistentVolumeClaim, error) {
	return kube.FindByUID[corev1.PersistentVolumeClaim](ctx, e, ref.Namespace, ref.Name, ref.UID)
}

// addSnapshot is for one that no volume takes along. It goes to its volume's node, if that has one.
func (p *planning) addSnapshot(ctx context.Context, object *api.LocalPathSnapshot) error {
	if !p.isDue(kube.NodeIDOf(object), object.Spec.DataSpec, object.Status.DataStatus) {
		return nil
	}
	_, sourceStays := p.problems[object.Spec.SourceVolume]
	if sourceStays || p.planned.Has(object.Spec.SourceVolume) {
		// The snapshot stays with its volume, or the next plan finds that volume elsewhere.
		return nil
	}

	spec := api.MoveSpec{Snapshots: []string{object.Spec.Handle}}
	source := p.cluster.LocalVolume(object.Spec.SourceVolume)
	if source != nil && kube.NodeIDOf(source) != p.Disks.Name {
		spec.Node = source.Spec.NodeName
	}
	return p.add(ctx, api.MoveMember{Handle: object.Spec.Handle, Snapshot: true}, spec)
}

func (p *planning) add(ctx context.Context, member api.MoveMember, spec api.MoveSpec) error {
	spec.AwayFromPool, spec.WaitForReplicas, spec.MoveOptions = p.Spec.Pool, true, p.Spec.MoveOptions
	spec.ForDrain = p.Spec.ForDrain
	plan, err := p.planner.Plan(ctx, spec)
	if kube.IsRefusal(err) && spec.Node != "" {
		spec.Node = ""
		plan, err = p.planner.Plan(ctx, spec)
	}
	move := api.EvacuationMove{Name: moving.NameFor(spec)}
	if kube.IsRefusal(err) {
		move.Subject, move.Handles = moving.Describe(member), []string{member.Handle}
		move.Phase, move.Message = api.WorkRefused, err.Error()
		p.problems[member.Handle] = move.Message
		p.moves = append(p.moves, Move{EvacuationMove: move})
		return nil
	}
	if err != nil {
		return err
	}

	spec.Node = plan.To.Name
	move.Spec, move.StatefulSets = spec, plan.StatefulSets
	p.append(Move{EvacuationMove: move, Plan: plan}, plan.Members)
	return nil
}

func (p *planning) append(move Move, members []api.MoveMember) {
	move.Subject, move.Phase = moving.Describe(members[0]), api.WorkWaiting
	for _, member := range members {
		move.Handles = append(move.Handles, member.Handle)
	}
	p.moves = append(p.moves, move)
	p.planned.Insert(move.Handles...)
}
