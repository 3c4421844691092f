// Package nodeloss heals the claims whose classes say nodeLoss: recreate or restore, and tells other claims that their node is gone.
package nodeloss

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	stepInterval = time.Second
	waitInterval = 5 * time.Second
)

type reconciler struct {
	*cluster.View

	server  client.Client
	allowed bool
}

// Add registers the reconciler. Unless allowed, it only reports.
func Add(mgr manager.Manager, view *cluster.View, allowed bool) error {
	server, err := kube.NewClient(mgr.GetConfig())
	if err != nil {
		return err
	}
	pvsOf := func(ctx context.Context, objects ...api.LocalPathVolume) (names []string) {
		for _, object := range objects {
			for _, pv := range view.PVs(ctx, object.Spec.Handle) {
				names = append(names, pv.Name)
			}
		}
		return names
	}
	// One worker, so that two replicas never both find that it is their turn.
	return kube.NewController(mgr, "node-loss", 1).
		Watches(&corev1.PersistentVolume{}, kube.Name(client.Object.GetName), cluster.PastPending()).
		Watches(&api.LocalPathVolume{}, kube.Names(func(ctx context.Context, v *api.LocalPathVolume) []string { return pvsOf(ctx, *v) }),
			cluster.Changes(lossFactsOf)).
		Watches(&api.LocalPathReplica{}, kube.Names(func(ctx context.Context, spare *api.LocalPathReplica) []string {
			return pvsOf(ctx, view.Volumes(ctx, spare.Spec.Handle)...)
		}), cluster.Changes(replicas.CanBePromoted)).
		Watches(&api.LocalPathNode{}, kube.Names(func(ctx context.Context, node *api.LocalPathNode) []string {
			return pvsOf(ctx, view.VolumesOn(ctx, node.Name)...)
		}), cluster.BindingChanges()).
		Complete(kube.Step(reconciler{View: view, server: server, allowed: allowed}.step))
}

// lossFacts are what this reconciler reads of a volume's object.
type lossFacts struct {
	missingSince time.Time
	isInCutover  bool
}

func lossFactsOf(object *api.LocalPathVolume) lossFacts {
	return lossFacts{missingSince: lifecycle.MissingSince(object), isInCutover: object.Spec.Cutover}
}

func (r reconciler) factsOf(ctx context.Context, pv *corev1.PersistentVolume) facts {
	id := topology.IDOf(pv)
	f := facts{now: time.Now(), goneSince: r.GoneSince(ctx, id), allowed: r.allowed}
	f.policy, _ = volume.PolicyOf(pv.Annotations)

	// The report of a node that is away may be out of date.
	node := cluster.Peek[corev1.Node](ctx, r.View, r.NodeNameOf(ctx, id))
	object := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(kube.HandleOf(pv)))
	// During a cutover the PV may lead to a node that has yet to get the data.
	// And while a replica could take over, that is better than an empty claim or a backup: the claim has an Event that says so.
	canServe := func(spare *api.LocalPathReplica) bool {
		return replicas.CanBePromoted(spare) && r.NodeState(ctx, kube.NodeIDOf(spare)) != replicas.Gone
	}
	if (object != nil && object.Spec.Cutover) || slices.ContainsFunc(r.Replicas(ctx, kube.HandleOf(pv), false), canServe) {
		f.goneSince = time.Time{}
		return f
	}
	if node != nil && kube.IsReady(node) && object != nil && object.Status.Reason == api.ReasonDataMissing {
		f.missingSince = lifecycle.MissingSince(object)
	}
	return f
}

func (r reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	pv := cluster.Peek[corev1.PersistentVolume](ctx, r.View, key.Name)
	if kube.HandleOf(pv) == "" {
		return 0, nil
	}

	if _, err := volume.PolicyOf(pv.Annotations); err != nil {
		r.Events.Warn(pv, "InvalidAnnotation", "%v", err)
	}

	if pv.Labels[heal.SetLabel] != "" && r.allowed {
		return r.heal(ctx, pv, stepInterval)
	}
	if heal.AwaitsSuccessor(pv) {
		return 3 * waitInterval, heal.Healer{Client: r.server}.DropOnceSucceeded(ctx, pv)
	}
	if pv.Spec.ClaimRef == nil || pv.Status.Phase != corev1.VolumeBound {
		return 0, nil
	}
	return r.act(ctx, pv, r.factsOf(ctx, pv))
}

