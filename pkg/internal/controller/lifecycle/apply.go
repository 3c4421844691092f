package lifecycle

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// apply carries out a step. It returns when to look again, or 0 to wait for a change.
func (r *reconciler) apply(ctx context.Context, handle string, f Facts, step Step) (time.Duration, error) {
	switch step.Action {
	case Rebuild:
		return 0, r.rebuild(ctx, handle, step)
	case Update:
		if r.defersMark(f, step.State) {
			return 0, nil
		}
		return 0, r.update(ctx, f, step.State)
	case SetAside:
		return 0, r.setAside(ctx, f.Volume)
	case Remove:
		return 0, kube.Remove(ctx, r, f.Volume)
	case DropPVs:
		for _, pv := range r.PVs(ctx, handle) {
			r.wakePV(&pv)
		}
	case Wait:
		return r.wait(ctx, f, step), nil
	}
	return 0, nil
}

// defersMark puts off the mark that a new, empty volume has had a PV. Until it is written, that is remembered here.
func (r *reconciler) defersMark(f Facts, next State) bool {
	if !isCommittedByNode(f.Volume) || next.Stage != api.StageBound || f.livePV() == nil {
		return false
	}

	const remembered = 20 * cluster.LongestDelay
	uid, handle := f.Volume.UID, f.Volume.Spec.Handle
	isDue, isKnown := r.unmarked.Get(uid)
	if !isKnown {
		r.unmarked.Set(uid, false, remembered)
		r.DeferredWrites.Later(func() {
			r.unmarked.Set(uid, true, remembered)
			r.trigger.Pull(handle)
		})
	}
	return isDue != true
}

func (r *reconciler) update(ctx context.Context, f Facts, next State) error {
	isNewOrder := next.hasOrder() && !f.isOrdered(next.Order.Action)

	err := kube.Change(ctx, r, f.Volume, func() {
		if isCommittedByNode(f.Volume) {
			endFieldTracking(f.Volume)
		}
		next.WriteTo(f.Volume)
	})
	if err != nil {
		return err
	}

	if isNewOrder {
		pvNames := make([]string, len(f.PVs))
		for i, pv := range f.PVs {
			pvNames[i] = pv.Name
		}
		log.FromContext(ctx).Info("Gave an order", "action", next.Order.Action, "volume", f.Volume.Name, "node", next.NodeName,
			"claim", next.Claim.Namespace+"/"+next.Claim.Name, "reclaimedPVs", pvNames, "request", next.Request)
	}
	return nil
}

func (r *reconciler) rebuild(ctx context.Context, handle string, step Step) error {
	// The cache may still show a PV that was deleted after its object.
	live, err := kube.Find[corev1.PersistentVolume](ctx, r.Server, "", step.From.Name)
	if live == nil || live.UID != step.From.UID {
		return err
	}

	object := &api.LocalPathVolume{}
	object.Name = topology.ObjectName(handle)
	object.Labels = map[string]string{api.NodeIDLabel: step.From.NodeID}
	object.Spec.Handle = handle
	step.State.WriteTo(object)
	return r.Create(ctx, object)
}

// setAside leaves the order under another name, for as long as its node takes.
func (r *reconciler) setAside(ctx context.Context, object *api.LocalPathVolume) error {
	left := &api.LocalPathVolume{Spec: api.VolumeSpec{DataSpec: object.Spec.DataSpec, Claim: object.Spec.Claim}}
	left.Name = object.Name + "-left-" + volume.Hash(string(object.UID))[:8]
	left.Labels = object.Labels

	err := r.Create(ctx, left)
	if client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	return kube.Remove(ctx, r, object)
}

func (r *reconciler) wait(ctx context.Context, f Facts, step Step) time.Duration {
	for _, notice := range step.Notices {
		r.tell(ctx, f, notice)
	}

	switch {
	case !step.Until.IsZero():
		return step.Until.Sub(f.Now)
	case len(step.Notices) > 0:
		return cluster.RemindInterval
	}
	return 0
}

func (r *reconciler) tell(ctx context.Context, f Facts, notice Notice) {
	if !notice.OnClaim {
		pv := &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolume", Name: notice.PV.Name, UID: notice.PV.UID}
		r.Events.Warn(pv, string(notice.Reason), "%s", notice.Message)
		return
	}

	message := notice.Message
	if notice.Reason == api.ReasonDataMissing {
		message += r.lostDataAdvice(ctx, f.Volume, notice.PV.Claim)
	}
	r.Events.Warn(cluster.ClaimReference(notice.PV.Claim), string(notice.Reason), "%s", message)
}

// lostDataAdvice is left out if the pods cannot be read: advice that overlooks a pod's other claims is worse than none.
func (r *reconciler) lostDataAdvice(ctx context.Context, object *api.LocalPathVolume, claim api.ObjectReference) string {
	pods, err := kube.PodsUsing(ctx, r.Server, claim.Namespace, claim.Name)
	if err != nil {
		return ""
	}

	running := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	isImage := object.Status.Form != string(volume.Directory)
	return ". To mend it: " + heal.LostDataAdvice(claim.Namespace, claim.Name, pods, running && isImage)
}
