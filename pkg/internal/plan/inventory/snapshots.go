package inventory

import (
	"cmp"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Snapshots lists every snapshot that a node has been asked for.
func (c *Cluster) Snapshots() []Volume {
	owners := map[*api.LocalPathSnapshot]*snapshotv1.VolumeSnapshot{}
	for i := range c.VolumeSnapshots {
		owner := &c.VolumeSnapshots[i]
		owners[c.LocalSnapshotOf(c.ContentOf(owner))] = owner
	}

	var snapshots []Volume
	for i := range c.LocalSnapshots {
		object := &c.LocalSnapshots[i]
		snapshots = append(snapshots, c.snapshotOf(object, owners[object]))
	}

	for _, node := range c.LocalNodes {
		snapshots = append(snapshots, c.sparesOn(c.Host(node.Name, ""), node.Status.Replicas, TypeSnapshot)...)
	}
	slices.SortStableFunc(snapshots, func(a, b Volume) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Snapshot, b.Snapshot))
	})
	return snapshots
}

func (c *Cluster) snapshotOf(object *api.LocalPathSnapshot, owner *snapshotv1.VolumeSnapshot) Volume {
	v := c.dataOn(kube.NodeIDOf(object), object.Spec.DataSpec, object.Status.DataStatus)
	v.Type, v.Source = TypeSnapshot, object.Spec.SourceVolume

	source := c.LocalVolume(object.Spec.SourceVolume)
	if source != nil {
		v.Namespace, v.Source = source.Spec.Claim.Namespace, cmp.Or(source.Spec.Claim.Name, v.Source)
	}
	if owner != nil {
		v.Namespace, v.Snapshot = owner.Namespace, owner.Name
	}

	ownersKnown := !slices.Contains(c.Forbidden, VolumeSnapshots) && !slices.Contains(c.Forbidden, Contents)
	switch {
	case object.Spec.Order != nil:
		v.State = Deleting
	case c.IsMoving(v):
		v.State = Moving
	case owner == nil && ownersKnown && object.Status.Phase == api.PhaseReady:
		v.State = Released
	}
	return v
}
