package replica

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/log"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/cutover"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// apply makes one write, which fails if its object has changed since it was read.
func (r *reconciler) apply(ctx context.Context, w world, step replicas.Step) (err error) {
	switch step.Action {
	case replicas.Wait:
		r.tell(w, step.Notice)
		return nil
	case replicas.Create:
		r.Address(ctx, step.Replica)
		err = r.Create(ctx, step.Replica)
	case replicas.Update:
		r.Address(ctx, step.Replica)
		read := w.Replicas[slices.IndexFunc(w.Replicas, func(other *api.LocalPathReplica) bool { return other.Name == step.Replica.Name })].DeepCopy()
		read.ResourceVersion = step.Replica.ResourceVersion
		err = kube.Change(ctx, r, read, func() { read.Spec = step.Replica.Spec })
	case replicas.Remove:
		err = kube.Remove(ctx, r, step.Replica)
	case replicas.Mark:
		err = r.changeData(ctx, w, func(spec *api.DataSpec) { spec.Cutover, spec.Order = true, nil })
	case replicas.Repoint:
		err = r.repoint(ctx, w, step.To)
	case replicas.StopPods:
		err = r.stopPods(ctx, w, step)
	case replicas.Route:
		err = r.changeData(ctx, w, func(spec *api.DataSpec) {
			w.data.GetLabels()[api.NodeIDLabel] = step.To.NodeID
			spec.NodeName, spec.PoolUUID = r.NodeNameOf(ctx, step.To.NodeID), step.To.PoolUUID
		})
	case replicas.Release:
		err = r.release(ctx, w)
	}
	if err != nil {
		return err
	}

	logger := log.FromContext(ctx)
	if object := step.Replica; object != nil {
		logger = logger.WithValues("replica", object.Name, "node", object.Spec.NodeName, "role", object.Spec.Role, "epoch", object.Spec.Epoch,
			"held", object.Spec.Held, "discard", object.Spec.Discard)
	}
	logger.Info("Decided", "action", step.Action, "reason", step.Reason)
	r.tell(w, step.Notice)
	return nil
}

func (r *reconciler) tell(w world, notice replicas.Notice) {
	if object, isVolume := w.data.(*api.LocalPathVolume); isVolume && notice.Reason != "" && object.Spec.Claim.Name != "" {
		r.Events.Warn(cluster.ClaimReference(object.Spec.Claim), notice.Reason, "%s", notice.Message)
	}
}

func (r *reconciler) changeData(ctx context.Context, w world, change func(*api.DataSpec)) error {
	return kube.Change(ctx, r, w.data, func() {
		switch object := w.data.(type) {
		case *api.LocalPathVolume:
			change(&object.Spec.DataSpec)
		case *api.LocalPathSnapshot:
			change(&object.Spec.DataSpec)
		}
	})
}

// repoint stores a journal, which package replace carries out.
func (r *reconciler) repoint(ctx context.Context, w world, to replicas.PV) error {
	pv := w.pvs[slices.IndexFunc(w.pvs, func(pv *corev1.PersistentVolume) bool { return pv.Name == to.Name })]
	entry := replacement.EntryForMove(pv, r.identityOf(ctx, to.NodeID), r.affinity, volume.Attributes{PoolUUID: to.PoolUUID, Epoch: to.Epoch})

	if pv.Spec.ClaimRef != nil {
		claim, err := r.claimOf(ctx, pv)
		if err != nil {
			return err
		}
		entry.ClaimWasDeleted = claim == nil || claim.DeletionTimestamp != nil
	}
	return replacement.Begin(ctx, r.Server, r.Namespace, api.OperationMove, entry)
}

// identityOf also names a node that is gone, since a switch may be taken back to one.
func (r *reconciler) identityOf(ctx context.Context, id string) topology.Identity {
	if host, err := r.HostOf(ctx, id); err == nil {
		return topology.IdentityOf(host.Node)
	}
	return topology.Identity{ID: id, Name: cmp.Or(r.NodeNameOf(ctx, id), id)}
}

// claimOf returns the very claim that a PV records, or nil.
func (r *reconciler) claimOf(ctx context.Context, pv *corev1.PersistentVolume) (*corev1.PersistentVolumeClaim, error) {
	ref := pv.Spec.ClaimRef
	if ref == nil {
		return nil, nil
	}
	return kube.FindByUID[corev1.PersistentVolumeClaim](ctx, r.Server, ref.Namespace, ref.Name, ref.UID)
}

func (r *reconciler) stopPods(ctx context.Context, w world, step replicas.Step) error {
	manner := cutover.Delete
	if step.Force {
		manner = cutover.Force
	}
	pods := slices.DeleteFunc(slices.Clone(w.pods), func(pod corev1.Pod) bool { return !slices.Contains(step.Pods, pod.UID) })
	return cutover.StopPods(ctx, r, manner, step.Reason, pods...)
}

// release takes the mark off last, so that a crash leaves nothing untidy. The journal of a PV that is gone stays, as its only record.
func (r *reconciler) release(ctx context.Context, w world) error {
	for _, pv := range w.pvs {
		claim, err := r.claimOf(ctx, pv)
		if claim != nil && kube.SelectedNode(claim) != "" {
			err = kube.Change(ctx, r, claim, func() { claim.Annotations[volumehelpers.AnnSelectedNode] = pv.Annotations[topology.NodeNameAnnotation] })
		}
		if err := cmp.Or(err, replacement.Forget(ctx, r.Server, r.Namespace, api.OperationMove, pv.Name)); err != nil {
			return err
		}
	}
	return r.changeData(ctx, w, func(spec *api.DataSpec) { spec.Cutover = false })
}
