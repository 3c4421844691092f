package heal

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// SuccessorPolicy returns the policy for the volume that replaces a lost one: the lost one's own.
// Only a class passes on nodeLoss: recreate, since on a PV it may have been meant for this one release.
func SuccessorPolicy(lost *corev1.PersistentVolume, ofClass volume.Policy) volume.Policy {
	policy, _ := volume.PolicyOf(lost.Annotations)
	if policy.NodeLoss == volume.NodeLossRecreate {
		policy.NodeLoss = ofClass.NodeLoss
	}
	return policy
}

// letGo leaves the PV until its claim's successor is bound, if it names that one's backup or has a policy to pass on.
func (h Healer) letGo(ctx context.Context, pv *corev1.PersistentVolume) error {
	object, err := kube.Find[storagev1.StorageClass](ctx, h, "", pv.Spec.StorageClassName)
	if err != nil {
		return err
	}
	class := placement.ParseClass(object)
	hasOwnPolicy := class != nil && SuccessorPolicy(pv, class.Settings.Policy) != class.Settings.Policy

	if RestoreFrom(pv) != "" || hasOwnPolicy {
		return kube.Change(ctx, h, pv, func() { delete(pv.Labels, SetLabel) })
	}
	return kube.DeleteByUID(ctx, h, pv)
}

// AwaitsSuccessor reports whether a PV is only left for the sake of its claim's successor.
func AwaitsSuccessor(pv *corev1.PersistentVolume) bool {
	return IsMarked(pv) && pv.Labels[SetLabel] == ""
}

// DropOnceSucceeded removes such a PV once that successor is bound.
func (h Healer) DropOnceSucceeded(ctx context.Context, pv *corev1.PersistentVolume) error {
	ref := pv.Spec.ClaimRef
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, h, ref.Namespace, ref.Name)
	if claim == nil || claim.UID == ref.UID || claim.Status.Phase != corev1.ClaimBound {
		return err
	}
	return kube.Remove(ctx, h, pv)
}
