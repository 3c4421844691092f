package move

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// ownObject is a member's LocalPathVolume or LocalPathSnapshot. The move marks it, which keeps orders and other moves
// away, and in the end hands it to the destination.
type ownObject struct {
	object client.Object
	spec   *api.DataSpec
	status api.DataStatus
	// isOrphaned is only ever true of a volume.
	isOrphaned bool
}

func ownVolume(v *api.LocalPathVolume) *ownObject {
	return &ownObject{object: v, spec: &v.Spec.DataSpec, status: v.Status.DataStatus, isOrphaned: v.Spec.Orphaned}
}

func ownSnapshot(s *api.LocalPathSnapshot) *ownObject {
	return &ownObject{object: s, spec: &s.Spec.DataSpec, status: s.Status.DataStatus}
}

// ownObjectOf reads the cache, which fails only when the controller is stopping.
func (j *job) ownObjectOf(ctx context.Context, member api.MoveMember) *ownObject {
	name := topology.ObjectName(member.Handle)
	if member.Snapshot {
		if found, _ := kube.Find[api.LocalPathSnapshot](ctx, j, "", name); found != nil {
			return ownSnapshot(found)
		}
	} else if found, _ := kube.Find[api.LocalPathVolume](ctx, j, "", name); found != nil {
		return ownVolume(found)
	}
	return nil
}

// isFor is false of an object that stands for other data under the same handle.
func (o *ownObject) isFor(member api.MoveMember) bool {
	return o.status.Incarnation == "" || o.status.Incarnation == member.Incarnation
}

func (o *ownObject) isAt(node api.MoveNode, pool api.MovePool) bool {
	return kube.NodeIDOf(o.object) == node.ID && o.spec.PoolUUID == pool.UUID
}

func (o *ownObject) isMarkedBy(move *api.LocalPathMove) bool {
	return o != nil && o.spec.Move != nil && o.spec.Move.UID == move.UID
}

// mark fails if the object has changed since it was read, so an order or another move cannot win too.
func (j *job) mark(ctx context.Context, move *api.LocalPathMove, own *ownObject) error {
	if own == nil || own.spec.Move != nil {
		return nil
	}
	return kube.Change(ctx, j, own.object, func() { own.spec.Move = &api.LocalReference{Name: move.Name, UID: move.UID} })
}

// handOver routes the object to the node and the pool that serve the data now.
func (j *job) handOver(ctx context.Context, own *ownObject, node api.MoveNode, pool api.MovePool) error {
	return kube.Change(ctx, j, own.object, func() {
		own.object.GetLabels()[api.NodeIDLabel] = node.ID
		own.spec.NodeName, own.spec.PoolUUID = j.NodeNameOf(ctx, node.ID), pool.UUID
	})
}

func (j *job) unmark(ctx context.Context, own *ownObject) error {
	return kube.Change(ctx, j, own.object, func() { own.spec.Move = nil })
}

// dropStaleMarks takes off those of a request that has ended or gone.
func (j *job) dropStaleMarks(ctx context.Context, name string, move *api.LocalPathMove) error {
	var volumes api.LocalPathVolumeList
	var snapshots api.LocalPathSnapshotList
	marked := client.MatchingFields{byMove: name}
	err := errors.Join(j.List(ctx, &volumes, marked), j.List(ctx, &snapshots, marked))

	var all []*ownObject
	for i := range volumes.Items {
		all = append(all, ownVolume(&volumes.Items[i]))
	}
	for i := range snapshots.Items {
		all = append(all, ownSnapshot(&snapshots.Items[i]))
	}
	for _, own := range all {
		if move == nil || move.Status.Ended != nil || !own.isMarkedBy(move) {
			err = errors.Join(err, j.unmark(ctx, own))
		}
	}
	return err
}