func (r reconciler) act(ctx context.Context, pv *corev1.PersistentVolume, f facts) (time.Duration, error) {
	claim := pv.Spec.ClaimRef
	node := r.NodeNameOf(ctx, topology.IDOf(pv))

	switch decide(f) {
	case fine:
		return r.recheckAfter(ctx, pv), nil
	case wouldNotRecreate:
		r.Events.Warn(claim, "RecreateNotAllowed", "The volume has nodeLoss: %s, but would not be replaced if it were lost: "+
			"install the controller with controller.recreateLostClaims", f.policy.NodeLoss)
		return 0, nil
	case claimWaits:
		r.Events.Warn(claim, "NodeGone", "Node %[1]s, which holds the volume, is gone, and the claim waits for it. "+
			"If it will not return, run localpath release %[1]s, which restores each claim that has a backup, and starts the others empty", node)
	case mayNotReplace:
		r.Events.Warn(claim, "VolumeLost", "The volume is lost and has nodeLoss: %s, but the controller may not replace claims unasked: "+
			"install it with controller.recreateLostClaims, or run: localpath release -n %s pvc/%s", f.policy.NodeLoss, claim.Namespace, claim.Name)
	case inGrace:
		successor := "with an empty one"
		if f.policy.NodeLoss == volume.NodeLossRestore {
			successor = "with one that is restored from its newest backup"
		}
		r.Events.Warn(claim, "VolumeAway", "The volume's node or data is away. Unless it is back by %s, the claim is replaced %s",
			f.lostAt().UTC().Format(time.RFC3339), successor)
		return f.lostAt().Sub(f.now), nil
	case replaceClaim:
		return r.heal(ctx, pv, waitInterval)
	}
	return cluster.RemindInterval, nil
}

// recheckAfter keeps an eye on missing data whose Node is not Ready, since no watch here tells of that Node's return.
func (r reconciler) recheckAfter(ctx context.Context, pv *corev1.PersistentVolume) time.Duration {
	object := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(kube.HandleOf(pv)))
	if isReplaceable(pv) && object != nil && object.Status.Reason == api.ReasonDataMissing {
		return waitInterval
	}
	return 0
}

func isReplaceable(pv *corev1.PersistentVolume) bool {
	policy, _ := volume.PolicyOf(pv.Annotations)
	return policy.NodeLoss.ReplacesClaim()
}

func (r reconciler) heal(ctx context.Context, pv *corev1.PersistentVolume, again time.Duration) (time.Duration, error) {
	// A claim that is not to be replaced has no grace to wait out: the pod could not start with it anyway.
	isAway := func(pv *corev1.PersistentVolume) bool { return !r.factsOf(ctx, pv).lostAt().IsZero() }
	healer := heal.Healer{Client: r.server, MayReplace: isReplaceable, IsLost: isAway}

	err := healer.Step(ctx, pv.Name)
	switch {
	case pv.Spec.ClaimRef == nil:
		return 0, err
	case errors.Is(err, heal.ErrNoBackup):
		r.Events.Warn(pv.Spec.ClaimRef, "NoBackup", "The volume is lost, and the claim waits: %v", err)
		return 2 * waitInterval, nil
	case errors.Is(err, heal.ErrWaiting):
		r.Events.Note(pv.Spec.ClaimRef, "ReplacingLostVolume", "The volume is lost, so the claim is replaced; any data that is left is kept. Now %v", err)
		return again, nil
	case kube.IsRefusal(err):
		r.Events.Warn(pv.Spec.ClaimRef, "VolumeLost", "The volume is lost, but %v", err)
		return time.Minute, nil
	case err != nil && !kube.IsRace(err):
		r.Events.Warn(pv.Spec.ClaimRef, "VolumeLost", "The volume is lost, and the claim cannot be replaced until this is mended: %v", err)
	}
	return 0, err
}
