package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/plan/standby"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// This carries out what plan/standby decides. A key is a namespace, so that one plan sees all replicas of a StatefulSet.

const (
	// standbyRetry is how often a volume is looked at that lacks its standby, or whose standby is in trouble.
	standbyRetry = 10 * time.Second
	// byStandbys indexes the PVs that ask for a standby, and noNamespace is the key of those with no claim.
	byStandbys  = "standbys"
	noNamespace = "-"
)

func (r *reconciler) addStandbys(ctx context.Context, mgr manager.Manager) error {
	if err := kube.Index(ctx, mgr, byStandbys, standbyKeysOf); err != nil {
		return err
	}

	type ofVolume struct {
		api.DataSpec
		api.Phase
		epoch int64
	}
	type ofReplica struct {
		api.Replica
		role               api.Role
		isHeld, hasProblem bool
	}
	ofClaim := func(ctx context.Context, pod *corev1.Pod) (keys []string) {
		for _, name := range kube.ClaimsOf(pod) {
			if claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, pod.Namespace, name); claim != nil {
				keys = append(keys, standbyKeysOf(cluster.Peek[corev1.PersistentVolume](ctx, r.View, claim.Spec.VolumeName))...)
			}
		}
		return keys
	}
	ofMove := func(ctx context.Context, move *api.LocalPathMove) (keys []string) {
		for _, member := range move.Status.Members {
			keys = append(keys, r.standbyKeysOfHandle(ctx, member.Handle)...)
		}
		return keys
	}
	ofNode := func(ctx context.Context, id string) (keys []string) {
		for _, object := range r.ReplicasOn(ctx, cmp.Or(id, noNamespace)) {
			keys = append(keys, r.standbyKeysOfHandle(ctx, object.Spec.Handle)...)
		}
		return keys
	}

	// One worker, so that two plans never count on the same room.
	return kube.NewController(mgr, "standbys", 1).
		Watches(&corev1.PersistentVolume{}, kube.Names(func(_ context.Context, pv *corev1.PersistentVolume) []string { return standbyKeysOf(pv) })).
		Watches(&api.LocalPathVolume{}, kube.Names(func(ctx context.Context, v *api.LocalPathVolume) []string {
			return r.standbyKeysOfHandle(ctx, v.Spec.Handle)
		}), cluster.Changes(func(v *api.LocalPathVolume) ofVolume {
			return ofVolume{v.Spec.DataSpec, v.Status.Phase, v.Status.Epoch}
		})).
		Watches(&api.LocalPathReplica{}, kube.Names(func(ctx context.Context, o *api.LocalPathReplica) []string {
			return r.standbyKeysOfHandle(ctx, o.Spec.Handle)
		}), cluster.Changes(func(o *api.LocalPathReplica) ofReplica {
			return ofReplica{o.Spec.Replica, o.Status.Role, o.Spec.Held, o.Status.Problem != nil}
		})).
		Watches(&api.LocalPathMove{}, kube.Names(ofMove), cluster.Changes((*api.LocalPathMove).IsRunning)).
		Watches(&corev1.Pod{}, kube.Names(ofClaim), cluster.Changes(func(pod *corev1.Pod) string { return pod.Spec.NodeName })).
		Watches(&api.LocalPathNode{}, kube.Names(func(ctx context.Context, node *api.LocalPathNode) []string { return ofNode(ctx, node.Name) }),
			cluster.BindingChanges()).
		Watches(&corev1.Node{}, kube.Names(func(ctx context.Context, node *corev1.Node) []string { return ofNode(ctx, kube.NodeIDOf(node)) }),
			cluster.Changes(func(node *corev1.Node) replicas.NodeState { return replicas.StateOf(nil, node) })).
		Complete(kube.Step(r.keepStandbys))
}

// standbyKeysOf returns none unless the PV, which may be nil, asks for a standby.
func standbyKeysOf(pv *corev1.PersistentVolume) []string {
	if kube.HandleOf(pv) == "" {
		return nil
	}
	if policy, _ := volume.PolicyOf(pv.Annotations); !policy.WantsStandby() {
		return nil
	}
	if pv.Spec.ClaimRef == nil {
		return []string{noNamespace}
	}
	return []string{pv.Spec.ClaimRef.Namespace}
}

func (r *reconciler) standbyKeysOfHandle(ctx context.Context, handle string) (keys []string) {
	for _, pv := range r.PVs(ctx, handle) {
		keys = append(keys, standbyKeysOf(&pv)...)
	}
	if slices.ContainsFunc(r.Replicas(ctx, handle, false), func(o *api.LocalPathReplica) bool { return o.Spec.IsStandby() }) {
		keys = append(keys, r.namespaceOf(ctx, handle))
	}
	return keys
}

func (r *reconciler) namespaceOf(ctx context.Context, handle string) string {
	if object := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(handle)); object != nil {
		return cmp.Or(object.Spec.Claim.Namespace, noNamespace)
	}
	return noNamespace
}

