package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
)

// Purge has a node remove a deleted volume now, so that it can no longer be brought back.
func (a Admin) Purge(ctx context.Context, v inventory.Volume) error {
	a.Say("%s: the deleted data of claim %s/%s on node %s is removed for good", v.Name, v.Namespace, v.Claim, v.Node)
	if a.DryRun {
		return nil
	}
	return a.Until(ctx, func() error {
		node, err := kube.Find[api.LocalPathNode](ctx, a, "", v.NodeID)
		if node == nil {
			return cmp.Or(err, fmt.Errorf("LocalPathNode %s has been deleted", v.NodeID))
		}
		if err := protocol.Check(node); err != nil {
			return err
		}

		isGone := func(incarnation string) bool {
			return !slices.ContainsFunc(node.Status.Strays, func(stray api.Stray) bool { return stray.KeptUntil != nil && stray.Incarnation == incarnation })
		}
		err = kube.Change(ctx, a, node, func() {
			if !slices.Contains(node.Spec.Purged, v.Incarnation) {
				node.Spec.Purged = append(node.Spec.Purged, v.Incarnation)
			}
			node.Spec.Purged = slices.DeleteFunc(node.Spec.Purged, isGone)
		})
		if err != nil || isGone(v.Incarnation) {
			return err
		}
		return Waiting("the driver on node %s", node.Spec.NodeName)
	})
}
