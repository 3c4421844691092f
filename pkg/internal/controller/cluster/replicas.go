package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
)

// Replicas returns those of a volume or a snapshot. They are read-only.
func (v *View) Replicas(ctx context.Context, handle string, snapshot bool) []*api.LocalPathReplica {
	return v.replicasBy(ctx, byData, replicas.Key(handle, snapshot))
}

// ReplicasInGroup returns the replicas that change roles together.
func (v *View) ReplicasInGroup(ctx context.Context, group string) []*api.LocalPathReplica {
	return v.replicasBy(ctx, byGroup, group)
}

// ReplicasOn returns the replicas that a node holds, or is the peer of.
func (v *View) ReplicasOn(ctx context.Context, id string) []*api.LocalPathReplica {
	return v.replicasBy(ctx, byNodeID, id)
}

// Standbys returns those of all volumes.
func (v *View) Standbys(ctx context.Context) []*api.LocalPathReplica {
	return v.replicasBy(ctx, byStandby, "true")
}

// Fills returns the two ends of each copy that makes the named volume.
func (v *View) Fills(ctx context.Context, name string) []*api.LocalPathReplica {
	return v.replicasBy(ctx, byFilled, name)
}

func (v *View) replicasBy(ctx context.Context, index, value string) (found []*api.LocalPathReplica) {
	var list api.LocalPathReplicaList
	v.scan(ctx, &list, client.MatchingFields{index: value})
	for i := range list.Items {
		found = append(found, &list.Items[i])
	}
	return found
}

// Sightings returns what the nodes list of a volume or a snapshot.
func (v *View) Sightings(ctx context.Context, handle string, snapshot bool) (found []replicas.Sighting) {
	var list api.LocalPathNodeList
	v.scan(ctx, &list, client.MatchingFields{byData: replicas.Key(handle, snapshot)})
	for i := range list.Items {
		found = append(found, replicas.SightingsOn(&list.Items[i], handle, snapshot)...)
	}
	return found
}

func indexReplicas(ctx context.Context, mgr manager.Manager) error {
	return errors.Join(
		kube.Index(ctx, mgr, byData, func(r *api.LocalPathReplica) []string { return []string{r.Labels[replicas.DataLabel]} }),
		kube.Index(ctx, mgr, byGroup, func(r *api.LocalPathReplica) []string { return []string{r.Spec.Group} }),
		kube.Index(ctx, mgr, byStandby, func(r *api.LocalPathReplica) []string { return []string{strconv.FormatBool(r.Spec.IsStandby())} }),
		kube.Index(ctx, mgr, byNodeID, func(r *api.LocalPathReplica) []string {
			return []string{kube.NodeIDOf(r), ptr.Deref(r.Spec.Peer, api.Peer{}).NodeID}
		}),
		kube.Index(ctx, mgr, byFilled, func(r *api.LocalPathReplica) []string {
			return []string{ptr.Deref(r.Spec.Fills, api.LocalReference{}).Name}
		}),
		kube.Index(ctx, mgr, byData, func(node *api.LocalPathNode) (keys []string) {
			for _, onDisk := range node.Status.Replicas {
				keys = append(keys, replicas.Key(onDisk.Handle, onDisk.Snapshot))
			}
			return keys
		}),
	)
}

// NodeState says how much can be expected of the node with an id.
func (v *View) NodeState(ctx context.Context, id string) replicas.NodeState {
	return replicas.StateOf(Peek[api.LocalPathNode](ctx, v, id), Peek[corev1.Node](ctx, v, v.NodeNameOf(ctx, id)))
}

// Address gives a replica its node's present name, and its peer's present address and key.
func (v *View) Address(ctx context.Context, r *api.LocalPathReplica) {
	r.Spec.NodeName = cmp.Or(v.NodeNameOf(ctx, kube.NodeIDOf(r)), r.Spec.NodeName)
	if r.Spec.Peer == nil {
		return
	}
	if peer := Peek[api.LocalPathNode](ctx, v, r.Spec.Peer.NodeID); peer != nil && peer.Spec.NodeName != "" {
		r.Spec.Peer.NodeName, r.Spec.Peer.Endpoint = peer.Spec.NodeName, peer.Status.Transfers
	}
}

// CanTransfer reports whether both nodes can send and receive data.
func (v *View) CanTransfer(ctx context.Context, fromID, toID string) bool {
	can := func(id string) bool {
		node := Peek[api.LocalPathNode](ctx, v, id)
		return node != nil && protocol.CheckTransfers(node) == nil
	}
	return can(fromID) && can(toID)
}

// HasSparesToOrder reports whether data has a replica that would go with it, and is yet to be ordered deleted.
// The object of deleted data stays until then, as it is the only proof that the replica is not wanted.
func (v *View) HasSparesToOrder(ctx context.Context, data *replicas.Data) bool {
	return data != nil && slices.ContainsFunc(v.Replicas(ctx, data.Spec.Handle, data.IsSnapshot), func(r *api.LocalPathReplica) bool {
		return r.Spec.Incarnation == data.Status.Incarnation && replicas.GoesWith(data.Spec, r) && !r.Spec.Discard
	})
}
