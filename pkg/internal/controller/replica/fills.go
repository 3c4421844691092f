package replica

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// A waiting volume's source may move, or its driver restart, which no watch here tells of.
const fillInterval = 5 * time.Second

// addFills starts the part whose keys are the names of LocalPathVolumes.
func (r *reconciler) addFills(mgr manager.Manager) error {
	ifFromAfar := func(object *api.LocalPathVolume) string {
		if object.Spec.Request == nil || !object.Spec.Request.SourceAfar {
			return ""
		}
		return object.Name
	}
	return kube.NewController(mgr, "fills", cluster.Workers).
		Watches(&api.LocalPathVolume{}, kube.Name(ifFromAfar)).
		Watches(&api.LocalPathReplica{}, kube.Name(filledBy)).
		Complete(kube.Step(r.fill))
}

func filledBy(object *api.LocalPathReplica) string {
	if object.Spec.Fills == nil {
		return ""
	}
	return object.Spec.Fills.Name
}

// waitsForSource is true until the node has made the volume, or has refused to.
func waitsForSource(object *api.LocalPathVolume) bool {
	if object == nil || object.Spec.Request == nil || !object.Spec.Request.SourceAfar {
		return false
	}
	isOpen := object.Spec.Stage == api.StageRequested && object.Spec.Order == nil
	return isOpen && object.Status.Incarnation == "" && object.Status.Phase != api.PhaseRefused
}

// fill keeps exactly one pair for a volume that waits for its source, and none for any other. Removing one loses
// nothing: what it has received lies in the staging area, and the source is only read.
func (r *reconciler) fill(ctx context.Context, key client.ObjectKey) (again time.Duration, err error) {
	object := cluster.Peek[api.LocalPathVolume](ctx, r.View, key.Name)
	var wanted []*api.LocalPathReplica
	if waitsForSource(object) {
		again, wanted = fillInterval, r.pairFor(ctx, object)
	}

	for _, present := range r.Fills(ctx, key.Name) {
		if wanted == nil || present.Spec.ID != wanted[0].Spec.ID {
			err = errors.Join(err, kube.DeleteByUID(ctx, r, present))
		}
	}

	for _, end := range wanted {
		present, _ := kube.Find[api.LocalPathReplica](ctx, r, "", end.Name)
		if present == nil {
			r.Address(ctx, end)
			err = errors.Join(err, client.IgnoreAlreadyExists(r.Create(ctx, end)))
			continue
		}
		if problem := present.Answer().Problem; problem != nil {
			r.Events.Warn(cluster.ClaimReference(object.Spec.Claim), string(problem.Reason), "The claim waits for its data source. Node %s says: %s",
				present.Spec.NodeName, problem.Message)
		}
		err = errors.Join(err, kube.Change(ctx, r, present, func() { r.Address(ctx, present) }))
	}
	return again, err
}

// pairFor goes by where the source is now. It returns nil if that is nowhere.
func (r *reconciler) pairFor(ctx context.Context, object *api.LocalPathVolume) []*api.LocalPathReplica {
	request := object.Spec.Request
	handle, snapshot := cmp.Or(request.SourceSnapshot, request.SourceVolume), request.SourceSnapshot != ""
	source, _ := replicas.FindData(ctx, r, handle, snapshot) // The cache fails only when the controller is stopping.
	if source == nil {
		r.Events.Warn(cluster.ClaimReference(object.Spec.Claim), string(api.ReasonDataMissing),
			"The data source, %s, is not known to be on any node: if it has been deleted, delete this claim too", handle)
		return nil
	}

	from, to := kube.NodeIDOf(source), kube.NodeIDOf(object)
	id := kube.Digest(string(object.UID), from)
	end := func(role api.Role, nodeID, peerID string) *api.LocalPathReplica {
		return &api.LocalPathReplica{
			ObjectMeta: metav1.ObjectMeta{Name: kube.Digest(id, string(role)), Labels: map[string]string{api.NodeIDLabel: nodeID}},
			Spec: api.ReplicaSpec{
				Replica: api.Replica{ID: id, Handle: handle, Snapshot: snapshot, Role: role},
				Peer:    &api.Peer{NodeID: peerID, Follower: id}, Fills: &api.LocalReference{Name: object.Name, UID: object.UID},
			},
		}
	}
	return []*api.LocalPathReplica{end(api.RoleFollowing, to, from), end(api.RoleServing, from, to)}
}
