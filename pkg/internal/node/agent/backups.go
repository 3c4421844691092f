package agent

import (
	"context"
	"os/exec"
	"path/filepath"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/node/backups"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
)

// prepareBackups leaves them off if this node cannot run restic.
func (a *Agent) prepareBackups(mgr manager.Manager) (err error) {
	path, missing := exec.LookPath(a.Restic)
	a.hasRestic = missing == nil && store.HasImages
	a.backups, err = backups.New(backups.Options{
		Program: restic.Program{Path: path, Host: a.State.ID(), TempDir: filepath.Join(a.State.Dir(), "packs")},
		Client:  a.cached, Server: a.server, NodeName: a.NodeName, Namespace: a.Namespace,
		Store: a.store, Changed: a.snapshots.Pull, Log: a.Log,
	})
	if err != nil || !a.hasRestic {
		return err
	}
	return a.backups.WatchTasks(mgr)
}

// applyBackup keeps a snapshot from being Ready until it is in its store.
func (a *Agent) applyBackup(ctx context.Context, object *api.LocalPathSnapshot) {
	status := &object.Status
	if status.Backup != nil {
		return
	}

	state := a.backups.Upload(ctx, object)
	switch {
	case state.Result != nil:
		status.Backup = state.Result.DeepCopy()
		a.observe("Backup", "OK", time.Since(status.Backup.Taken.Time))
	case state.IsFinal:
		reportProblem(&status.DataStatus, api.PhaseRefused, state.Problem)
	case state.Problem != nil:
		status.Phase, status.Reason, status.Message = api.PhaseUnavailable, convert.ReasonOf(state.Problem), asStored(state.Problem.Error())
	default:
		status.Phase, status.Progress, status.Message = api.PhaseCopying, state.Percent, "uploading to store "+object.Spec.Backup.Store
	}
}

// dropRefusedCopy frees the room of a copy that was made only for an upload, and will never be uploaded.
func (a *Agent) dropRefusedCopy(ctx context.Context, object *api.LocalPathSnapshot) error {
	status := object.Status
	if object.Spec.Backup == nil || status.Phase != api.PhaseRefused || status.Incarnation == "" {
		return nil
	}
	return a.store.Delete(ctx, snapshotRef(object.Spec.Handle), store.Order{Incarnation: status.Incarnation, PoolUUID: status.PoolUUID})
}
