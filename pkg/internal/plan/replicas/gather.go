package replicas

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// DataOf returns the facts of a LocalPathVolume or a LocalPathSnapshot. Data that has never had a user has no replicas, and gives nil.
func DataOf(object client.Object) *Data {
	var data Data
	switch object := object.(type) {
	case *api.LocalPathVolume:
		data = Data{Spec: object.Spec.DataSpec, Status: object.Status.DataStatus}
	case *api.LocalPathSnapshot:
		data = Data{IsSnapshot: true, Spec: object.Spec.DataSpec, Status: object.Status.DataStatus}
	}
	if data.Spec.Stage != api.StageBound {
		return nil
	}
	data.NodeID = kube.NodeIDOf(object)
	return &data
}

// FindData returns the LocalPathVolume or LocalPathSnapshot of a handle, or nil.
func FindData(ctx context.Context, reader client.Reader, handle string, snapshot bool) (client.Object, error) {
	var object client.Object = &api.LocalPathVolume{}
	if snapshot {
		object = &api.LocalPathSnapshot{}
	}
	if err := reader.Get(ctx, client.ObjectKey{Name: topology.ObjectName(handle)}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// FindMove returns the running move that has a volume or a snapshot, or nil.
func FindMove(ctx context.Context, reader client.Reader, handle string, snapshot bool) (*api.LocalPathMove, error) {
	var moves api.LocalPathMoveList
	err := reader.List(ctx, &moves, client.UnsafeDisableDeepCopy)
	return moves.RunningWith(handle, snapshot), err
}

// CheckSettled refuses work on a volume that a move or a failover is about to take elsewhere.
func CheckSettled(ctx context.Context, reader client.Reader, object *api.LocalPathVolume) error {
	move, err := FindMove(ctx, reader, object.Spec.Handle, false)
	switch {
	case move != nil:
		return kube.Refuse("it is being moved: wait for localpathmove %s to end", move.Name)
	case object.Spec.Cutover:
		return kube.Refuse("another replica is taking over: wait for that, and see kubectl get localpathreplicas")
	}
	return err
}

// List returns the replicas of one volume or snapshot.
func List(ctx context.Context, reader client.Reader, handle string, snapshot bool) ([]api.LocalPathReplica, error) {
	var list api.LocalPathReplicaList
	err := reader.List(ctx, &list, client.MatchingLabels{DataLabel: Key(handle, snapshot)})
	return list.Items, err
}

// SightingsOn returns what a node reports of one volume or snapshot. The report of a node that is gone no longer counts.
func SightingsOn(node *api.LocalPathNode, handle string, snapshot bool) (found []Sighting) {
	for _, onDisk := range node.Status.Replicas {
		if onDisk.Handle == handle && onDisk.Snapshot == snapshot && node.Spec.GoneSince == nil {
			found = append(found, Sighting{Replica: onDisk.Replica, NodeID: node.Name})
		}
	}
	return found
}

// ByIncarnation parts the facts of a handle, which other data may have had before. The first part has the object and the PVs.
func (f Facts) ByIncarnation() []Facts {
	all := sets.New[string]()
	for _, r := range f.Replicas {
		all.Insert(r.Spec.Incarnation)
	}
	for _, s := range f.Sightings {
		all.Insert(s.Incarnation)
	}

	current := f.incarnation()
	if current == "" && all.Len() == 1 {
		current = sets.List(all)[0]
	}
	parts := []Facts{f.only(current)}
	for _, other := range sets.List(all.Delete(current)) {
		part := f.only(other)
		part.Data, part.PVs, part.IsReplacing, part.Move, part.Pods = nil, nil, false, nil, nil
		parts = append(parts, part)
	}
	return parts
}

func (f Facts) incarnation() (found string) {
	if f.Data != nil {
		found = f.Data.Status.Incarnation
	}
	for _, pv := range f.PVs {
		found = cmp.Or(found, pv.Incarnation)
	}
	return found
}

func (f Facts) only(incarnation string) Facts {
	f.Replicas = slices.DeleteFunc(slices.Clone(f.Replicas), func(r *api.LocalPathReplica) bool { return r.Spec.Incarnation != incarnation })
	f.Sightings = slices.DeleteFunc(slices.Clone(f.Sightings), func(s Sighting) bool { return s.Incarnation != incarnation })
	slices.SortFunc(f.Replicas, func(a, b *api.LocalPathReplica) int { return cmp.Compare(a.Name, b.Name) })
	return f
}

// NewFollower returns the replica that a move adds for a member.
func NewFollower(move *api.LocalPathMove, member api.MoveMember) *api.LocalPathReplica {
	group := string(move.UID)
	if member.Standby != nil {
		group = member.Standby.Group
	}
	return New(move.Status.To.ID, api.Replica{
		ID: followerID(move, member.Handle, member.Snapshot), Handle: member.Handle, Snapshot: member.Snapshot,
		Incarnation: member.Incarnation, PoolUUID: member.To.UUID, Role: api.RoleFollowing, Epoch: member.Epoch,
		Group: group, KeepFor: keepForOf(move),
	})
}

func keepForOf(move *api.LocalPathMove) *metav1.Duration {
	return cmp.Or(move.Spec.KeepFor, &metav1.Duration{Duration: time.Hour})
}

// IsFencedFor reports whether a source has given way to a move's follower, and not to a standby elsewhere.
func IsFencedFor(move *api.LocalPathMove, member api.MoveMember, source *api.LocalPathReplica) bool {
	return source.Spec.Role == api.RoleFenced && source.Spec.Group != "" && areGrouped(source, NewFollower(move, member))
}

// EndsOf picks a member's source and follower from its replicas. Either may be nil.
func EndsOf(move *api.LocalPathMove, member api.MoveMember, all []*api.LocalPathReplica) (source, follower *api.LocalPathReplica) {
	wanted := NewFollower(move, member)
	for _, r := range all {
		switch {
		case r.Name == wanted.Name:
			follower = r
		case r.Spec.PoolUUID != member.From.UUID:
		case areGrouped(r, wanted) || (source == nil && mayServe(r)):
			source = r
		}
	}
	return source, follower
}
