package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func always(*corev1.PersistentVolume) bool { return true }
func never(*corev1.PersistentVolume) bool  { return false }

func (r Release) healer(isLost, mayReplace func(*corev1.PersistentVolume) bool) heal.Healer {
	healer := heal.Healer{Client: r.Client, IsLost: isLost, MayReplace: mayReplace, Start: heal.FromBackups}
	if r.Spec.Empty {
		healer.Start = heal.Empty
	}
	return healer
}

// check returns a healer for what the request names, and refuses if that may not be given up now.
func (r Release) check(ctx context.Context, disks []api.LocalPathNode) (heal.Healer, error) {
	if r.Spec.Node != "" {
		ids, err := r.releasable(ctx, disks)
		onNode := func(pv *corev1.PersistentVolume) bool { return slices.Contains(ids, topology.IDOf(pv)) }
		return r.healer(onNode, onNode), err
	}

	healer := r.healer(func(pv *corev1.PersistentVolume) bool { return r.checkLost(ctx, pv) == nil }, always)
	pvs, err := r.pvsWhere(ctx, r.isOfClaim)
	if err == nil && len(pvs) == 0 {
		return healer, kube.Refuse("claim %s/%s does not exist, or is not bound to a volume of %s: see localpath ls",
			r.Spec.Claim.Namespace, r.Spec.Claim.Name, volume.DriverName)
	}
	for i := range pvs {
		if !isBegun(&pvs[i]) {
			err = cmp.Or(err, r.checkLost(ctx, &pvs[i]))
		}
	}
	return healer, err
}

func (r Release) isOfClaim(pv *corev1.PersistentVolume) bool {
	ref, claim := pv.Spec.ClaimRef, r.Spec.Claim
	return ref.Namespace == claim.Namespace && ref.Name == claim.Name && (claim.UID == "" || ref.UID == claim.UID)
}

// asked returns the PVs to plan for. An interrupted release has left marked PVs, and perhaps no claim.
func (r Release) asked(ctx context.Context, healer heal.Healer) ([]corev1.PersistentVolume, error) {
	if r.Spec.Node != "" {
		return r.pvsWhere(ctx, healer.IsLost)
	}
	return r.pvsWhere(ctx, func(pv *corev1.PersistentVolume) bool {
		return r.isOfClaim(pv) || (isBegun(pv) && pv.Spec.ClaimRef.Namespace == r.Spec.Claim.Namespace)
	})
}

// pvsWhere picks among our PVs that are bound, or are being replaced.
func (r Release) pvsWhere(ctx context.Context, isWanted func(*corev1.PersistentVolume) bool) ([]corev1.PersistentVolume, error) {
	var list corev1.PersistentVolumeList
	err := r.List(ctx, &list)
	pvs := slices.DeleteFunc(list.Items, func(pv corev1.PersistentVolume) bool {
		hasClaim := pv.Spec.ClaimRef != nil && (pv.Status.Phase == corev1.VolumeBound || isBegun(&pv))
		return kube.HandleOf(&pv) == "" || !hasClaim || !isWanted(&pv)
	})
	// Under OrderedReady, a replica cannot come back before the ones ahead of it.
	slices.SortFunc(pvs, func(a, b corev1.PersistentVolume) int { return cmp.Compare(a.Spec.ClaimRef.Name, b.Spec.ClaimRef.Name) })
	return pvs, err
}

// checkNoReplicaIsLeft refuses to give up a volume that has a fenced or whole copy elsewhere, unless it is to start empty.
func (r Release) checkNoReplicaIsLeft(ctx context.Context, pv *corev1.PersistentVolume) error {
	all, err := replicas.List(ctx, r, kube.HandleOf(pv), false)
	if err != nil || r.Spec.Empty {
		return err
	}
	for i := range all {
		spare, claim := &all[i], pv.Spec.ClaimRef
		if replicas.CanBePromoted(spare) && !replicas.PVOf(pv).LeadsTo(replicas.PlaceOf(spare)) {
			return kube.Refuse("claim %[1]s has a copy on node %[3]s: go on from that with localpath failover -n %[2]s %[1]s, "+
				"or first remove all its copies for good with localpath purge --replicas -n %[2]s %[1]s", claim.Name, claim.Namespace, spare.Spec.NodeName)
		}
	}
	return nil
}

func (r Release) checkLost(ctx context.Context, pv *corev1.PersistentVolume) error {
	node, nodeErr := kube.Find[api.LocalPathNode](ctx, r, "", topology.IDOf(pv))
	object, err := kube.Find[api.LocalPathVolume](ctx, r, "", topology.ObjectName(kube.HandleOf(pv)))
	if err := errors.Join(nodeErr, err); err != nil {
		return err
	}
	isGone := node != nil && node.Spec.GoneSince != nil
	if object != nil && !object.Spec.Cutover && (isGone || object.Status.Reason == api.ReasonDataMissing) {
		return nil
	}
	ref := pv.Spec.ClaimRef
	return kube.Refuse("neither the data of claim %s nor its node is known to be gone, so it is not given up: see localpath doctor -n %s pvc/%[1]s", ref.Name, ref.Namespace)
}

// disksOfNode returns what is known under the name of the request's node. A request for one claim has none.
func (r Release) disksOfNode(ctx context.Context) ([]api.LocalPathNode, error) {
	if r.Spec.Node == "" {
		return nil, nil
	}
	return inventory.DisksNamed(ctx, r, r.Spec.Node)
}

func goneIDs(disks []api.LocalPathNode) (ids []string) {
	for _, node := range disks {
		if node.Spec.GoneSince != nil {
			ids = append(ids, node.Name)
		}
	}
	return ids
}

// releasable returns the ids to give up. If a new machine has taken the name, they are those of the old ones.
func (r Release) releasable(ctx context.Context, disks []api.LocalPathNode) ([]string, error) {
	if ids := goneIDs(disks); len(ids) > 0 {
		return ids, nil
	}
	node, err := kube.Find[corev1.Node](ctx, r, "", disks[0].Spec.NodeName)
	switch {
	case node == nil && err == nil:
		return nil, fmt.Errorf("%w for the controller to confirm that node %s is gone, and not renamed", heal.ErrWaiting, r.Spec.Node)
	case node != nil && !kube.IsReady(node):
		return nil, kube.Refuse("node %[1]s is NotReady, so its pods may still run: if it is off for good, run kubectl delete node %[1]s first", node.Name)
	case node != nil && !node.Spec.Unschedulable:
		return nil, kube.Refuse("node %[1]s is Ready, so the new volumes could land on it again: run kubectl cordon %[1]s first", node.Name)
	}
	return []string{disks[0].Name}, err
}
