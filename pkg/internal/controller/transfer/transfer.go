// Package transfer looks after the pairs of LocalPathTransfers. It keeps each end told of its peer, takes a move's pair
// through what the lifecycle decides, and makes the pairs that bring a new volume its source from another node.
package transfer

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

type job struct{ *cluster.View }

// Add registers the job, which starts when its CRDs are installed. Its keys are the ids of transfers.
func Add(mgr manager.Manager, view *cluster.View) error {
	j := job{view}
	type reachable struct {
		api.Endpoint
		api.NodeSpec
	}
	reach := func(node *api.LocalPathNode) reachable { return reachable{node.Status.Transfers, node.Spec} }

	return kube.WhenInstalled(mgr, "transfer-api", cluster.MoveCRDs, func(context.Context) error {
		view.HasTransfers.Store(true)
		pairs := kube.NewController(mgr, "transfers", cluster.Workers).
			Watches(&api.LocalPathTransfer{}, kube.Name(func(object *api.LocalPathTransfer) string { return object.Spec.ID })).
			Watches(&api.LocalPathNode{}, kube.Names(j.idsOfNode), cluster.Changes(reach)).
			Watches(&api.LocalPathMove{}, kube.Names(j.idsOfMove), cluster.Changes(func(m *api.LocalPathMove) bool { return m.Status.Ended != nil })).
			Watches(&api.LocalPathVolume{}, kube.Names(func(ctx context.Context, v *api.LocalPathVolume) []string {
				return j.idsIfDeleted(ctx, v.Spec.Handle, v.Status.Phase)
			})).
			Watches(&api.LocalPathSnapshot{}, kube.Names(func(ctx context.Context, s *api.LocalPathSnapshot) []string {
				return j.idsIfDeleted(ctx, s.Spec.Handle, s.Status.Phase)
			})).
			Complete(kube.Step(j.step))
		return errors.Join(pairs, j.addFills(mgr))
	})
}

func (j job) idsWhere(ctx context.Context, holds func(*api.LocalPathTransfer) bool) (ids []string) {
	all := j.Transfers(ctx)
	for i := range all {
		if holds(&all[i]) {
			ids = append(ids, all[i].Spec.ID)
		}
	}
	return ids
}

func (j job) idsOfNode(ctx context.Context, node *api.LocalPathNode) []string {
	return j.idsWhere(ctx, func(t *api.LocalPathTransfer) bool {
		return kube.NodeIDOf(t) == node.Name || t.Spec.Peer.ID == node.Name
	})
}

func (j job) idsOfMove(ctx context.Context, move *api.LocalPathMove) []string {
	return j.idsWhere(ctx, func(t *api.LocalPathTransfer) bool { return t.Spec.Move != nil && t.Spec.Move.Request.UID == move.UID })
}

func (j job) idsIfDeleted(ctx context.Context, handle string, phase api.Phase) []string {
	if phase != api.PhaseDeleted {
		return nil
	}
	return j.idsWhere(ctx, func(t *api.LocalPathTransfer) bool { return t.Spec.Handle == handle })
}

func (j job) readPair(ctx context.Context, reader client.Reader, id string) (f lifecycle.TransferFacts, err error) {
	f.Sender, err = kube.Find[api.LocalPathTransfer](ctx, reader, "", kube.TransferName(id, api.TransferSender))
	if err != nil {
		return f, err
	}
	f.Receiver, err = kube.Find[api.LocalPathTransfer](ctx, reader, "", kube.TransferName(id, api.TransferReceiver))
	if err != nil || f.Sender == nil || f.Sender.Spec.Move == nil {
		return f, err
	}

	request := f.Sender.Spec.Move.Request
	move, err := kube.Find[api.LocalPathMove](ctx, reader, "", request.Name)
	if err != nil {
		return f, err
	}
	f.Now, f.MoveRuns = time.Now(), move != nil && move.UID == request.UID && move.Status.Ended == nil
	f.SenderGone = !j.GoneSince(ctx, kube.NodeIDOf(f.Sender)).IsZero()
	return f, j.readData(ctx, reader, &f)
}

// readData finds out how the copy that can be used is doing.
func (j job) readData(ctx context.Context, reader client.Reader, f *lifecycle.TransferFacts) error {
	spec := f.Sender.Spec
	name := topology.ObjectName(spec.Handle)
	note := func(object client.Object, data api.DataSpec, status api.DataStatus) {
		site, err := j.SiteOf(ctx, kube.NodeIDOf(object))
		isReady := status.Phase == api.PhaseReady && status.Incarnation == spec.Move.Incarnation
		f.Served = isReady && data.Move == nil && err == nil && kube.IsReady(site.Node)
		isOrdered := data.Order != nil && data.Order.Action == api.ActionDelete && data.Order.Incarnation == spec.Move.Incarnation
		f.Deleted = isOrdered && status.Phase == api.PhaseDeleted
	}

	if spec.Snapshot {
		object, err := kube.Find[api.LocalPathSnapshot](ctx, reader, "", name)
		if object != nil {
			note(object, object.Spec.DataSpec, object.Status.DataStatus)
		}
		return err
	}

	object, err := kube.Find[api.LocalPathVolume](ctx, reader, "", name)
	if object != nil {
		note(object, object.Spec.DataSpec, object.Status.DataStatus)
	}
	return err
}

func (j job) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	f, err := j.readPair(ctx, j, key.Name)
	if err != nil {
		return 0, err
	}
	for _, object := range []*api.LocalPathTransfer{f.Sender, f.Receiver} {
		if object == nil {
			continue
		}
		if err := kube.Change(ctx, j, object, func() { j.Address(ctx, object) }); err != nil {
			return 0, err
		}
	}
	if f.Sender == nil || f.Sender.Spec.Move == nil {
		return 0, nil
	}

	next := lifecycle.DecideTransfer(f)
	// Serving follows a fence, which no later fact takes back. All else is confirmed with the API server.
	if next.End != "" && next.Step != api.StepServe && !next.MarkServed {
		f, err = j.readPair(ctx, j.Server, key.Name)
		if err != nil {
			return 0, err
		}
		if confirmed := lifecycle.DecideTransfer(f); confirmed != next {
			return time.Second, nil
		}
	}
	if !next.Until.IsZero() {
		return next.Until.Sub(f.Now), nil
	}
	return 0, j.apply(ctx, f, next)
}

func (j job) apply(ctx context.Context, f lifecycle.TransferFacts, next lifecycle.TransferStep) error {
	object := f.Sender
	if next.End == api.TransferReceiver {
		object = f.Receiver
	}
	switch {
	case next.Remove:
		return kube.Remove(ctx, j, object)
	case next.MarkServed:
		return kube.Change(ctx, j, object, func() { object.Spec.Move.ServedAt = new(metav1.Now()) })
	case next.Step == "":
		return nil
	}

	if err := kube.Change(ctx, j, object, func() { object.Spec.Step = next.Step }); err != nil {
		return err
	}
	if next.Step == api.StepDiscard {
		log.FromContext(ctx).Info("Gave an order", "action", next.Step, "handle", object.Spec.Handle, "end", next.End,
			"node", object.Spec.NodeName, "move", object.Spec.Move.Request.Name)
	}
	return nil
}
