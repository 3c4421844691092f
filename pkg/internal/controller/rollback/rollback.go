// Package rollback carries out LocalPathRollbacks. It has the node copy the snapshots, evicts the pods, keeps the present
// data as snapshots, and only then has the node swap. That a crash leaves wholly old or wholly new data is the node's work.
package rollback

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/rollbackplan"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	// A running rollback depends on pods and snapshots too, and is rare enough to look at them by the clock.
	interval  = time.Second
	byRequest = "rollback"
)

type reconciler struct {
	*cluster.View

	// className is that of the snapshot class that the controller makes, or "".
	className string
}

// Add registers the reconciler.
func Add(ctx context.Context, mgr manager.Manager, view *cluster.View, className string) error {
	if err := kube.Index(ctx, mgr, byRequest, requestNamesOf); err != nil {
		return err
	}

	r := reconciler{View: view, className: className}
	return kube.NewController(mgr, "rollbacks", cluster.Workers).
		Watches(&api.LocalPathRollback{}, kube.Name(client.Object.GetName)).
		Watches(&api.LocalPathVolume{}, kube.Names(func(_ context.Context, v *api.LocalPathVolume) []string { return requestNamesOf(v) })).
		Complete(kube.Step(r.step))
}

func requestNamesOf(object *api.LocalPathVolume) []string {
	if object.Spec.Rollback == nil {
		return nil
	}
	return []string{object.Spec.Rollback.Request.Name}
}

func (r reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	// Acting on a stale phase could ask the node for the same work again.
	request, err := kube.Find[api.LocalPathRollback](ctx, r.Server, "", key.Name)
	if err != nil {
		return 0, err
	}
	if err := r.releaseVolumes(ctx, key.Name, request); err != nil || request == nil {
		return 0, err
	}
	if request.Status.Ended != nil {
		return kube.RemoveEnded(ctx, r, request, request.Status.Ended.Time)
	}

	next := *request.Status.DeepCopy()
	if next.Volume == "" {
		err = r.begin(ctx, request, &next)
	} else {
		err = r.advance(ctx, request, &next)
	}
	if kube.IsRefusal(err) {
		next.Phase, next.Message, err = api.RollbackRefused, err.Error(), nil
	}
	if err != nil {
		return 0, err
	}
	return interval, r.report(ctx, request, next)
}

// releaseVolumes takes back what was asked of a node for a request that has ended or gone.
func (r reconciler) releaseVolumes(ctx context.Context, name string, request *api.LocalPathRollback) error {
	var volumes api.LocalPathVolumeList
	if err := r.List(ctx, &volumes, client.MatchingFields{byRequest: name}); err != nil {
		return err
	}

	for i := range volumes.Items {
		object := &volumes.Items[i]
		if request != nil && request.Status.Ended == nil && isFor(object, request) {
			continue
		}
		if err := r.dropUnreadyKept(ctx, object.Spec.Rollback.Request.UID); err != nil {
			return err
		}
		if err := kube.Change(ctx, r, object, func() { object.Spec.Rollback = nil }); err != nil {
			return err
		}
	}
	return nil
}

func isFor(object *api.LocalPathVolume, request *api.LocalPathRollback) bool {
	return object != nil && object.Spec.Rollback != nil && object.Spec.Rollback.Request.UID == request.UID
}

func (r reconciler) begin(ctx context.Context, request *api.LocalPathRollback, next *api.RollbackStatus) error {
	plan, err := rollbackplan.Make(ctx, r.Server, request.Spec)
	if err != nil {
		return err
	}
	if err := r.keep(ctx, request, client.DryRunAll); err != nil {
		return err
	}

	first := plan.First
	if first.Spec.Rollback != nil && !isFor(first, request) {
		return kube.Refuse("rollback %s of the same claim has not ended: wait for it", first.Spec.Rollback.Request.Name)
	}
	next.Volume, next.Phase, next.Message = first.Name, api.RollbackCopying, "copying the snapshot"
	return kube.Change(ctx, r, first, func() {
		first.Spec.Rollback = &api.VolumeRollback{Request: api.LocalReference{Name: request.Name, UID: request.UID}, Members: plan.Members}
	})
}

