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

type job struct {
	*cluster.View

	// className is that of the snapshot class that the controller makes, or "".
	className string
}

// Add registers the job.
func Add(ctx context.Context, mgr manager.Manager, view *cluster.View, className string) error {
	if err := kube.Index(ctx, mgr, byRequest, requestNamesOf); err != nil {
		return err
	}

	j := job{View: view, className: className}
	return kube.NewController(mgr, "rollbacks", cluster.Workers).
		Watches(&api.LocalPathRollback{}, kube.Name(client.Object.GetName)).
		Watches(&api.LocalPathVolume{}, kube.Names(func(_ context.Context, v *api.LocalPathVolume) []string { return requestNamesOf(v) })).
		Complete(kube.Step(j.step))
}

func requestNamesOf(object *api.LocalPathVolume) []string {
	if object.Spec.Rollback == nil {
		return nil
	}
	return []string{object.Spec.Rollback.Request.Name}
}

func (j job) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	// Acting on a stale phase could ask the node for the same work again.
	request, err := kube.Find[api.LocalPathRollback](ctx, j.Server, "", key.Name)
	if err != nil {
		return 0, err
	}
	if err := j.releaseVolumes(ctx, key.Name, request); err != nil || request == nil {
		return 0, err
	}
	if request.Status.Ended != nil {
		return kube.RemoveEnded(ctx, j, request, request.Status.Ended.Time)
	}

	next := *request.Status.DeepCopy()
	if next.Volume == "" {
		err = j.begin(ctx, request, &next)
	} else {
		err = j.advance(ctx, request, &next)
	}
	if kube.IsRefusal(err) {
		next.Phase, next.Message, err = api.RollbackRefused, err.Error(), nil
	}
	if err != nil {
		return 0, err
	}
	return interval, j.report(ctx, request, next)
}

// releaseVolumes takes back what was asked of a node for a request that has ended or gone.
func (j job) releaseVolumes(ctx context.Context, name string, request *api.LocalPathRollback) error {
	var volumes api.LocalPathVolumeList
	if err := j.List(ctx, &volumes, client.MatchingFields{byRequest: name}); err != nil {
		return err
	}

	for i := range volumes.Items {
		object := &volumes.Items[i]
		if request != nil && request.Status.Ended == nil && isFor(object, request) {
			continue
		}
		if err := j.dropUnreadyKept(ctx, object.Spec.Rollback.Request.UID); err != nil {
			return err
		}
		if err := kube.Change(ctx, j, object, func() { object.Spec.Rollback = nil }); err != nil {
			return err
		}
	}
	return nil
}

func isFor(object *api.LocalPathVolume, request *api.LocalPathRollback) bool {
	return object != nil && object.Spec.Rollback != nil && object.Spec.Rollback.Request.UID == request.UID
}

func (j job) begin(ctx context.Context, request *api.LocalPathRollback, next *api.RollbackStatus) error {
	plan, err := rollbackplan.Make(ctx, j.Server, request.Spec)
	if err != nil {
		return err
	}
	if err := j.keep(ctx, request, client.DryRunAll); err != nil {
		return err
	}

	first := plan.First
	if first.Spec.Rollback != nil && !isFor(first, request) {
		return kube.Refuse("rollback %s of the same claim has not ended: wait for it", first.Spec.Rollback.Request.Name)
	}
	next.Volume, next.Phase, next.Message = first.Name, api.RollbackCopying, "copying the snapshot"
	return kube.Change(ctx, j, first, func() {
		first.Spec.Rollback = &api.VolumeRollback{Request: api.LocalReference{Name: request.Name, UID: request.UID}, Members: plan.Members}
	})
}

func (j job) advance(ctx context.Context, request *api.LocalPathRollback, next *api.RollbackStatus) error {
	first, err := kube.Find[api.LocalPathVolume](ctx, j.Server, "", next.Volume)
	if err != nil {
		return err
	}
	if !isFor(first, request) {
		return errLost(request)
	}

	pods, err := j.usersOf(ctx, request, first)
	if err != nil {
		return err
	}
	f, err := j.gather(ctx, request, first, pods)
	if err != nil {
		return err
	}

	s := decide(f)
	if s.action == swap || (s.action == evict && request.Status.Phase != api.RollbackEvicting) {
		if err := j.checkNoBypass(ctx, first); err != nil {
			return err
		}
	}
	next.Phase, next.Message, next.Begun = s.phase, s.message, f.hasBegun()
	switch s.action {
	case evict:
		return j.evict(ctx, request, pods, next)
	case keep:
		return j.keep(ctx, request)
	case swap:
		return j.askToSwap(ctx, request, first)
	case wait:
	}
	return nil
}

func (j job) checkNoBypass(ctx context.Context, first *api.LocalPathVolume) error {
	for _, member := range first.Spec.Rollback.Members {
		if object := cluster.Peek[api.LocalPathVolume](ctx, j.View, topology.ObjectName(member.Volume)); object != nil {
			if err := rollbackplan.CheckNoBypass(ctx, j.Server, object); err != nil {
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
func (j job) usersOf(ctx context.Context, request *api.LocalPathRollback, first *api.LocalPathVolume) ([]corev1.Pod, error) {
	answer := answerOf(first)
	if answer == nil || len(answer.Users) == 0 {
		return nil, nil
	}

	var pods corev1.PodList
	err := j.Server.List(ctx, &pods, client.InNamespace(request.Spec.Namespace), client.MatchingFields{"spec.nodeName": first.Spec.NodeName})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return kube.HasPodEnded(&pod) || pod.DeletionTimestamp != nil || !slices.Contains(answer.Users, pod.UID)
	}), err
}

func (j job) gather(ctx context.Context, request *api.LocalPathRollback, first *api.LocalPathVolume, pods []corev1.Pod) (facts, error) {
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
		isBound, err := j.isBound(ctx, request.Spec.Namespace, member.Claim, first.Spec.Rollback.Members[i].Volume)
		if err != nil {
			return f, err
		}
		if !isBound {
			f.obstacle = fmt.Sprintf("claim %s has been deleted meanwhile, or its PV replaced", member.Claim.Name)
		}
	}

	var err error
	f.kept, err = j.readKept(ctx, request)
	if f.kept.missing && len(pods) > 0 && f.node.Stage == api.VolumeRollbackStaged {
		f.kept.failure = j.lacksRoom(ctx, first)
	}
	return f, err
}

// isBound reports whether a claim still reaches the volume through the driver, and so is held with it.
func (j job) isBound(ctx context.Context, namespace string, ref api.LocalReference, handle string) (bool, error) {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, j.Server, namespace, ref.Name)
	if claim == nil || claim.UID != ref.UID || claim.DeletionTimestamp != nil {
		return false, err
	}
	pv, err := kube.Find[corev1.PersistentVolume](ctx, j.Server, "", claim.Spec.VolumeName)
	return kube.HandleOf(pv) == handle, err
}
