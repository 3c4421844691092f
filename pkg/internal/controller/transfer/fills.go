package transfer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// A waiting volume's source may move, which no watch here tells of.
const fillInterval = 5 * time.Second

// addFills starts the part whose keys are the names of LocalPathVolumes.
func (j job) addFills(mgr manager.Manager) error {
	ifFromAfar := func(object *api.LocalPathVolume) string {
		if object.Spec.Request == nil || !object.Spec.Request.SourceAfar {
			return ""
		}
		return object.Name
	}
	return kube.NewController(mgr, "fills", cluster.Workers).
		Watches(&api.LocalPathVolume{}, kube.Name(ifFromAfar)).
		Watches(&api.LocalPathTransfer{}, kube.Name(filledBy)).
		Complete(kube.Step(j.fill))
}

func filledBy(object *api.LocalPathTransfer) string {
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
func (j job) fill(ctx context.Context, key client.ObjectKey) (again time.Duration, err error) {
	object := cluster.Peek[api.LocalPathVolume](ctx, j.View, key.Name)
	var wanted []*api.LocalPathTransfer
	if waitsForSource(object) {
		again, wanted = fillInterval, j.pairFor(ctx, object)
	}

	all := j.Transfers(ctx)
	for i := range all {
		present := &all[i]
		if filledBy(present) == key.Name && (wanted == nil || present.Spec.ID != wanted[0].Spec.ID) {
			err = errors.Join(err, kube.DeleteByUID(ctx, j, present))
		}
	}

	for _, end := range wanted {
		present := cluster.Peek[api.LocalPathTransfer](ctx, j.View, end.Name)
		if present == nil {
			err = errors.Join(err, client.IgnoreAlreadyExists(j.Create(ctx, end)))
		} else if problem := kube.AnswerOf(present).Problem; problem != nil {
			j.Events.Warn(cluster.ClaimReference(object.Spec.Claim), string(problem.Reason), "The claim waits for its data source. Node %s says: %s",
				present.Spec.NodeName, problem.Message)
		}
	}
	return again, err
}

// pairFor goes by where the source is now. It returns nil if that is nowhere.
func (j job) pairFor(ctx context.Context, object *api.LocalPathVolume) []*api.LocalPathTransfer {
	request := object.Spec.Request
	spec := api.TransferSpec{
		Step: api.StepCopy, Handle: cmp.Or(request.SourceSnapshot, request.SourceVolume), Snapshot: request.SourceSnapshot != "",
		Fills: &api.LocalReference{Name: object.Name, UID: object.UID},
	}

	var from string
	if source := cluster.Peek[api.LocalPathSnapshot](ctx, j.View, topology.ObjectName(spec.Handle)); source != nil && spec.Snapshot {
		from = kube.NodeIDOf(source)
	}
	if source := cluster.Peek[api.LocalPathVolume](ctx, j.View, topology.ObjectName(spec.Handle)); source != nil && !spec.Snapshot {
		from = kube.NodeIDOf(source)
	}
	if from == "" {
		j.Events.Warn(cluster.ClaimReference(object.Spec.Claim), string(api.ReasonDataMissing),
			"The data source, %s, is not known to be on any node: if it has been deleted, delete this claim too", spec.Handle)
		return nil
	}

	to := kube.NodeIDOf(object)
	spec.ID = kube.Digest(string(object.UID), from)
	sender, receiver := spec, spec
	sender.End, receiver.End = api.TransferSender, api.TransferReceiver
	return []*api.LocalPathTransfer{j.NewTransfer(ctx, to, from, receiver), j.NewTransfer(ctx, from, to, sender)}
}
