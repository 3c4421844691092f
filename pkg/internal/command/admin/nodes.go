package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/localpath-csi/localpath/pkg/internal/heal"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Release gives up a node's volumes: each StatefulSet pod that has one starts afresh elsewhere. The data stays on the node.
func (a Admin) Release(ctx context.Context, nodeName string) error {
	var ids []string
	err := a.Until(ctx, func() (err error) {
		ids, err = a.releasable(ctx, nodeName)
		return err
	})
	if err != nil {
		return err
	}
	onNode := func(pv *corev1.PersistentVolume) bool {
		return kube.HandleOf(pv) != "" && slices.Contains(ids, topology.IDOf(pv))
	}
	var list corev1.PersistentVolumeList
	if err := a.List(ctx, &list); err != nil {
		return err
	}
	pvs := slices.DeleteFunc(list.Items, func(pv corev1.PersistentVolume) bool {
		return !onNode(&pv) || pv.Spec.ClaimRef == nil || (pv.Status.Phase != corev1.VolumeBound && pv.Labels[heal.SetLabel] == "")
	})
	// Under OrderedReady, a replica cannot come back before the ones ahead of it.
	slices.SortFunc(pvs, func(a, b corev1.PersistentVolume) int { return cmp.Compare(a.Spec.ClaimRef.Name, b.Spec.ClaimRef.Name) })
	for _, pv := range pvs {
		a.Say("%s: claim %s/%s is replaced %s, and its pod restarted",
			pv.Name, pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name, heal.DescribeReplacement(&pv))
	}
	if a.DryRun {
		return nil
	}
	// All go on together, since one may have to wait for another of its pod or its StatefulSet.
	healer := heal.Healer{Client: a.Client, IsLost: onNode, MayReplace: onNode}
	var refused error
	err = a.Until(ctx, func() (pending error) {
		pvs = slices.DeleteFunc(pvs, func(pv corev1.PersistentVolume) bool {
			err := healer.Step(ctx, pv.Name)
			if errors.Is(err, heal.ErrWaiting) || apierrors.IsConflict(err) {
				pending = cmp.Or(pending, err)
				return false
			}
			refused = errors.Join(refused, err)
			return true
		})
		return pending
	})
	return errors.Join(refused, err)
}

// releasable returns the ids to give up. If a new machine has taken the name, they are those of the old ones.
func (a Admin) releasable(ctx context.Context, nodeName string) (ids []string, err error) {
	found, err := a.DisksNamed(ctx, nodeName)
	for _, gone := range found {
		if gone.Spec.GoneSince != nil {
			ids = append(ids, gone.Name)
		}
	}
	if err != nil || len(ids) > 0 {
		return ids, err
	}
	node, err := kube.Find[corev1.Node](ctx, a, "", found[0].Spec.NodeName)
	switch {
	case node == nil && err == nil:
		return nil, Waiting("the controller to confirm that node %s is gone, and not renamed", nodeName)
	case node != nil && !kube.IsReady(node):
		return nil, fmt.Errorf("node %[1]s is NotReady, so its pods may still run: if it is off for good, run kubectl delete node %[1]s first", node.Name)
	case node != nil && !node.Spec.Unschedulable:
		return nil, fmt.Errorf("node %[1]s is Ready, so the new volumes could land on it again: run kubectl cordon %[1]s first", node.Name)
	}
	return []string{found[0].Name}, err
}
