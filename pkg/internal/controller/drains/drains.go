// Package drains holds the drain of a node that is to go until its data has left. A webhook, which fails open, keeps the
// pods up during the copy. A guard pod under a disruption budget, which fails closed, holds the drain even without it.
package drains

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/drain"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

const (
	// interval is how often a node is looked at while it is cordoned and holds data.
	interval = 5 * time.Second
	// retryTime is how long an evacuation that has left data behind shows why, before the next one begins.
	retryTime = 20 * time.Second
	// keepCopy is how long a move that a drain has begun waits for that drain to return.
	keepCopy = 12 * time.Hour

	byUpgraded = "upgraded"
)

// Options are the controller's flags.
type Options struct {
	OnDrain drain.Choice
	// WebhookPort is 0 if there is to be no webhook.
	WebhookPort int
}

type reconciler struct {
	*cluster.View
	Options
}

// Add registers the reconciler, whose keys are nodes' ids, and the webhook.
func Add(ctx context.Context, mgr manager.Manager, view *cluster.View, options Options) error {
	r := &reconciler{View: view, Options: options}
	upgradedBy := func(pod *corev1.Pod) []string {
		if pod.Labels[drain.UpgradeLabel] == "" {
			return nil
		}
		return []string{pod.Spec.NodeName}
	}
	if err := errors.Join(kube.Index(ctx, mgr, byUpgraded, upgradedBy), r.addWebhook(ctx, mgr)); err != nil {
		return err
	}

	// Most nodes are to stay, and their volumes need not wake anything.
	ifToGo := func(ctx context.Context, id string) []string {
		if node := r.nodeOf(ctx, id); node != nil && r.fateOf(ctx, node).Goes {
			return []string{id}
		}
		return nil
	}
	ofData := kube.Names(func(ctx context.Context, object client.Object) []string { return ifToGo(ctx, kube.NodeIDOf(object)) })
	ofPV := kube.Names(func(ctx context.Context, pv *corev1.PersistentVolume) (ids []string) {
		for _, object := range r.Volumes(ctx, kube.HandleOf(pv)) {
			ids = append(ids, ifToGo(ctx, kube.NodeIDOf(&object))...)
		}
		return ids
	})
	ofUpgrade := kube.Names(func(ctx context.Context, pod *corev1.Pod) (ids []string) {
		for _, name := range upgradedBy(pod) {
			if node := cluster.Peek[corev1.Node](ctx, r.View, name); node != nil {
				ids = append(ids, kube.NodeIDOf(node))
			}
		}
		return ids
	})
	// When a node dies, the standbys of its volumes become their only copies.
	ofNode := kube.Names(func(ctx context.Context, node *corev1.Node) []string {
		ids := []string{kube.NodeIDOf(node)}
		for _, own := range r.ReplicasOn(ctx, ids[0]) {
			for _, other := range r.Replicas(ctx, own.Spec.Handle, own.Spec.Snapshot) {
				ids = append(ids, ifToGo(ctx, kube.NodeIDOf(other))...)
			}
		}
		return ids
	})
	type standing struct {
		drain.Fate

		id                                  string
		isCordoned, isBeingRemoved, isReady bool
	}
	standingOf := func(node *corev1.Node) standing {
		return standing{drain.FateOf(node, r.OnDrain, false), kube.NodeIDOf(node), drain.IsCordoned(node), drain.IsBeingRemoved(node), kube.IsReady(node)}
	}
	type report struct {
		api.NodeSpec
		strays int
	}

	return kube.NewController(mgr, "drains", 2).
		Watches(&corev1.Node{}, ofNode, cluster.Changes(standingOf)).
		Watches(&api.LocalPathNode{}, kube.Name(client.Object.GetName), cluster.Changes(func(disks *api.LocalPathNode) report {
			return report{disks.Spec, len(disks.Status.Strays)}
		})).
		Watches(&api.LocalPathVolume{}, ofData, cluster.Changes(func(v *api.LocalPathVolume) api.DataSpec { return v.Spec.DataSpec })).
		Watches(&api.LocalPathSnapshot{}, ofData, cluster.Changes(func(s *api.LocalPathSnapshot) api.DataSpec { return s.Spec.DataSpec })).
		Watches(&api.LocalPathReplica{}, ofData, cluster.Changes(func(r *api.LocalPathReplica) api.ReplicaSpec { return r.Spec })).
		Watches(&corev1.PersistentVolume{}, ofPV, cluster.Changes((*corev1.PersistentVolume).GetAnnotations)).
		Watches(&corev1.Pod{}, ofUpgrade).
		Watches(&policyv1.PodDisruptionBudget{}, kube.Name(func(budget *policyv1.PodDisruptionBudget) string { return budget.Labels[guardLabel] })).
		Complete(kube.Step(r.step))
}

