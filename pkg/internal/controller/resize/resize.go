// Package resize grows volumes. The node reserves the room first; only then do the PV and the claim show the new size.
//
// It keeps a claim's status as Kubernetes' external-resizer does, so that kubelet can end a growth. Unlike that one it
// also ends a growth itself once the node reports it done, so that a claim which no pod has mounted finishes too.
// It writes only sizes and the claim's status, and leaves alone a volume that has an order.
package resize

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// The reasons of Events, which are external-resizer's.
const (
	reasonGrown   = "VolumeResizeSuccessful"
	reasonPending = "FileSystemResizeRequired"
	reasonFailed  = "VolumeResizeFailed"
)

type reconciler struct{ *cluster.View }

// objects are the three that hold a volume's size.
type objects struct {
	claim  *corev1.PersistentVolumeClaim
	pv     *corev1.PersistentVolume
	volume *api.LocalPathVolume
}

// Add registers the reconciler. Its keys are the names of PVs.
func Add(mgr manager.Manager, view *cluster.View) error {
	r := reconciler{view}
	ofClaim := func(claim *corev1.PersistentVolumeClaim) string { return claim.Spec.VolumeName }
	ofPV := func(pv *corev1.PersistentVolume) string { return pv.Name }

	return kube.NewController(mgr, "resize", cluster.Workers).
		Watches(&corev1.PersistentVolumeClaim{}, kube.Name(ofClaim), cluster.PastPending()).
		Watches(&corev1.PersistentVolume{}, kube.Name(ofPV), cluster.PastPending()).
		Watches(&api.LocalPathVolume{}, kube.Names(r.pvNames)).
		Complete(kube.Step(r.step))
}

func (r reconciler) pvNames(ctx context.Context, volume *api.LocalPathVolume) []string {
	var names []string
	for _, pv := range r.PVs(ctx, volume.Spec.Handle) {
		names = append(names, pv.Name)
	}
	return names
}

func (r reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	found, err := r.find(ctx, key.Name)
	if found == nil {
		return 0, err
	}

	now, err := found.facts()
	if err != nil {
		r.Events.Warn(found.claim, reasonFailed, "%v", err)
		return 0, nil
	}

	next := decide(now)
	if err := r.apply(ctx, found, now, next); err != nil {
		return 0, err
	}
	return r.announce(found, now, next), nil
}

// find returns nil unless the PV is ours, is bound, and has a volume that is to stay.
func (r reconciler) find(ctx context.Context, pvName string) (*objects, error) {
	pv, err := kube.Find[corev1.PersistentVolume](ctx, r, "", pvName)
	if kube.HandleOf(pv) == "" || pv.Spec.ClaimRef == nil {
		return nil, err
	}

	ref := pv.Spec.ClaimRef
	claim, err := kube.FindByUID[corev1.PersistentVolumeClaim](ctx, r, ref.Namespace, ref.Name, ref.UID)
	if claim == nil || claim.Status.Phase != corev1.ClaimBound {
		return nil, err
	}

	volume, err := kube.Find[api.LocalPathVolume](ctx, r, "", topology.ObjectName(kube.HandleOf(pv)))
	if volume == nil || volume.Spec.Order != nil {
		return nil, err
	}
	return &objects{claim: claim, pv: pv, volume: volume}, nil
}

func (o *objects) facts() (facts, error) {
	wanted, err := convert.Bytes(*o.claim.Spec.Resources.Requests.Storage())
	if err != nil {
		return facts{}, err
	}

	claim, volume := o.claim.Status, o.volume.Status
	return facts{
		wanted:    wanted,
		shown:     claim.Capacity.Storage().Value(),
		allocated: claim.AllocatedResources.Storage().Value(),
		status:    claim.AllocatedResourceStatuses[corev1.ResourceStorage],
		reserved:  o.pv.Spec.Capacity.Storage().Value(),
		asked:     o.volume.Spec.Size.Value(),
		node:      nodeReport{ready: volume.Phase == api.PhaseReady, size: volume.Size.Value(), growing: volume.Growing},
	}, nil
}

// apply writes the claim first, so that a namespace's quota counts the room before a node takes it.
func (r reconciler) apply(ctx context.Context, o *objects, now facts, next plan) error {
	showProgress := func() { next.claim.writeTo(&o.claim.Status, o.volume.Status.GrowthProblem) }
	if err := kube.ChangeStatus(ctx, r, o.claim, showProgress); err != nil {
		return err
	}

	if next.asked != now.asked {
		askNode := func() { o.volume.Spec.Size = kube.Quantity(next.asked) }
		writer := r.Logging("Asked for a new size", "the claim's request has changed", "from", now.asked, "to", next.asked)
		if err := kube.Change(ctx, writer, o.volume, askNode); err != nil {
			return err
		}
	}

	writer := r.Logging("Raised a PV's capacity", "its node has reserved the room", "from", now.reserved, "to", next.reserved)
	return kube.Change(ctx, writer, o.pv, func() { o.pv.Spec.Capacity = withStorage(o.pv.Spec.Capacity, next.reserved) })
}

// announce tells the claim's owner how the growth went, and returns when to remind them of a problem.
func (r reconciler) announce(o *objects, now facts, next plan) time.Duration {
	if next.claim.capacity > now.shown {
		r.Events.Note(o.claim, reasonGrown, "The volume has grown to %s", o.claim.Status.Capacity.Storage())
		return 0
	}

	// If this step has changed a size, the problem may be about the old one. The change brings another step.
	node, problem := o.volume.Spec.NodeName, o.volume.Status.GrowthProblem
	outdated := next.asked != now.asked || next.reserved != now.reserved
	if problem == "" || outdated || next.claim.condition == "" {
		return 0
	}

	if next.claim.condition == corev1.PersistentVolumeClaimFileSystemResizePending {
		r.Events.Warn(o.claim, reasonPending, "Node %s: %s", node, problem)
	} else {
		r.Events.Warn(o.claim, reasonFailed, "The volume stays usable at %s. Node %s: %s", &o.volume.Status.Size, node, problem)
	}
	return cluster.RemindInterval
}
