package agent

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func (a *Agent) watchSnapshots(mgr manager.Manager) error {
	return kube.NewController(mgr, "snapshots", workers).
		Watches(&api.LocalPathSnapshot{}, kube.Names(func(_ context.Context, s *api.LocalPathSnapshot) []string {
			if s.Spec.Group != nil {
				return s.Spec.Group.Members
			}
			return []string{s.Spec.Handle}
		})).
		WatchesRawSource(&a.snapshots).
		Complete(detaching(a.snapshotStep, a.snapshots.PullAfter))
}

func (a *Agent) snapshotStep(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	ref := snapshotRef(key.Name)
	object, err := kube.Find[api.LocalPathSnapshot](ctx, a.cached, "", topology.ObjectName(key.Name))
	if object == nil {
		a.attempts.forget(ref)
		a.backups.StopUpload(key.Name)
		return 0, err
	}
	if a.Serving() != nil || object.Spec.NodeName != a.NodeName {
		return 0, nil //nolint:nilerr // Regaining its standing queues every object.
	}
	if object.Spec.Order != nil {
		a.backups.StopUpload(key.Name)
	}

	err = kube.ChangeStatus(ctx, a.cached, object, func() {
		info, ready := a.apply(ctx, data{
			ref: ref, maker: makerOf(object), spec: object.Spec.DataSpec, status: &object.Status.DataStatus,
			make: a.snapshotMaker(ctx, object),
		})
		if ready {
			object.Status.Taken = new(metav1.NewTime(info.Created.Truncate(time.Second)))
			object.Status.Used = kube.Quantity(info.Footprint)
		}
		if ready && object.Spec.Backup != nil {
			a.applyBackup(ctx, object)
		}
		setDataReady(&object.Status.Conditions, object.Status.DataStatus)
	})
	if err != nil {
		return 0, err
	}
	return retryAfter(&object.Status.DataStatus), a.dropRefusedCopy(ctx, object)
}

func snapshotRef(handle string) store.Ref { return store.Ref{ID: volume.ID(handle), Snapshot: true} }

func makerOf(object *api.LocalPathSnapshot) maker {
	if group := object.Spec.Group; group != nil {
		return maker{ref: snapshotRef(group.Members[0]), uid: types.UID(group.Handle)}
	}
	return maker{ref: snapshotRef(object.Spec.Handle), uid: object.UID}
}

// snapshotMaker returns nil while the objects of the snapshot's group are still on their way.
func (a *Agent) snapshotMaker(ctx context.Context, object *api.LocalPathSnapshot) func() (store.Info, error) {
	spec := store.SnapshotSpec{AllowTorn: !object.Spec.RequireAtomic, ShortLived: object.Spec.ShortLived}
	handles := []string{object.Spec.Handle}
	if group := object.Spec.Group; group != nil {
		spec.Group, handles = volume.ID(group.Handle), group.Members
	}

	for _, handle := range handles {
		member, _ := kube.Find[api.LocalPathSnapshot](ctx, a.cached, "", topology.ObjectName(handle))
		switch {
		case member == nil && object.Spec.Backup != nil:
			return a.ifTaken(object)
		case member == nil:
			return nil
		case member.Status.Incarnation != "" || member.Spec.Stage != api.StageRequested:
			// The group has been taken, and is never taken again.
			return func() (store.Info, error) { return a.store.Get(snapshotRef(object.Spec.Handle), "") }
		case member.Status.Phase == api.PhaseRefused:
			return refusing(member.Status.Reason, member.Status.Message)
		case member.Spec.Order != nil:
			return refusing(api.ReasonFailed, "another snapshot of its group was deleted before it was taken: take the group again")
		}
		spec.Members = append(spec.Members, store.SnapshotMember{Name: handle, Source: volume.ID(member.Spec.SourceVolume)})
	}

	return func() (store.Info, error) {
		own := slices.Index(handles, object.Spec.Handle)
		if own < 0 {
			return store.Info{}, volume.Errorf(volume.ErrInvalid, "the snapshot is not among the members of its own group")
		}
		infos, err := a.store.Snapshot(ctx, spec)
		if err != nil {
			return store.Info{}, err
		}
		return infos[own], nil
	}
}

// ifTaken is for a backup of whose group another may be uploaded and gone already. It returns nil if this one is not there.
func (a *Agent) ifTaken(object *api.LocalPathSnapshot) func() (store.Info, error) {
	info, err := a.store.Get(snapshotRef(object.Spec.Handle), "")
	if err != nil {
		return nil
	}
	return func() (store.Info, error) { return info, nil }
}

// refusal is one that another object has already had.
type refusal struct {
	reason  api.Reason
	message string
}

func (r refusal) Error() string { return r.message }

func refusing(reason api.Reason, message string) func() (store.Info, error) {
	return func() (store.Info, error) { return store.Info{}, refusal{reason: reason, message: message} }
}