// nodeOf returns nil unless a Node serves the id.
func (r *reconciler) nodeOf(ctx context.Context, id string) *corev1.Node {
	host, err := r.HostOf(ctx, id)
	if err != nil {
		return nil
	}
	return host.Node
}

func (r *reconciler) fateOf(ctx context.Context, node *corev1.Node) drain.Fate {
	// Such a pod drains its node in an init container, so it is among the Pending pods that the cache holds.
	var upgrades corev1.PodList
	_ = r.List(ctx, &upgrades, client.MatchingFields{byUpgraded: node.Name}, client.UnsafeDisableDeepCopy) // With none, the node may go, which loses nothing.
	return drain.FateOf(node, r.OnDrain, len(upgrades.Items) > 0)
}

// mustLeave reports whether a volume holds its node's drain.
func (r *reconciler) mustLeave(ctx context.Context, object *api.LocalPathVolume) bool {
	if !lifecycle.IsCommitted(object) || object.Spec.Order != nil {
		return false
	}
	var pvs []*corev1.PersistentVolume
	for _, pv := range r.PVs(ctx, object.Spec.Handle) {
		pvs = append(pvs, &pv)
	}
	claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, object.Spec.Claim.Namespace, object.Spec.Claim.Name)
	return !drain.CanBeRebuilt(pvs...) && (claim == nil || !kube.IsEphemeral(claim))
}

// holdsData reports whether anything would be lost with a node.
func (r *reconciler) holdsData(ctx context.Context, id string) bool {
	disks := cluster.Peek[api.LocalPathNode](ctx, r.View, id)
	isUnknown := func(stray api.Stray) bool { return stray.KeptUntil == nil && len(r.Volumes(ctx, stray.Handle)) == 0 }
	return slices.ContainsFunc(r.VolumesOn(ctx, id), func(object api.LocalPathVolume) bool { return r.mustLeave(ctx, &object) }) ||
		slices.ContainsFunc(r.SnapshotsOn(ctx, id), func(object api.LocalPathSnapshot) bool { return object.Spec.Order == nil }) ||
		slices.ContainsFunc(r.ReplicasOn(ctx, id), func(object *api.LocalPathReplica) bool { return r.mayBeOnlyCopy(ctx, object) }) ||
		(disks != nil && slices.ContainsFunc(disks.Status.Strays, isUnknown))
}

// mayBeOnlyCopy is true of a replica that does not serve, and may have writes that no Ready node has.
func (r *reconciler) mayBeOnlyCopy(ctx context.Context, object *api.LocalPathReplica) bool {
	if object.Spec.Role == api.RoleServing || object.Spec.Discard || object.Spec.Snapshot || object.Status.Instant == nil {
		return false
	}
	isServed := func(data api.LocalPathVolume) bool {
		return data.Status.Phase == api.PhaseReady && r.NodeState(ctx, kube.NodeIDOf(&data)) == replicas.Ready
	}
	return object.Spec.Diverged || !slices.ContainsFunc(r.Volumes(ctx, object.Spec.Handle), isServed)
}

func (r *reconciler) step(ctx context.Context, key client.ObjectKey) (again time.Duration, err error) {
	id := key.Name
	node := r.nodeOf(ctx, id)
	if node == nil {
		return 0, r.removeGuard(ctx, id, "its node is gone")
	}
	fate := r.fateOf(ctx, node)
	isHeld := fate.Goes && r.holdsData(ctx, id)
	if isHeld {
		again, err = r.keepGuard(ctx, node, fate)
	} else {
		err = r.removeGuard(ctx, id, "its node is to stay, or holds no data")
	}

	if !fate.Goes || !drain.IsCordoned(node) {
		wait, endErr := r.endDrain(ctx, node)
		return cluster.Soonest(again, wait), errors.Join(err, endErr)
	}
	if isHeld {
		return interval, errors.Join(err, r.keepDraining(ctx, node))
	}
	return again, err
}

