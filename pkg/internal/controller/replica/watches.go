package replica

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

func keyOf(handle string, snapshot bool) client.ObjectKey {
	if snapshot {
		return client.ObjectKey{Namespace: snapshots, Name: handle}
	}
	return client.ObjectKey{Name: handle}
}

func keysOf(all ...*api.LocalPathReplica) (keys []client.ObjectKey) {
	for _, r := range all {
		if r.Spec.Fills == nil {
			keys = append(keys, keyOf(r.Spec.Handle, r.Spec.Snapshot))
		}
	}
	return keys
}

func (r *reconciler) watch(mgr manager.Manager) error {
	// A group goes by its members' roles, and by which of them are whole. Their progress would wake all for each.
	type standing struct {
		role               api.Role
		group              string
		isRetired, isWhole bool
		// A standby's instant matters only once its source is silent.
		lastInstant *metav1.Time
		lapse       *api.Lapse
	}
	standingOf := func(o *api.LocalPathReplica) standing {
		s := standing{
			role: o.Spec.Role, group: o.Spec.Group,
			isRetired: o.Spec.RetiredAt != nil, isWhole: replicas.CanBePromoted(o), lapse: o.Status.Lapse,
		}
		if !o.Status.Fed || o.Status.Lapse != nil {
			s.lastInstant = o.Status.Instant
		}
		return s
	}
	type report struct {
		api.Endpoint
		api.NodeSpec
		onDisk []api.ReplicaOnDisk
	}
	reportOf := func(node *api.LocalPathNode) report {
		return report{node.Status.Transfers, node.Spec, node.Status.Replicas}
	}
	type phase struct {
		api.MovePhase
		isCommitted bool
		members     int
	}
	phaseOf := func(move *api.LocalPathMove) phase {
		return phase{move.Status.Phase, move.Status.Committed, len(move.Status.Members)}
	}

	return kube.NewController(mgr, "replicas", cluster.Workers).
		Watches(&api.LocalPathReplica{}, kube.Keys(func(_ context.Context, o *api.LocalPathReplica) []client.ObjectKey { return keysOf(o) })).
		Watches(&api.LocalPathReplica{}, kube.Keys(r.keysOfGroup), cluster.Changes(standingOf)).
		Watches(&api.LocalPathMove{}, kube.Keys(keysOfMove), cluster.Changes(phaseOf)).
		Watches(&api.LocalPathVolume{}, kube.Keys(r.keysOfData)).
		Watches(&api.LocalPathSnapshot{}, kube.Keys(r.keysOfData)).
		Watches(&corev1.PersistentVolume{}, kube.Keys(keysOfPV)).
		Watches(&corev1.ConfigMap{}, kube.Keys(keysOfJournal)).
		Watches(&api.LocalPathNode{}, kube.Keys(r.keysOfReport), cluster.Changes(reportOf)).
		Watches(&corev1.Node{}, kube.Keys(r.keysOfNode), cluster.Changes(func(node *corev1.Node) replicas.NodeState {
			return replicas.StateOf(nil, node)
		})).
		Complete(kube.Step(r.step))
}

func (r *reconciler) keysOfGroup(ctx context.Context, object *api.LocalPathReplica) []client.ObjectKey {
	if object.Spec.Group == "" {
		return nil
	}
	return keysOf(r.ReplicasInGroup(ctx, object.Spec.Group)...)
}

func keysOfMove(_ context.Context, move *api.LocalPathMove) (keys []client.ObjectKey) {
	for _, member := range move.Status.Members {
		keys = append(keys, keyOf(member.Handle, member.Snapshot))
	}
	return keys
}

// keysOfData leaves out data that has one copy, which is nearly all.
func (r *reconciler) keysOfData(ctx context.Context, object client.Object) []client.ObjectKey {
	data := replicas.DataOf(object)
	if data == nil {
		return nil
	}
	handle, snapshot := data.Spec.Handle, data.IsSnapshot
	if !data.Spec.Cutover && len(r.Replicas(ctx, handle, snapshot)) == 0 && len(r.Sightings(ctx, handle, snapshot)) == 0 {
		return nil
	}
	return []client.ObjectKey{keyOf(handle, snapshot)}
}

// keysOfPV finds a PV that a cutover has left leading to a node that has never reported a copy.
func keysOfPV(_ context.Context, pv *corev1.PersistentVolume) []client.ObjectKey {
	if !metav1.HasAnnotation(pv.ObjectMeta, replicas.MovedFromAnnotation) {
		return nil
	}
	return []client.ObjectKey{keyOf(kube.HandleOf(pv), false)}
}

func keysOfJournal(_ context.Context, stored *corev1.ConfigMap) []client.ObjectKey {
	if !replacement.IsJournal(stored) {
		return nil
	}
	return []client.ObjectKey{keyOf(kube.HandleOf(replacement.ReadJournal(stored).Old), false)}
}

func (r *reconciler) keysOfReport(ctx context.Context, node *api.LocalPathNode) []client.ObjectKey {
	keys := keysOf(r.ReplicasOn(ctx, node.Name)...)
	for _, onDisk := range node.Status.Replicas {
		keys = append(keys, keyOf(onDisk.Handle, onDisk.Snapshot))
	}
	return keys
}

func (r *reconciler) keysOfNode(ctx context.Context, node *corev1.Node) []client.ObjectKey {
	if kube.NodeIDOf(node) == "" {
		return nil
	}
	return keysOf(r.ReplicasOn(ctx, kube.NodeIDOf(node))...)
}
