package admin

import (
	"context"
	"fmt"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
)

// AcceptCopy lets a pool that is found on another filesystem serve its volumes from there.
func (a Admin) AcceptCopy(ctx context.Context, nodeName, poolName string) error {
	ordered := ""
	return a.Until(ctx, func() error {
		node, err := a.presentNode(ctx, nodeName)
		if err != nil {
			return err
		}
		if err := protocol.Check(node); err != nil {
			return err
		}

		pool, change := poolNamed(node, poolName), changeOf(node, poolName)
		switch {
		case pool == nil:
			return errNoPool(nodeName, poolName)
		case ordered != "":
			return a.followCopy(ordered, pool, change)
		case pool.Offline == "":
			return a.explainOnline(ctx, node.Name, pool)
		case pool.Condition != api.PoolFilesystemChanged:
			return fmt.Errorf("pool %s is not offline for being on another filesystem, so there are no volumes to keep: %s",
				poolName, pool.Offline)
		case change.Name == "":
			return Waiting("node %s to look at the copy", nodeName)
		case a.DryRun:
			a.Say("pool %s on node %s would be served from its new filesystem; this is how that looked some seconds ago",
				poolName, nodeName)
			a.sayFindings(change)
			return nil
		}

		if err := a.order(ctx, node, &node.Spec.AcceptedFilesystems, change.Name); err != nil {
			return err
		}
		ordered = change.Name
		return Waiting("the node to check the copy, and the pool to come online")
	})
}

// changeOf returns the zero value if the node reports no change of the pool's filesystem.
func changeOf(node *api.LocalPathNode, poolName string) api.FilesystemChange {
	for _, change := range node.Status.FilesystemChanges {
		if change.Pool == poolName {
			return change
		}
	}
	return api.FilesystemChange{}
}

func (a Admin) followCopy(ordered string, pool *api.Pool, change api.FilesystemChange) error {
	switch {
	case change.Name != ordered:
		return errLapsed(pool)
	case !change.Accepted || pool.Offline != "":
		return Waiting("the node to check the copy, and the pool to come online")
	}

	a.Say("pool %s is online on its new filesystem, with its volumes kept", pool.Name)
	a.sayFindings(change)
	return nil
}

func (a Admin) sayFindings(change api.FilesystemChange) {
	a.Say("checked: whether each known volume and snapshot has its record and its directory; %d have", change.Found)
	a.Say("checked: the size of %d of those, against an image's length or what a directory held when last measured", change.Compared)
	if rest := change.Found - change.Compared; rest > 0 {
		a.Say("not checked: the size of the other %d, for which none is remembered or there was no time", rest)
	}
	a.Say("not checked: that every file has arrived, or what is in any; only a comparison with the former disk can show that")

	for _, doubt := range change.Doubts {
		a.Say("warning: %s", doubt)
	}
	if change.MoreDoubts > 0 {
		a.Say("warning: and %d more like these", change.MoreDoubts)
	}
	if len(change.Doubts) > 0 {
		a.Say("the copy may not be whole: keep the former disk, and settle these before a pod uses the volumes")
	}
}
