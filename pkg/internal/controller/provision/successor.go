package provision

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// lostPVsOf returns the PVs of the claims that a claim replaces. Mostly there is none.
func (r *reconciler) lostPVsOf(ctx context.Context, claim *corev1.PersistentVolumeClaim) (lost []*corev1.PersistentVolume, err error) {
	for _, cached := range r.EarlierPVs(ctx, claim) {
		// The PV was marked before its claim was deleted, but the cache of PVs may be behind that of claims.
		pv, err := kube.Find[corev1.PersistentVolume](ctx, r.Server, "", cached.Name)
		if err != nil {
			return nil, fmt.Errorf("it cannot be told yet whether the claim replaces a lost one: %w", err)
		}
		if heal.IsMarked(pv) {
			lost = append(lost, pv)
		}
	}
	return lost, nil
}

// policyFor returns the class's policy, unless the claim replaces a lost one of that class.
func (r *reconciler) policyFor(ctx context.Context, req *request) (volume.Policy, error) {
	lost, err := r.lostPVsOf(ctx, req.claim)
	for _, pv := range lost {
		if pv.Spec.StorageClassName == req.class.Name {
			return heal.SuccessorPolicy(pv, req.class.Settings.Policy), nil
		}
	}
	return req.class.Settings.Policy, err
}
