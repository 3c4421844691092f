// Package resize grows volumes. The node reserves the room first; only then do the PV and the claim show the new size.
// It leaves allocatedResources unset, which lets it finish a claim that no pod has mounted.
package resize

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const reasonFailed = "VolumeResizeFailed"

type job struct{ *cluster.View }

// Add registers the job.
func Add(mgr manager.Manager, view *cluster.View) error {
	return kube.NewController(mgr, "resize", cluster.Workers).
		Watches(&corev1.PersistentVolumeClaim{}, kube.Name(func(claim *corev1.PersistentVolumeClaim) string { return claim.Spec.VolumeName })).
		Watches(&corev1.PersistentVolume{}, kube.Name(func(pv *corev1.PersistentVolume) string { return pv.Name })).
		Watches(&api.LocalPathVolume{}, kube.Names(func(ctx context.Context, v *api.LocalPathVolume) (names []string) {
			for _, pv := range view.PVs(ctx, v.Spec.Handle) {
				names = append(names, pv.Name)
			}
			return names
		})).
		Complete(kube.Step(job{view}.step))
}

func (j job) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	pv, err := kube.Find[corev1.PersistentVolume](ctx, j, "", key.Name)
	if kube.HandleOf(pv) == "" || pv.Spec.ClaimRef == nil {
		return 0, err
	}
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, j, pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name)
	if claim == nil || claim.UID != pv.Spec.ClaimRef.UID || claim.Status.Phase != corev1.ClaimBound {
		return 0, err
	}
	object, err := kube.Find[api.LocalPathVolume](ctx, j, "", topology.ObjectName(kube.HandleOf(pv)))
	if object == nil || object.Spec.Order != nil {
		return 0, err
	}
	wanted, err := kube.Bytes(*claim.Spec.Resources.Requests.Storage())
	if err != nil {
		j.Events.Warn(claim, reasonFailed, "%v", err)
		return 0, nil
	}
	if err := j.grow(ctx, object, pv, wanted); err != nil {
		return 0, err
	}
	return j.report(ctx, claim, object, pv.Spec.Capacity.Storage().Value(), wanted)
}

func (j job) grow(ctx context.Context, object *api.LocalPathVolume, pv *corev1.PersistentVolume, wanted int64) error {
	has := pv.Spec.Capacity.Storage().Value()
	// The size asked of the node also comes down, when a growth that did not fit is retried with less.
	if size := max(wanted, has); wanted > has || object.Spec.Size.Value() > size {
		if err := kube.Change(ctx, j, object, func() { object.Spec.Size = kube.Quantity(size) }); err != nil {
			return err
		}
	}
	if object.Status.Phase != api.PhaseReady || object.Status.Size.Value() <= has {
		return nil
	}
	return kube.Change(ctx, j, pv, func() { pv.Spec.Capacity[corev1.ResourceStorage] = object.Status.Size })
}

func (j job) report(ctx context.Context, claim *corev1.PersistentVolumeClaim, object *api.LocalPathVolume, reserved, wanted int64) (again time.Duration, err error) {
	node, shown := object.Status, claim.Status.Capacity.Storage().Value()
	grown := reserved > shown && node.Size.Value() >= reserved && !node.Growing
	var condition corev1.PersistentVolumeClaimConditionType
	switch {
	case wanted > reserved:
		condition = corev1.PersistentVolumeClaimResizing
	case reserved > shown && !grown:
		condition = corev1.PersistentVolumeClaimFileSystemResizePending
	}
	err = kube.ChangeStatus(ctx, j, claim, func() {
		if setCondition(&claim.Status, condition, node.GrowthProblem); grown {
			claim.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: kube.Quantity(reserved)}
		}
	})
	switch {
	case err != nil:
	case grown:
		j.Events.Note(claim, "VolumeResizeSuccessful", "The volume has grown to %s", claim.Status.Capacity.Storage())
	case node.GrowthProblem != "" && condition == corev1.PersistentVolumeClaimFileSystemResizePending:
		j.Events.Warn(claim, "FileSystemResizeRequired", "Node %s: %s", object.Spec.NodeName, node.GrowthProblem)
		again = cluster.RemindInterval
	case node.GrowthProblem != "" && condition != "":
		j.Events.Warn(claim, reasonFailed, "The volume stays usable at %s. Node %s: %s", &node.Size, object.Spec.NodeName, node.GrowthProblem)
		again = cluster.RemindInterval
	}
	return again, err
}

// setCondition leaves at most one of the two resize conditions.
func setCondition(status *corev1.PersistentVolumeClaimStatus, kind corev1.PersistentVolumeClaimConditionType, message string) {
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool {
		return c.Type != kind && (c.Type == corev1.PersistentVolumeClaimResizing || c.Type == corev1.PersistentVolumeClaimFileSystemResizePending)
	})
	if at := slices.IndexFunc(status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool { return c.Type == kind }); at >= 0 {
		status.Conditions[at].Message = message
	} else if kind != "" {
		status.Conditions = append(status.Conditions, corev1.PersistentVolumeClaimCondition{
			Type: kind, Status: corev1.ConditionTrue, Message: message, LastTransitionTime: metav1.Now(),
		})
	}
}
