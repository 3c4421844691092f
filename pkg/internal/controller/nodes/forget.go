package nodes

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	// forgetGrace is for a node that was not evacuated, and may only be in the middle of a rename or a reinstall.
	forgetGrace = time.Hour
	// forgetInterval is how often a gone node that is still named is looked at again.
	forgetInterval = time.Minute
)

func (r *reconciler) addForgetting(mgr manager.Manager) error {
	return kube.NewController(mgr, "gone-nodes", 1).
		Watches(&api.LocalPathNode{}, kube.Name(client.Object.GetName), cluster.BindingChanges()).
		Watches(&api.LocalPathReplica{}, kube.Name(kube.NodeIDOf)).
		Complete(kube.Step(r.forget))
}

// forgettableAt returns when a node's object may go if nothing else names the node, and why. It is zero for never.
func forgettableAt(node *api.LocalPathNode) (at time.Time, reason string) {
	// A replica that does not serve has an object for as long as it matters. An evacuation has said that the trash goes with the node.
	hasUnowned := slices.ContainsFunc(node.Status.Replicas, func(r api.ReplicaOnDisk) bool { return r.Role == api.RoleServing })
	hasStrays := slices.ContainsFunc(node.Status.Strays, func(s api.Stray) bool { return s.KeptUntil == nil || !node.Spec.IsClosed() })

	switch {
	case node.Spec.GoneSince == nil || hasUnowned || hasStrays:
		return time.Time{}, ""
	case node.Spec.IsClosed():
		return node.Spec.GoneSince.Time, "it was evacuated, is gone, and holds nothing"
	}
	return node.Spec.GoneSince.Add(forgetGrace), "it has been gone for an hour, and holds nothing"
}

// forget deletes the object of a gone node that holds nothing. A node that returns after all makes a new one.
func (r *reconciler) forget(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	node, err := kube.Find[api.LocalPathNode](ctx, r, "", key.Name)
	if node == nil {
		return 0, err
	}
	at, reason := forgettableAt(node)
	if at.IsZero() {
		return 0, nil
	}
	if left := time.Until(at); left > 0 {
		return left, nil
	}

	// The cache spares the server a list of all PVs for each dead node that still has volumes.
	if len(r.VolumesOn(ctx, node.Name)) > 0 {
		return forgetInterval, nil
	}
	if isNamed, err := r.isNamed(ctx, node.Name); isNamed || err != nil {
		return forgetInterval, err
	}
	log.FromContext(ctx).Info("Forgetting a node", "node", node.Spec.NodeName, "reason", reason)
	return 0, kube.Remove(ctx, r, node)
}

// isNamed asks the server whether any PV or object still names an id.
func (r *reconciler) isNamed(ctx context.Context, id string) (bool, error) {
	var (
		pvs       corev1.PersistentVolumeList
		volumes   api.LocalPathVolumeList
		snapshots api.LocalPathSnapshotList
		replicas  api.LocalPathReplicaList
		moves     api.LocalPathMoveList
	)
	onNode := client.MatchingLabels{api.NodeIDLabel: id}
	err := errors.Join(r.Server.List(ctx, &pvs), r.Server.List(ctx, &volumes, onNode), r.Server.List(ctx, &snapshots, onNode),
		r.Server.List(ctx, &replicas, onNode), r.Server.List(ctx, &moves))

	hasObject := len(volumes.Items)+len(snapshots.Items)+len(replicas.Items) > 0
	hasPV := slices.ContainsFunc(pvs.Items, func(pv corev1.PersistentVolume) bool { return topology.IDOf(&pv) == id })
	hasMove := slices.ContainsFunc(moves.Items, func(move api.LocalPathMove) bool {
		return move.Status.Ended == nil && (move.Status.From.ID == id || move.Status.To.ID == id)
	})
	return hasObject || hasPV || hasMove, err
}
