package admin

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// check makes every refusal before anything changes.
func (r *recovery) check(ctx context.Context, node *corev1.Node) error {
	if r.key.Namespace == "" || r.key.Name == "" {
		return errors.New("it never had a claim: name one with --claim NAMESPACE/NAME")
	}

	if err := r.checkUnused(ctx, node); err != nil {
		return err
	}

	claim, err := r.ownClaim(ctx)
	if err != nil || claim != nil {
		return err
	}
	return r.checkClaimCanBeMade(ctx)
}

// checkUnused refuses data that a PV uses, or is about to. Reclaiming the new PV would delete it from under that one.
func (r *recovery) checkUnused(ctx context.Context, node *corev1.Node) error {
	journals, err := replacement.Unfinished(ctx, r, r.Namespace)
	if err != nil {
		return err
	}

	for _, journal := range journals {
		if journal.Concerns(r.volume.Name) {
			return fmt.Errorf("its PV %s is being replaced: wait for the controller to finish that, and see localpath doctor", journal.PVName)
		}
	}

	var pvs corev1.PersistentVolumeList
	if err := r.List(ctx, &pvs); err != nil {
		return err
	}

	for i := range pvs.Items {
		pv := &pvs.Items[i]
		switch {
		case rancher.LeadsInto(pv, node, r.volume.Path):
			return fmt.Errorf("PV %s uses its directory %s: keep using that PV, or set it to Retain and delete it first", pv.Name, kube.HostPathOf(pv))
		case kube.HandleOf(pv) == r.volume.Name || pv.Name == r.pvName:
			return fmt.Errorf("PV %s has its name or its handle: bind a claim to that PV, or set it to Retain and delete it first", pv.Name)
		}
	}
	return nil
}

// ownClaim returns nil if the claim does not exist, and an error if it is for another volume.
func (r *recovery) ownClaim(ctx context.Context) (*corev1.PersistentVolumeClaim, error) {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, r, r.key.Namespace, r.key.Name)
	if claim == nil {
		return nil, err
	}

	if claim.DeletionTimestamp != nil {
		return nil, fmt.Errorf("claim %s is being deleted: stop its pods so that it goes, or choose another with --claim NAMESPACE/NAME", r.key)
	}
	if claim.Spec.VolumeName == r.pvName {
		return claim, nil
	}

	object, err := kube.Find[api.LocalPathVolume](ctx, r, "", topology.ObjectName(r.volume.Name))
	if err != nil {
		return nil, err
	}

	// Its PV was a static one, under a name of its own.
	if object != nil && object.Spec.Claim.UID == claim.UID && claim.Status.Phase == corev1.ClaimLost {
		r.pvName = claim.Spec.VolumeName
		return claim, nil
	}
	return nil, fmt.Errorf("claim %s exists, and is for another volume: stop its workload and delete it, or choose another with --claim NAMESPACE/NAME", r.key)
}

// checkClaimCanBeMade asks the API server, which knows of namespaces, quotas and the user's rights.
func (r *recovery) checkClaimCanBeMade(ctx context.Context) error {
	trial := r.claimFor(&corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Capacity:    corev1.ResourceList{corev1.ResourceStorage: kube.Quantity(max(r.volume.Size, 1))},
	}})

	const cure = "or choose another with --claim NAMESPACE/NAME"
	err := r.Create(ctx, trial, client.DryRunAll)
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err):
		return fmt.Errorf("namespace %[1]s does not exist: run kubectl create namespace %[1]s, %[2]s", r.key.Namespace, cure)
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return fmt.Errorf("namespace %s is being deleted: create it again once it is gone, %s", r.key.Namespace, cure)
	}
	return fmt.Errorf("claim %s cannot be made: %w", r.key, err)
}
