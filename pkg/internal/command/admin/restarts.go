package admin

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
)

// awaitRestart keeps the next replica up until this one serves again.
func (a Admin) awaitRestart(ctx context.Context, r Replacement) error {
	stored, err := kube.Find[corev1.ConfigMap](ctx, a, a.Namespace, replacement.JournalName(r.Spec.Operation, r.PV))
	if stored == nil {
		return err
	}

	journal := replacement.ReadJournal(stored)
	if len(journal.Pods) == 0 || journal.Old.UID != r.Spec.UID {
		return nil
	}

	ref := journal.Old.Spec.ClaimRef
	return a.Until(ctx, func() error {
		claim, err := kube.FindByUID[corev1.PersistentVolumeClaim](ctx, a, ref.Namespace, ref.Name, ref.UID)
		if claim == nil {
			return err
		}

		pods, err := replacement.Users(ctx, a, journal.Old)
		if err != nil || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return kube.IsPodReady(&pod) }) {
			return err
		}
		return Waiting("a pod of claim %s to be Ready again", ref.Name)
	})
}

// awaitEarlierRestarts keeps a second run from taking a replica down while the one that the first run restarted is not back.
// Replicas share a namespace and a class.
func (a Admin) awaitEarlierRestarts(ctx context.Context, all []Replacement) error {
	type group struct {
		operation        api.Operation
		namespace, class string
	}
	groupOf := func(operation api.Operation, pv *corev1.PersistentVolume) group {
		return group{operation, pv.Spec.ClaimRef.Namespace, pv.Spec.StorageClassName}
	}

	restarting := sets.New[group]()
	for _, r := range all {
		pv, err := kube.Find[corev1.PersistentVolume](ctx, a, "", r.PV)
		if err != nil {
			return err
		}
		if r.Spec.RestartPods && pv != nil && pv.Spec.ClaimRef != nil {
			restarting.Insert(groupOf(r.Spec.Operation, pv))
		}
	}

	earlier, err := replacement.Finished(ctx, a, a.Namespace)
	if err != nil {
		return err
	}

	for _, journal := range earlier {
		if len(journal.Pods) == 0 || !restarting.Has(groupOf(journal.Operation, journal.Old)) {
			continue
		}
		if err := a.Until(ctx, func() error { return a.checkBack(ctx, journal.Old.Spec.ClaimRef) }); err != nil {
			return err
		}
	}
	return nil
}

// checkBack passes a claim that no pod wants: its workload has been stopped on purpose.
func (a Admin) checkBack(ctx context.Context, claim *corev1.ObjectReference) error {
	pods, err := kube.PodsUsing(ctx, a, claim.Namespace, claim.Name)
	if err != nil || len(pods) == 0 || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return kube.IsPodReady(&pod) }) {
		return err
	}
	return Waiting("pod %s/%s, whose volume an earlier run replaced, to be Ready again", claim.Namespace, pods[0].Name)
}
