package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// ForgetPool has a node forget a pool that is no longer configured and holds nothing. Its disk is not touched.
func (a Admin) ForgetPool(ctx context.Context, nodeName, poolName string) error {
	ordered := ""
	return a.Until(ctx, func() error {
		node, err := a.presentNode(ctx, nodeName)
		if err != nil {
			return err
		}
		if err := protocol.Check(node); err != nil {
			return err
		}

		pool := poolNamed(node, poolName)
		switch {
		case pool == nil && ordered != "":
			a.Say("node %s has forgotten pool %s", nodeName, poolName)
			return nil
		case pool == nil:
			return errNoPool(nodeName, poolName)
		case ordered != "" && pool.Removal != ordered:
			return errLapsed(pool)
		}
		if err := a.checkForgettable(ctx, node, pool); err != nil {
			return err
		}

		if ordered == "" {
			a.Say("pool %s at %s is to be forgotten; nothing on its disk is touched", poolName, pool.Path)
			if pool.Offline != "" {
				a.Say("not checked: its disk, which is away; neither the cluster nor the node knows of anything on it")
			}
		}
		if a.DryRun {
			return nil
		}

		removal := pool.Removal
		if err := a.order(ctx, node, &node.Spec.ForgottenPools, removal); err != nil {
			return err
		}
		ordered = removal
		return Waiting("the driver on node %s", nodeName)
	})
}

func (a Admin) checkForgettable(ctx context.Context, node *api.LocalPathNode, pool *api.Pool) error {
	if !pool.Removed {
		return fmt.Errorf("pool %s is still configured on node %s: take it out of the configuration first",
			pool.Name, node.Spec.NodeName)
	}

	held, err := a.heldIn(ctx, node, pool)
	if err != nil {
		return err
	}
	if len(held) > 0 {
		cure := "delete them, and wait until the trash is empty"
		if pool.Condition == api.PoolDiskMissing {
			cure = fmt.Sprintf("mount its disk and delete them; or, to give them up for lost, run: localpath accept-disk %s %s",
				node.Spec.NodeName, pool.Name)
		}
		return fmt.Errorf("pool %s still holds %s: %s", pool.Name, strings.Join(held, ", "), cure)
	}

	if pool.Condition != api.PoolOnline && pool.Condition != api.PoolDiskMissing {
		return fmt.Errorf("pool %s cannot be read, so it may still hold volumes: mend that, or unmount its disk (%s)",
			pool.Name, pool.Offline)
	}
	return nil
}

// heldIn describes what a removed pool holds. Its node may never have seen its disk, so the cluster is asked too.
func (a Admin) heldIn(ctx context.Context, node *api.LocalPathNode, pool *api.Pool) ([]string, error) {
	var pvs corev1.PersistentVolumeList
	var volumes api.LocalPathVolumeList
	var snapshots api.LocalPathSnapshotList
	onNode := client.MatchingLabels{api.NodeIDLabel: node.Name}
	if err := errors.Join(a.List(ctx, &pvs), a.List(ctx, &volumes, onNode), a.List(ctx, &snapshots, onNode)); err != nil {
		return nil, err
	}

	handles := map[string]bool{}
	for i := range pvs.Items {
		handle := kube.HandleOf(&pvs.Items[i])
		if handle == "" {
			continue
		}
		attributes, _ := volume.ParseAttributes(pvs.Items[i].Spec.CSI.VolumeAttributes) // Its object speaks for a PV that is faulty.
		if attributes.PoolUUID == pool.UUID {
			handles[handle] = true
		}
	}
	for _, object := range volumes.Items {
		if liesIn(pool, object.Spec.DataSpec, object.Status.DataStatus) {
			handles[object.Spec.Handle] = true
		}
	}

	known := api.PoolContents{Volumes: int32(len(handles))}
	for _, object := range snapshots.Items {
		if liesIn(pool, object.Spec.DataSpec, object.Status.DataStatus) {
			known.Snapshots++
		}
	}
	return describeContents(known, pool.Contents), nil
}

func liesIn(pool *api.Pool, spec api.DataSpec, status api.DataStatus) bool {
	return status.Phase != api.PhaseDeleted && cmp.Or(spec.PoolUUID, status.PoolUUID) == pool.UUID
}

func describeContents(cluster, node api.PoolContents) (held []string) {
	add := func(count int32, what string) {
		if count > 0 {
			held = append(held, fmt.Sprintf("%d %s", count, what))
		}
	}
	add(max(cluster.Volumes, node.Volumes), "volume(s)")
	add(max(cluster.Snapshots, node.Snapshots), "snapshot(s)")
	add(node.Trash, "deleted one(s) in its trash")
	return held
}
