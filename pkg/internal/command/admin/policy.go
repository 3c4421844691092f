package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// PolicyChange is what localpath set is asked.
type PolicyChange struct {
	// FromClass starts from each claim's class, and not from what its volume has.
	FromClass bool
	// Values has class parameters by name.
	Values map[string]string
	// NoStandby takes back both of the settings that ask for one.
	NoStandby bool
}

// SetPolicy writes a policy on the claims' PVs. It goes on after one that fails.
func (a Admin) SetPolicy(ctx context.Context, claims []*corev1.PersistentVolumeClaim, change PolicyChange) (err error) {
	for _, claim := range claims {
		if failure := a.Until(ctx, func() error { return a.setPolicy(ctx, claim, change) }); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s/%s: %w", claim.Namespace, claim.Name, failure))
		}
	}
	return err
}

func (a Admin) setPolicy(ctx context.Context, claim *corev1.PersistentVolumeClaim, change PolicyChange) error {
	pv, err := kube.Find[corev1.PersistentVolume](ctx, a, "", claim.Spec.VolumeName)
	if pv == nil {
		return cmp.Or(err, errors.New("its PV does not exist: see localpath doctor"))
	}

	before, unreadable := volume.PolicyOf(pv.Annotations)
	after := before
	switch {
	case change.FromClass:
		if after, err = a.policyOfClass(ctx, pv.Spec.StorageClassName); err != nil {
			return err
		}
	case unreadable != nil:
		return fmt.Errorf("PV %s: %w; or give --from-class, which writes all of them anew", pv.Name, unreadable)
	}
	if err := change.applyTo(&after, before.WantsStandby()); err != nil {
		return err
	}

	write := func() {
		pv.Annotations = after.WriteTo(pv.Annotations)
		// That takes the policy through the trash.
		backup.NoteManifest(pv, claim)
	}
	if !a.DryRun {
		if err := kube.Change(ctx, a, pv, write); err != nil {
			return err
		}
	}
	changes := strings.Join(after.Differences(before, "%s is %s, and was %s"), "; ")
	switch {
	case after.WantsStandby() && !before.WantsStandby():
		changes += "; so it gets a standby on another node"
	case after.Standby && !before.Standby:
		changes += "; so it keeps the standby that nodeLoss: failover has given it"
	}
	a.Say("%s/%s: %s", claim.Namespace, claim.Name, cmp.Or(changes, "it is so already"))
	return nil
}

// applyTo takes a standby away only for standby --off, since it may be the last copy.
func (c PolicyChange) applyTo(policy *volume.Policy, hasStandby bool) error {
	if err := policy.Set(c.Values); err != nil {
		return err
	}
	switch {
	case c.NoStandby:
		policy.Standby = false
		if policy.NodeLoss == volume.NodeLossFailover {
			policy.NodeLoss = volume.NodeLossKeep
		}
	case hasStandby && !policy.WantsStandby():
		policy.Standby = true
	}
	return nil
}

func (a Admin) policyOfClass(ctx context.Context, name string) (volume.Policy, error) {
	object, err := kube.Find[storagev1.StorageClass](ctx, a, "", name)
	class := placement.ParseClass(object)
	if class == nil {
		return volume.Policy{}, cmp.Or(err, fmt.Errorf("its class %q does not exist, or is not localpath's: give the values themselves", name))
	}
	return class.Settings.Policy, class.Invalid
}
