package agent

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/archive"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Volumes are queued by handle, since a volume that moved away leaves an order under another name.
func (a *Agent) watchVolumes(ctx context.Context, mgr manager.Manager) error {
	if err := kube.Index(ctx, mgr, byHandle, func(v *api.LocalPathVolume) []string { return []string{v.Spec.Handle} }); err != nil {
		return err
	}
	return kube.NewController(mgr, "volumes", workers).
		Watches(&api.LocalPathVolume{}, kube.Names(func(_ context.Context, v *api.LocalPathVolume) []string {
			if v.Spec.Request != nil && v.Status.Phase == "" {
				return append([]string{v.Spec.Handle}, v.Spec.Request.Companions...)
			}
			return []string{v.Spec.Handle}
		})).
		WatchesRawSource(&a.volumes).
		Complete(detaching(a.volumeStep, a.volumes.PullAfter))
}

func (a *Agent) volumeStep(ctx context.Context, key client.ObjectKey) (again time.Duration, err error) {
	var objects api.LocalPathVolumeList
	if err := a.cached.List(ctx, &objects, client.MatchingFields{byHandle: key.Name}); err != nil || a.Serving() != nil {
		return 0, err
	}
	if len(objects.Items) == 0 {
		a.attempts.forget(store.Ref{ID: volume.ID(key.Name)})
	}
	for i := range objects.Items {
		object := &objects.Items[i]
		// After a rename, the admission policy takes our status only once the controller has caught up.
		if object.Spec.NodeName != a.NodeName {
			continue
		}
		err = errors.Join(err, a.endStaleRollback(ctx, volume.ID(key.Name)))
		err = errors.Join(err, kube.ChangeStatus(ctx, a.cached, object, func() {
			a.applyRollback(ctx, object)
			a.applyVolume(ctx, object)
			setDataReady(&object.Status.Conditions, object.Status.DataStatus)
		}))
		again = max(again, retryAfter(&object.Status.DataStatus))
		if object.Status.GrowthProblem != "" {
			again = problemInterval
		}
		if isRollingBack(object) {
			again = rollbackInterval
		}
	}
	return again, err
}

func (a *Agent) applyVolume(ctx context.Context, object *api.LocalPathVolume) {
	status, id := &object.Status, volume.ID(object.Spec.Handle)
	info, ready := a.apply(ctx, data{
		claim: volume.Claim{Namespace: object.Spec.Claim.Namespace, Name: object.Spec.Claim.Name},
		ref:   store.Ref{ID: id}, maker: maker{ref: store.Ref{ID: id}, uid: object.UID},
		spec: object.Spec.DataSpec, status: &status.DataStatus,
		make: a.volumeMaker(ctx, object),
	})
	status.GrowthProblem = ""
	if !ready {
		return
	}

	wanted := object.Spec.Size.Value()
	if wanted > info.Size || info.Growing {
		grown, err := a.store.Grow(ctx, id, wanted)
		if err != nil {
			status.GrowthProblem = err.Error()
		}
		if grown.Size > 0 {
			info = grown
			reportReady(&status.DataStatus, info)
		}
	}
	status.Enforced, status.Growing, status.Recipe = &info.Enforced, info.Growing, nil
	if object.Spec.Orphaned {
		status.Recipe = new(convert.RecipeOf(info.Recipe))
	}
	reportUse(status, info)
}

// reportUse writes what a volume holds only if that has drifted by a twentieth, or has passed its size.
func reportUse(status *api.VolumeStatus, info store.Info) {
	drift := max(info.Stored-status.Used.Value(), status.Used.Value()-info.Stored)
	if (info.Stored > 0 && drift > max(info.Stored/20, volume.MiB)) || (info.OverSize() && status.Used.Value() <= info.Size) || info.Stopped {
		status.Used = kube.Quantity(volume.RoundUp(info.Stored, volume.MiB))
	}
	if info.OverSize() {
		info.Used = status.Used.Value()
		status.Reason, status.Message = api.ReasonOverSize, info.OverSizeMessage()
		if info.Stopped {
			status.Reason = api.ReasonStopped
		}
	}
}

// volumeMaker returns nil while the objects of the volume's companions are still on their way.
func (a *Agent) volumeMaker(ctx context.Context, object *api.LocalPathVolume) func() (store.Info, error) {
	if object.Spec.Request == nil || object.Spec.Stage != api.StageRequested {
		return nil
	}
	var companions []volume.Spec
	for _, handle := range object.Spec.Request.Companions {
		other, _ := kube.Find[api.LocalPathVolume](ctx, a.cached, "", topology.ObjectName(handle))
		if other == nil || other.Spec.Order != nil {
			return nil
		}
		if other.Spec.Request != nil && other.Spec.Stage == api.StageRequested {
			if spec, err := convert.SpecOf(other); err == nil {
				companions = append(companions, spec)
			}
		}
	}
	return func() (store.Info, error) {
		spec, err := convert.SpecOf(object)
		if err != nil {
			return store.Info{}, err
		}
		var from *archive.Archive
		if b := object.Spec.Request.SourceBackup; b != nil {
			from = a.backups.Archive(b.DeepCopy())
		}

		info, err := a.store.CreateFrom(ctx, from, spec, companions...)
		owned, isOwned := errors.AsType[store.OwnedError](err)
		if !isOwned || !a.isOrphan(ctx, owned.Info) {
			return info, err
		}

		if err := a.store.Delete(ctx, owned.Ref, store.Order{Incarnation: owned.Incarnation, Disown: true}); err != nil {
			return store.Info{}, err
		}
		return a.store.CreateFrom(ctx, from, spec, companions...)
	}
}

// isOrphan reports whether a volume's directory is free for another: it has no PV, or neither a claim nor data.
func (a *Agent) isOrphan(ctx context.Context, owner store.Info) bool {
	name := topology.ObjectName(string(owner.ID))
	object, objectErr := kube.Find[api.LocalPathVolume](ctx, a.cached, "", name)
	pv, pvErr := kube.Find[corev1.PersistentVolume](ctx, a.server, "", name)
	if pv != nil {
		return pv.Status.Phase == corev1.VolumeReleased && errors.Is(owner.Problem, volume.ErrDataLost)
	}
	return objectErr == nil && pvErr == nil && (object == nil || object.Spec.Orphaned)
}
