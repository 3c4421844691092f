package inventory

import (
	"fmt"
	"maps"
	"slices"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// The states of a pool on a node that serves. Stalled and FilesystemChanged are states too.
const (
	Online = "Online"
	// Degraded is online, with background work that keeps failing.
	Degraded = "Degraded"
	// Retired is online, but takes no new volumes.
	Retired = "Retired"
	Offline = "Offline"
	// Removed is offline, and no longer configured.
	Removed = "Removed"
)

// Pool is one pool of some node. Its JSON form is what df prints.
type Pool struct {
	api.Pool

	Node      string        `json:"node"`
	NodeID    string        `json:"nodeID"`
	State     string        `json:"state"`
	Volumes   int64         `json:"volumes"`
	Snapshots int64         `json:"snapshots"`
	Failures  []api.Failure `json:"failures,omitempty"`
}

// failuresIn returns the background work that keeps failing in a pool.
func failuresIn(node *api.LocalPathNode, pool string) []api.Failure {
	elsewhere := func(failure api.Failure) bool { return failure.Pool != pool }
	return slices.DeleteFunc(slices.Clone(node.Status.Failures), elsewhere)
}

// Pools lists every node's pools.
func (c *Cluster) Pools() []Pool {
	type place struct{ nodeID, pool string }
	volumes := GroupBy(c.LocalVolumes, func(v *api.LocalPathVolume) place {
		return place{kube.NodeIDOf(v), v.Status.Pool}
	})
	snapshots := GroupBy(c.LocalSnapshots, func(s *api.LocalPathSnapshot) place {
		return place{kube.NodeIDOf(s), s.Status.Pool}
	})

	pools := []Pool{}
	for i := range c.LocalNodes {
		node := &c.LocalNodes[i]
		host := c.Host(node.Name, "")
		for _, reported := range node.Status.Pools {
			here := place{node.Name, reported.Name}
			pool := Pool{
				Pool: reported, Node: host.Name, NodeID: node.Name, Failures: failuresIn(node, reported.Name),
				Volumes: int64(len(volumes[here])), Snapshots: int64(len(snapshots[here])),
			}
			pool.State = pool.stateOn(host)
			pools = append(pools, pool)
		}
	}
	return pools
}

func (p *Pool) stateOn(host Host) string {
	switch {
	case host.State != Serving:
		return string(host.State)
	case p.Condition == api.PoolStalled || p.Condition == api.PoolFilesystemChanged:
		return string(p.Condition)
	case p.Offline != "" && p.Removed:
		return Removed
	case p.Offline != "":
		return Offline
	case len(p.Failures) > 0:
		return Degraded
	case !p.Schedulable:
		return Retired
	}
	return Online
}

// WhyScanned has a sentence for each reason for which some pools are scanned, not tracked.
func WhyScanned(pools []Pool) (sentences []string) {
	byReason := GroupBy(pools, func(p *Pool) string { return p.WhyScanned })
	delete(byReason, "")
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		first, others := byReason[reason][0], ""
		if more := len(byReason[reason]) - 1; more > 0 {
			others = fmt.Sprintf(", and in %d more,", more)
		}
		sentences = append(sentences, fmt.Sprintf("Copies in pool %s on %s%s use the scan, which reads each changed file whole, since %s.",
			first.Name, first.Node, others, reason))
	}
	return sentences
}
