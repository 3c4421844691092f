package heal

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// SuccessorPolicy returns the policy for the volume that replaces a lost one: the lost one's own.
// Only a class passes on nodeLoss: recreate, since on a PV it may have been meant for this one release.
func SuccessorPolicy(lost *corev1.PersistentVolume, ofClass volume.Policy) volume.Policy {
	policy, err := volume.PolicyOf(lost.Annotations)
	if err != nil {
		return ofClass
	}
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
	// Rancher's classes give the default.
	ofClass := volume.DefaultPolicy()
	if class := placement.ParseClass(object); class != nil {
		ofClass = class.Settings.Policy
	}

	if RestoreFrom(pv) != "" || SuccessorPolicy(pv, ofClass) != ofClass {
		return kube.Change(ctx, h, pv, func() { delete(pv.Labels, SetLabel) })
	}
	return kube.DeleteByUID(ctx, h, pv)
}

// AwaitsSuccessor reports whether a PV is only left for the sake of its claim's successor.
func AwaitsSuccessor(pv *corev1.PersistentVolume) bool {
	return IsMarked(pv) && pv.Labels[SetLabel] == ""
}

// HasOutlivedNamespace reports whether a marked PV's namespace is gone, or is a namesake, whose claims are other people's.
func HasOutlivedNamespace(ctx context.Context, server client.Reader, pv *corev1.PersistentVolume) (bool, error) {
	uid := types.UID(pv.Annotations[namespaceAnnotation])
	if uid == "" {
		return false, nil
	}
	namespace, err := kube.FindByUID[corev1.Namespace](ctx, server, "", pv.Spec.ClaimRef.Namespace, uid)
	return namespace == nil && err == nil, err
}

// DropOnceSucceeded removes a PV that awaits a successor, once that is bound or can no longer come.
func (h Healer) DropOnceSucceeded(ctx context.Context, pv *corev1.PersistentVolume) error {
	isOutlived, err := HasOutlivedNamespace(ctx, h, pv)
	if err != nil {
		return err
	}
	ref := pv.Spec.ClaimRef
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, h, ref.Namespace, ref.Name)
	hasSuccessor := claim != nil && claim.UID != ref.UID && claim.Status.Phase == corev1.ClaimBound
	if !hasSuccessor && !isOutlived {
		return err
	}
	return kube.Remove(ctx, h, pv)
}
