package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
)

// presentNode returns the LocalPathNode of a name or id. Of several that have had a name, it is the one that is not gone.
func (a Admin) presentNode(ctx context.Context, name string) (*api.LocalPathNode, error) {
	found, err := inventory.DisksNamed(ctx, a, name)
	if err != nil {
		return nil, err
	}

	for i := range found {
		if found[i].Spec.GoneSince == nil {
			return &found[i], nil
		}
	}
	return &found[0], nil
}

// poolNamed returns nil if the node has no such pool.
func poolNamed(node *api.LocalPathNode, name string) *api.Pool {
	for i, pool := range node.Status.Pools {
		if pool.Name == name {
			return &node.Status.Pools[i]
		}
	}
	return nil
}

func errNoPool(nodeName, poolName string) error {
	return fmt.Errorf("node %s has no pool %q: see localpath df", nodeName, poolName)
}

// An order names a spell that the node has reported and never stores, so it can reach no later one.
func errLapsed(pool *api.Pool) error {
	return fmt.Errorf("the order has lapsed, as it does when the driver restarts: look at localpath df, "+
		"and run this again if it is still wanted (%s)", cmp.Or(pool.Offline, "the pool is online"))
}

// order adds to one of a node's lists of orders, and drops from it those whose spells are over.
func (a Admin) order(ctx context.Context, node *api.LocalPathNode, orders *[]string, spell string) error {
	isStale := func(old string) bool { return old == spell || !slices.Contains(spellsOf(node), old) }
	return kube.Change(ctx, a, node, func() { *orders = append(slices.DeleteFunc(*orders, isStale), spell) })
}

func spellsOf(node *api.LocalPathNode) (names []string) {
	for _, pool := range node.Status.Pools {
		names = append(names, pool.Outage, pool.Removal)
	}
	for _, change := range node.Status.FilesystemChanges {
		names = append(names, change.Name)
	}
	return names
}

// AcceptDisk lets a pool whose disk is gone for good start afresh. One that is no longer configured is forgotten.
func (a Admin) AcceptDisk(ctx context.Context, nodeName, poolName string) error {
	// accepted is the pool as it was when the order was given.
	var accepted *api.Pool
	return a.Until(ctx, func() error {
		node, err := a.presentNode(ctx, nodeName)
		if err != nil {
			return err
		}

		pool := poolNamed(node, poolName)
		switch {
		case accepted != nil:
			return a.followAcceptance(accepted, pool)
		case pool == nil:
			return errNoPool(nodeName, poolName)
		}
		if err := a.checkAcceptable(ctx, node, pool); err != nil {
			return err
		}

		a.Say("the volumes of pool %s (UUID %s) on node %s are given up for lost", poolName, pool.UUID, nodeName)
		if a.DryRun {
			return nil
		}
		before := *pool
		if err := a.order(ctx, node, &node.Spec.AcceptedOutages, before.Outage); err != nil {
			return err
		}
		accepted = &before
		return Waiting("the pool to come online: %s", before.Offline)
	})
}

func (a Admin) checkAcceptable(ctx context.Context, node *api.LocalPathNode, pool *api.Pool) error {
	switch {
	case pool.Offline == "":
		return a.explainOnline(ctx, node.Name, pool)
	case pool.Condition == api.PoolFilesystemChanged:
		return fmt.Errorf("pool %s is on another filesystem with its volumes, so add --keep-volumes once the copy is whole; "+
			"to give them up, mount an empty disk there first", pool.Name)
	case !pool.Held:
		return fmt.Errorf("pool %s has held no volumes, so there is nothing to accept: %s", pool.Name, pool.Offline)
	case pool.Outage == "":
		return fmt.Errorf("pool %s is not offline for a missing disk, so there is nothing to accept: %s", pool.Name, pool.Offline)
	case !pool.Removed:
		return nil
	}

	held, err := a.heldIn(ctx, node, pool)
	if err == nil && len(held) == 0 {
		return fmt.Errorf("pool %s is no longer configured and holds nothing, so there is nothing to accept: "+
			"run localpath forget-pool %s %[1]s", pool.Name, node.Spec.NodeName)
	}
	return err
}

func (a Admin) followAcceptance(accepted, now *api.Pool) error {
	switch {
	case now == nil:
		a.Say("pool %s is no longer configured, so it is forgotten and not made again", accepted.Name)
	case now.Offline == "" && now.UUID == accepted.UUID:
		a.Say("pool %s has its own disk back, so nothing is given up", now.Name)
	case now.Offline == "":
		a.Say("pool %s is online again", now.Name)
	case now.Outage != accepted.Outage:
		return errLapsed(now)
	default:
		return Waiting("the pool to come online: %s", now.Offline)
	}
	return nil
}

// explainOnline waits if a volume says otherwise: volumes report a missing disk a moment before their node does.
func (a Admin) explainOnline(ctx context.Context, id string, pool *api.Pool) error {
	var volumes api.LocalPathVolumeList
	if err := a.List(ctx, &volumes, client.MatchingLabels{api.NodeIDLabel: id}); err != nil {
		return err
	}

	for _, object := range volumes.Items {
		if object.Status.Reason == api.ReasonPoolOffline && object.Spec.PoolUUID == pool.UUID {
			return Waiting("the node to report on pool %s, which a volume has found offline", pool.Name)
		}
	}
	return fmt.Errorf("pool %s is online, so there is nothing to accept", pool.Name)
}
