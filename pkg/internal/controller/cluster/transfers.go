package cluster

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// MoveCRDs are those that data needs to go from one node to another.
var MoveCRDs = []string{"localpathmoves.localpath.io", "localpathtransfers.localpath.io"}

// NewTransfer returns the object for one node's end of a transfer.
func (v *View) NewTransfer(ctx context.Context, nodeID, peerID string, spec api.TransferSpec) *api.LocalPathTransfer {
	object := &api.LocalPathTransfer{Spec: spec}
	object.Name, object.Labels = kube.TransferName(spec.ID, spec.End), map[string]string{api.NodeIDLabel: nodeID}
	object.Spec.Peer.ID = peerID
	v.Address(ctx, object)
	return object
}

// Address gives a transfer its node's present name, and its peer's present address and key.
func (v *View) Address(ctx context.Context, object *api.LocalPathTransfer) {
	spec := &object.Spec
	if name := v.NodeNameOf(ctx, kube.NodeIDOf(object)); name != "" {
		spec.NodeName = name
	}
	if peer := Peek[api.LocalPathNode](ctx, v, spec.Peer.ID); peer != nil && peer.Spec.NodeName != "" {
		spec.Peer.NodeName, spec.Peer.Endpoint = peer.Spec.NodeName, peer.Status.Transfers
	}
}

// CanTransfer reports whether both nodes can send and receive data.
func (v *View) CanTransfer(ctx context.Context, fromID, toID string) bool {
	can := func(id string) bool {
		node := Peek[api.LocalPathNode](ctx, v, id)
		return node != nil && kube.CheckTransfers(node) == nil
	}
	return can(fromID) && can(toID)
}

// Transfers returns every end of every transfer. They are read-only.
func (v *View) Transfers(ctx context.Context) []api.LocalPathTransfer {
	if !v.HasTransfers.Load() {
		return nil
	}
	// Rights that do not cover the kind must hold up no other job.
	var all api.LocalPathTransferList
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = v.List(ctx, &all, client.UnsafeDisableDeepCopy)
	return all.Items
}

// HasSparesToOrder reports whether a move has left a copy of some data that is yet to be ordered deleted.
// The object of deleted data stays until then, as it is the only proof that the copy is not wanted.
func (v *View) HasSparesToOrder(ctx context.Context, handle string) bool {
	all := v.Transfers(ctx)
	return slices.ContainsFunc(all, func(object api.LocalPathTransfer) bool {
		spec := object.Spec
		if spec.Handle != handle || spec.Move == nil || spec.Step == api.StepDiscard {
			return false
		}
		hasStoppedSender := slices.ContainsFunc(all, func(other api.LocalPathTransfer) bool {
			return other.Spec.ID == spec.ID && other.Spec.End == api.TransferSender && other.Spec.Step == api.StepStop
		})
		return spec.Move.ServedAt != nil || (spec.End == api.TransferReceiver && hasStoppedSender)
	})
}