func (r *reconciler) keepStandbys(ctx context.Context, key client.ObjectKey) (again time.Duration, err error) {
	var asking corev1.PersistentVolumeList
	if err := r.List(ctx, &asking, client.MatchingFields{byStandbys: key.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return 0, err
	}
	handles := sets.New[string]()
	for i := range asking.Items {
		handles.Insert(kube.HandleOf(&asking.Items[i]))
	}
	for _, object := range r.Standbys(ctx) {
		if r.namespaceOf(ctx, object.Spec.Handle) == key.Name {
			handles.Insert(object.Spec.Handle)
		}
	}

	planner := &moving.Planner{Cache: r.View, Server: r.Server, Namespace: r.Namespace, PVs: r.PVs, MayLag: true}
	seen := sets.New[string]()
	for _, handle := range sets.List(handles) {
		if seen.Has(handle) {
			continue
		}
		isAtRest, groupErr := r.keepGroup(ctx, planner, handle, seen)
		if err = errors.Join(err, groupErr); !isAtRest {
			again = standbyRetry
		}
	}
	return again, err
}

// keepGroup sees to one volume and its companions, which it adds to those that are seen.
func (r *reconciler) keepGroup(ctx context.Context, planner *moving.Planner, handle string, seen sets.Set[string]) (isAtRest bool, err error) {
	if r.isEphemeral(ctx, handle) {
		return true, nil
	}
	companions, err := planner.CompanionsOf(ctx, []string{handle})
	if kube.IsRefusal(err) {
		// The volume is being made, moved or deleted, or its node is away. What standby it has stays as it is.
		return false, nil
	}
	if err != nil {
		return false, err
	}
	seen.Insert(companions.Handles()...)

	g := standby.Group{Place: func(search standby.Search) (standby.Placement, error) { return companions.Place(ctx, search) }}
	worlds, grace := map[string]world{}, volume.DefaultPolicy().NodeLossGrace
	for _, handle := range companions.Handles() {
		w, err := r.gather(ctx, keyOf(handle, false), false)
		if err != nil || w.Data == nil {
			return false, err
		}
		policy, isKnown := policyOf(w)
		if !isKnown {
			return false, nil
		}
		if policy.WantsStandby() {
			g.IsWanted, grace = true, policy.NodeLossGrace
		}
		if policy.NodeLoss == volume.NodeLossFailover && (g.FailoverLag == nil || policy.FailoverLag < g.FailoverLag.Duration) {
			g.FailoverLag = &metav1.Duration{Duration: policy.FailoverLag}
		}
		worlds[handle], g.Members = w, append(g.Members, w.ByIncarnation()[0])
	}
	g.ShouldLeave = func(object *api.LocalPathReplica) bool { return r.shouldLeave(ctx, object, grace) }

	steps, refusal := standby.Decide(g)
	if refusal != nil && !kube.IsRefusal(refusal) {
		return false, refusal
	}
	for _, step := range steps {
		if err := r.apply(ctx, worlds[step.Replica.Spec.Handle], step); err != nil {
			return false, err
		}
	}

	isAtRest = true
	for _, f := range g.Members {
		if refusal != nil {
			r.tell(worlds[f.Data.Spec.Handle], replicas.Notice{Reason: "NoStandby", Message: "The volume has no standby, since " + refusal.Error()})
		}
		if own := f.Standby(); g.IsWanted && (own == nil || f.WhyBehind(own) != "" || g.ShouldLeave(own)) {
			isAtRest = false
		}
	}
	return isAtRest, nil
}

// policyOf is unknown while the PV is absent for a moment, or has an annotation that cannot be read. Neither gives a standby up.
func policyOf(w world) (_ volume.Policy, isKnown bool) {
	if len(w.pvs) == 0 {
		object, isVolume := w.data.(*api.LocalPathVolume)
		return volume.DefaultPolicy(), isVolume && object.Spec.Orphaned
	}
	policy, err := volume.PolicyOf(w.pvs[0].Annotations)
	return policy, err == nil
}

func (r *reconciler) isEphemeral(ctx context.Context, handle string) bool {
	object := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(handle))
	if object == nil {
		return false
	}
	claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, object.Spec.Claim.Namespace, object.Spec.Claim.Name)
	return claim != nil && kube.IsEphemeral(claim)
}

// shouldLeave waits out a reboot, which must cost no new copy.
func (r *reconciler) shouldLeave(ctx context.Context, object *api.LocalPathReplica, grace time.Duration) bool {
	disks := cluster.Peek[api.LocalPathNode](ctx, r.View, kube.NodeIDOf(object))
	if disks == nil {
		return time.Since(object.CreationTimestamp.Time) > grace
	}
	at := slices.IndexFunc(disks.Status.Pools, func(pool api.Pool) bool { return pool.UUID == object.Spec.PoolUUID })
	if disks.Spec.IsClosed() || (at >= 0 && slices.Contains(disks.Spec.ClosedPools, disks.Status.Pools[at].Name)) {
		return true
	}

	node := cluster.Peek[corev1.Node](ctx, r.View, disks.Spec.NodeName)
	if node != nil && !kube.IsReady(node) {
		return time.Since(kube.ReadinessSince(node)) > grace
	}
	ready := meta.FindStatusCondition(object.Status.Conditions, "Ready")
	isUnfit := object.Status.Problem != nil && ready != nil && ready.Status == metav1.ConditionFalse
	return isUnfit && (at < 0 || time.Since(ready.LastTransitionTime.Time) > grace)
}
