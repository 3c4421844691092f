package agent

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
	"github.com/localpath-csi/localpath/pkg/internal/storage/rollback"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// One object speaks for all of a rollback's volumes, so it is looked at by the clock while the rollback runs.
const rollbackInterval = 500 * time.Millisecond

func isRollingBack(object *api.LocalPathVolume) bool {
	asked, status := object.Spec.Rollback, object.Status.Rollback
	if asked == nil || status == nil || status.RequestUID != asked.Request.UID {
		return asked != nil
	}
	return status.Stage != api.VolumeRollbackSwapped && status.Stage != api.VolumeRollbackFailed
}

func (a *Agent) applyRollback(ctx context.Context, object *api.LocalPathVolume) {
	asked := object.Spec.Rollback
	if asked == nil {
		object.Status.Rollback = nil
	}
	if !isRollingBack(object) {
		return
	}

	spec := rollback.Spec{ID: string(asked.Request.UID)}
	for _, m := range asked.Members {
		member := rollback.Member{Volume: volume.ID(m.Volume), Snapshot: volume.ID(m.Snapshot), Kept: volume.ID(m.Kept)}
		if m.Backup != nil {
			member.Archive = a.backups.Archive(m.Backup.DeepCopy())
		}
		spec.Members = append(spec.Members, member)
	}

	state, err := a.store.Rollbacks.Rollback(ctx, spec)
	status := rollbackStatusOf(state, err, a.hasCommitted(spec))
	status.RequestUID = asked.Request.UID
	object.Status.Rollback = &status
}

func (a *Agent) hasCommitted(spec rollback.Spec) bool {
	// Members are committed in order.
	first := a.store.Rollbacks.RollbackOf(spec.Members[0].Volume)
	return first != nil && first.ID == spec.ID && first.IsCommitted()
}

// rollbackStatusOf never calls a rollback failed that can only go forward.
func rollbackStatusOf(state rollback.State, err error, committed bool) api.VolumeRollbackStatus {
	status := api.VolumeRollbackStatus{Stage: api.VolumeRollbackWorking, Progress: state.Progress}
	for _, uid := range state.Users {
		status.Users = append(status.Users, types.UID(uid))
	}
	if err != nil {
		status.Message = asStored(err.Error())
	}

	mayPass := volume.OutlookOf(err) == volume.MayPass
	switch {
	case err != nil && !mayPass && !committed && state.Stage != record.Committed:
		status.Stage = api.VolumeRollbackFailed
	case state.Stage == record.Staged:
		status.Stage = api.VolumeRollbackStaged
	case state.Stage == record.Swapped:
		status.Stage = api.VolumeRollbackSwapped
	}
	return status
}

// endStaleRollback lets go of a volume whose rollback is no longer asked for.
func (a *Agent) endStaleRollback(ctx context.Context, id volume.ID) error {
	held := a.store.Rollbacks.RollbackOf(id)
	if held == nil || len(held.Members) == 0 {
		return nil
	}

	first, err := kube.Find[api.LocalPathVolume](ctx, a.cached, "", topology.ObjectName(string(held.Members[0])))
	if err != nil {
		return err
	}
	if first != nil && first.Spec.Rollback != nil && string(first.Spec.Rollback.Request.UID) == held.ID {
		return nil
	}
	return a.store.Rollbacks.EndRollback(ctx, id, held.ID)
}
