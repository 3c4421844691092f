package snapshots

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/schedule"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// selected returns the bound claims of ours that a Selection picks, grouped as a schedule would.
func (c Command) selected(ctx context.Context, target Target) (units []unit, err error) {
	selector, err := labels.Parse(target.Name)
	if err != nil {
		return nil, fmt.Errorf("-l %q is no selector such as app=db,tier!=test: %w", target.Name, err)
	}
	var all corev1.PersistentVolumeClaimList
	if err := c.List(ctx, &all, client.InNamespace(target.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return nil, err
	}

	var claims []*corev1.PersistentVolumeClaim
	for i := range all.Items {
		claim := &all.Items[i]
		if claim.Spec.VolumeName == "" || claim.DeletionTimestamp != nil || kube.IsEphemeral(claim) {
			continue
		}
		isOurs, err := c.isOurs(ctx, claim)
		if err != nil {
			return nil, err
		}
		if isOurs {
			claims = append(claims, claim)
		}
	}
	if len(claims) == 0 {
		return nil, fmt.Errorf("no bound claim of %s is selected: see kubectl get pvc --show-labels, and give -n or -A", volume.DriverName)
	}

	uses, err := schedule.ReadUses(ctx, c, claims)
	for _, group := range schedule.Units(claims, uses, nil) {
		u := unit{name: "pvc/" + group.Key().String(), namespace: group.Key().Namespace}
		for _, claim := range group.Claims {
			u.claims = append(u.claims, claim.Name)
		}
		units = append(units, u)
	}
	return units, err
}

// ClaimsOf returns a target's claims that are localpath's. It fails if one is not bound.
func (c Command) ClaimsOf(ctx context.Context, target Target) (claims []*corev1.PersistentVolumeClaim, err error) {
	units, err := c.unitsOf(ctx, target)
	for _, u := range units {
		own, unitErr := c.ownClaims(ctx, u)
		claims, err = append(claims, own...), errors.Join(err, unitErr)
	}
	return claims, err
}