func (r reconciler) advance(ctx context.Context, request *api.LocalPathRollback, next *api.RollbackStatus) error {
	first, err := kube.Find[api.LocalPathVolume](ctx, r.Server, "", next.Volume)
	if err != nil {
		return err
	}
	if !isFor(first, request) {
		return errLost(request)
	}

	pods, err := r.usersOf(ctx, request, first)
	if err != nil {
		return err
	}
	f, err := r.gather(ctx, request, first, pods)
	if err != nil {
		return err
	}

	s := decide(f)
	if s.action == swap || (s.action == evict && request.Status.Phase != api.RollbackEvicting) {
		if err := r.checkNoBypass(ctx, first); err != nil {
			return err
		}
	}
	next.Phase, next.Message, next.Begun = s.phase, s.message, f.hasBegun()
	switch s.action {
	case evict:
		return r.evict(ctx, request, pods, next)
	case keep:
		return r.keep(ctx, request)
	case swap:
		return r.askToSwap(ctx, request, first)
	case wait:
	}
	return nil
}

func (r reconciler) checkNoBypass(ctx context.Context, first *api.LocalPathVolume) error {
	for _, member := range first.Spec.Rollback.Members {
		if object := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(member.Volume)); object != nil {
			if err := rollbackplan.CheckNoBypass(ctx, r.Server, object); err != nil {
				return err
			}
		}
	}
	return nil
}

func errLost(request *api.LocalPathRollback) error {
	if request.Status.Phase != api.RollbackKeeping && request.Status.Phase != api.RollbackSwapping {
		return kube.Refuse("LocalPathVolume %s has been deleted meanwhile: ask again", request.Status.Volume)
	}
	return kube.Refuse("LocalPathVolume %s was deleted at the last step, so it is not known whether the claims were rolled back. "+
		"All were, or none. Their earlier data is in the VolumeSnapshots %v", request.Status.Volume, keptNames(request))
}

// answerOf returns nil until the node has answered this request.
func answerOf(first *api.LocalPathVolume) *api.VolumeRollbackStatus {
	if status := first.Status.Rollback; status != nil && status.RequestUID == first.Spec.Rollback.Request.UID {
		return status
	}
	return nil
}

// usersOf returns the running pods that have a volume mounted. Their successors, which wait, are not among them.
func (r reconciler) usersOf(ctx context.Context, request *api.LocalPathRollback, first *api.LocalPathVolume) ([]corev1.Pod, error) {
	answer := answerOf(first)
	if answer == nil || len(answer.Users) == 0 {
		return nil, nil
	}

	var pods corev1.PodList
	err := r.Server.List(ctx, &pods, client.InNamespace(request.Spec.Namespace), client.MatchingFields{"spec.nodeName": first.Spec.NodeName})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return kube.HasPodEnded(&pod) || pod.DeletionTimestamp != nil || !slices.Contains(answer.Users, pod.UID)
	}), err
}

func (r reconciler) gather(ctx context.Context, request *api.LocalPathRollback, first *api.LocalPathVolume, pods []corev1.Pod) (facts, error) {
	f := facts{
		nodeName: first.Spec.NodeName, node: answerOf(first),
		swapAsked: first.Spec.Rollback.Members[0].Kept != "",
		running:   len(pods), wasBegun: request.Status.Begun, isOverdue: time.Now().After(rollbackplan.Deadline(request)),
		waitedFor: request.Status.Message,
	}
	for i := range pods {
		if err := rollbackplan.CheckUser(&pods[i], request.Spec.RestartPods); err != nil {
			f.obstacle = err.Error()
		}
	}

	for i, member := range request.Spec.Members {
		isBound, err := r.isBound(ctx, request.Spec.Namespace, member.Claim, first.Spec.Rollback.Members[i].Volume)
		if err != nil {
			return f, err
		}
		if !isBound {
			f.obstacle = fmt.Sprintf("claim %s has been deleted meanwhile, or its PV replaced", member.Claim.Name)
		}
	}

	var err error
	f.kept, err = r.readKept(ctx, request)
	if f.kept.missing && len(pods) > 0 && f.node.Stage == api.VolumeRollbackStaged {
		f.kept.failure = r.lacksRoom(ctx, first)
	}
	return f, err
}

// isBound reports whether a claim still reaches the volume through the driver, and so is held with it.
func (r reconciler) isBound(ctx context.Context, namespace string, ref api.LocalReference, handle string) (bool, error) {
	claim, err := kube.FindByUID[corev1.PersistentVolumeClaim](ctx, r.Server, namespace, ref.Name, ref.UID)
	if claim == nil || claim.DeletionTimestamp != nil {
		return false, err
	}
	pv, err := kube.Find[corev1.PersistentVolume](ctx, r.Server, "", claim.Spec.VolumeName)
	return kube.HandleOf(pv) == handle, err
}
