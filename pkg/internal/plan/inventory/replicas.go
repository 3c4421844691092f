package inventory

import (
	"slices"
	"time"

	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// ReplicasOf returns what the controller would know of the copies of a volume or a snapshot.
func (c *Cluster) ReplicasOf(handle string, snapshot bool) replicas.Facts {
	f := replicas.Facts{
		Replicas: c.replicasByKey[replicas.Key(handle, snapshot)], Move: c.Moves.RunningWith(handle, snapshot), Node: c.NodeState,
		Now: time.Now(),
	}
	for _, own := range f.Replicas {
		if own.Spec.Group == "" {
			continue
		}
		for _, other := range c.replicasByGroup[own.Spec.Group] {
			if !slices.Contains(f.Replicas, other) && !slices.Contains(f.Siblings, other) {
				f.Siblings = append(f.Siblings, other)
			}
		}
	}
	if object := c.localSnapshots[topology.ObjectName(handle)]; snapshot && object != nil {
		f.Data = replicas.DataOf(object)
	}
	if object := c.LocalVolume(handle); !snapshot && object != nil {
		f.Data = replicas.DataOf(object)
		for _, pv := range c.pvsByHandle[handle] {
			f.PVs = append(f.PVs, replicas.PVOf(pv))
		}
	}
	return f.ByIncarnation()[0]
}

// NodeState says how much can be expected of the node with an id.
func (c *Cluster) NodeState(id string) replicas.NodeState {
	own := c.localNodes[id]
	if own == nil {
		return replicas.NotReady
	}
	return replicas.StateOf(own, c.Node(own.Spec.NodeName))
}