// setDraining works on any of the controllers.
func (r *reconciler) setDraining(ctx context.Context, id string, isDraining bool, reason string) error {
	disks, err := kube.Find[api.LocalPathNode](ctx, r, "", id)
	if disks == nil {
		return err
	}
	decision := "Began to empty a node"
	if !isDraining {
		decision = "Stopped emptying a node"
	}
	return kube.Change(ctx, r.Logging(decision, reason), disks, func() { disks.Spec.Draining = isDraining })
}

// keepDraining is for a cordoned node that is to go and holds data. A cordon alone moves nothing, unless no eviction could be heard.
func (r *reconciler) keepDraining(ctx context.Context, node *corev1.Node) error {
	id := kube.NodeIDOf(node)
	switch disks := cluster.Peek[api.LocalPathNode](ctx, r.View, id); {
	case disks != nil && disks.Spec.Draining:
		return r.keepEvacuating(ctx, node)
	case drain.IsBeingRemoved(node):
		return r.setDraining(ctx, id, true, "it is about to be deleted")
	case r.isWebhookDeaf(ctx, id):
		return r.setDraining(ctx, id, true, "it is cordoned, and the API server cannot reach the webhook that would tell of a drain")
	}
	return nil
}

func (r *reconciler) keepEvacuating(ctx context.Context, node *corev1.Node) error {
	id := kube.NodeIDOf(node)
	evacuation, err := kube.Find[api.LocalPathEvacuation](ctx, r, "", drain.EvacuationName(id))
	switch {
	case err != nil:
		return err
	case evacuation == nil:
		return r.Logging("Asked for an evacuation", "its node is being drained").Create(ctx, &api.LocalPathEvacuation{
			ObjectMeta: metav1.ObjectMeta{Name: drain.EvacuationName(id)},
			// A drain evicts a pod that has no owner only if it has been told to.
			Spec: api.EvacuationSpec{Node: node.Name, ForDrain: true, MoveOptions: api.MoveOptions{EvictUnowned: true}},
		})
	}

	if text, isStuck := r.progressOf(ctx, id); isStuck {
		r.Events.Warn(node, "DrainHeld", "The drain is held, since %s. Mend that; or, %s", text, drain.Release(node.Name))
	}
	if evacuation.Status.Phase.HasEnded() && time.Since(evacuation.Status.Since.Time) > retryTime {
		return kube.Remove(ctx, r, evacuation)
	}
	return nil
}

func (r *reconciler) progressOf(ctx context.Context, id string) (text string, isStuck bool) {
	var moves api.LocalPathMoveList
	_ = r.List(ctx, &moves, client.UnsafeDisableDeepCopy) // The text is then less exact.
	return drain.Progress(cluster.Peek[api.LocalPathEvacuation](ctx, r.View, drain.EvacuationName(id)), moves.Items)
}

// endDrain lets no further move begin. Those that run keep their copies up to date for a while, and it returns when to look at them again.
func (r *reconciler) endDrain(ctx context.Context, node *corev1.Node) (again time.Duration, err error) {
	const reason = "it is not being drained, or is to stay"
	id := kube.NodeIDOf(node)
	err = r.setDraining(ctx, id, false, reason)
	if evacuation := cluster.Peek[api.LocalPathEvacuation](ctx, r.View, drain.EvacuationName(id)); evacuation != nil {
		err = errors.Join(err, kube.DeleteByUID(ctx, r.Logging("Ended an evacuation", reason), evacuation))
	}

	var moves api.LocalPathMoveList
	err = errors.Join(err, r.List(ctx, &moves, client.UnsafeDisableDeepCopy))
	for _, move := range moves.Items {
		isStillWanted := move.Spec.IsSwitchover() && drain.IsCordoned(node)
		if !move.Spec.ForDrain || move.Status.From.ID != id || !move.IsRunning() || isStillWanted {
			continue
		}
		// A switchover has no copy to keep.
		left := keepCopy - time.Since(move.CreationTimestamp.Time)
		if left <= 0 || drain.IsCordoned(node) || move.Spec.IsSwitchover() {
			err = errors.Join(err, kube.DeleteByUID(ctx, r.Logging("Cancelled a move", "its drain has not come back, or its node is to stay"), &move))
		}
		again = cluster.Soonest(again, max(left, 0))
	}
	return again, err
}
