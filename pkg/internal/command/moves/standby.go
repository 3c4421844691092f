package moves

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/localpath-csi/localpath/pkg/internal/command/admin"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/plan/standby"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Standby has the claims' volumes keep a standby, or none.
func (c Command) Standby(ctx context.Context, claims []*corev1.PersistentVolumeClaim, isWanted, wait bool) error {
	if !isWanted {
		if err := c.checkNoCompanionWantsOne(ctx, claims); err != nil {
			return err
		}
		return c.SetPolicy(ctx, claims, admin.PolicyChange{NoStandby: true})
	}
	err := c.SetPolicy(ctx, claims, admin.PolicyChange{Values: map[string]string{"standby": "true"}})
	if err != nil || c.DryRun || !wait {
		return err
	}

	for _, claim := range claims {
		if failure := c.Until(ctx, func() error { return c.checkStandby(ctx, claim) }); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s/%s: %w", claim.Namespace, claim.Name, failure))
		}
	}
	return err
}

// checkNoCompanionWantsOne refuses claims whose standbys would stay, since another volume of their pod asks for one.
func (c Command) checkNoCompanionWantsOne(ctx context.Context, claims []*corev1.PersistentVolumeClaim) error {
	cluster, err := inventory.ReadInstalled(ctx, c, inventory.PVs)
	if err != nil {
		return err
	}
	named := sets.New[string]()
	for _, claim := range claims {
		named.Insert(claim.Spec.VolumeName)
	}

	planner := c.planner()
	checked := sets.New[string]()
	for _, claim := range claims {
		handle := kube.HandleOf(cluster.PV(claim.Spec.VolumeName))
		if handle == "" || checked.Has(handle) {
			continue
		}
		companions, err := planner.CompanionsOf(ctx, []string{handle})
		if kube.IsRefusal(err) {
			c.Say("%s/%s: any standby stays for now, since %v. It then goes, unless another claim of its pod asks for one", claim.Namespace, claim.Name, err)
			continue
		}
		if err != nil {
			return err
		}

		checked.Insert(companions.Handles()...)
		if pv := otherThatWantsStandby(cluster, companions.Handles(), named); pv != nil {
			return fmt.Errorf("%s/%s would keep its standby, since %s", claim.Namespace, claim.Name, explainCompanion(pv))
		}
	}
	return nil
}

// otherThatWantsStandby returns a PV of the handles that asks for a standby and is not among the named, or nil.
func otherThatWantsStandby(cluster *inventory.Cluster, handles []string, named sets.Set[string]) *corev1.PersistentVolume {
	for _, handle := range handles {
		for _, pv := range cluster.PVsOf(handle) {
			policy, _ := volume.PolicyOf(pv.Annotations)
			if policy.WantsStandby() && !named.Has(pv.Name) {
				return pv
			}
		}
	}
	return nil
}

func explainCompanion(pv *corev1.PersistentVolume) string {
	if pv.Spec.ClaimRef == nil || pv.Status.Phase != corev1.VolumeBound {
		return "PV " + pv.Name + " asks for one, and was used with it: remove that PV's annotations localpath.io/standby and localpath.io/node-loss"
	}
	return "claim " + pv.Spec.ClaimRef.Name + " of the same pod asks for one: name the pod, as pod/NAME, or select the claims with -l"
}

func (c Command) checkStandby(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	cluster, err := inventory.ReadInstalled(ctx, c, inventory.Replicas, inventory.Nodes, inventory.PVs)
	if err != nil {
		return err
	}
	handle := kube.HandleOf(cluster.PV(claim.Spec.VolumeName))
	facts := cluster.ReplicasOf(handle, false)
	switch own := facts.Standby(); {
	case own == nil:
		return cmp.Or(c.checkMayBePlaced(ctx, handle, facts), admin.Waiting("the controller to place the standby"))
	case replicas.CanBePromoted(own):
		c.Say("%s/%s: its standby is on node %s", claim.Namespace, claim.Name, own.Spec.NodeName)
		return nil
	case facts.WhyBehind(own) != "":
		return admin.Waiting("the standby on node %s: %s", own.Spec.NodeName, facts.WhyBehind(own))
	default:
		return admin.Waiting("the standby on node %s to be filled", own.Spec.NodeName)
	}
}

// checkMayBePlaced spares the user a wait for a node that does not exist.
func (c Command) checkMayBePlaced(ctx context.Context, handle string, facts replicas.Facts) error {
	companions, err := c.planner().CompanionsOf(ctx, []string{handle})
	if err != nil || facts.Data == nil {
		return nil //nolint:nilerr // The volume is on its way, and the wait goes on.
	}
	_, err = companions.Place(ctx, standby.Search{NotOn: []string{facts.Data.NodeID}, Handles: companions.Handles()})
	// The controller may have taken the room meanwhile, for this very standby.
	now, readErr := inventory.ReadInstalled(ctx, c)
	if !kube.IsRefusal(err) || readErr != nil || now.ReplicasOf(handle, false).Standby() != nil {
		return readErr
	}
	return fmt.Errorf("it gets no standby for now, since %w. It gets one by itself once that is mended", err)
}
