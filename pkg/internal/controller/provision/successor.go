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
		pv, err := r.findLost(ctx, cached.Name)
		if err != nil {
			return nil, fmt.Errorf("it cannot be told yet whether the claim replaces a lost one: %w", err)
		}
		if pv != nil {
			lost = append(lost, pv)
		}
	}
	return lost, nil
}

// findLost asks the server. The PV was marked before its claim was deleted, but the cache of PVs may be behind that of claims.
func (r *reconciler) findLost(ctx context.Context, name string) (*corev1.PersistentVolume, error) {
	pv, err := kube.Find[corev1.PersistentVolume](ctx, r.Server, "", name)
	if !heal.IsMarked(pv) {
		return nil, err
	}
	if isOutlived, err := heal.HasOutlivedNamespace(ctx, r.Server, pv); isOutlived || err != nil {
		return nil, err
	}
	return pv, nil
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
