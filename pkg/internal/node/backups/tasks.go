package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/restic"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	taskWorkers = 4
	// A host that swallows packets would keep restic waiting for minutes.
	testPatience = 20 * time.Second
	// The controller lets no other node begin an init for longer than this.
	initPatience = time.Minute
)

// WatchTasks starts to do the tasks that the manager's cache holds.
func (s *Service) WatchTasks(mgr manager.Manager) error {
	return kube.NewController(mgr, "store-tasks", taskWorkers).
		Watches(&api.LocalPathStoreTask{}, kube.Name(client.Object.GetName)).
		WatchesRawSource(&s.trigger).
		Complete(kube.Step(s.step))
}

func (s *Service) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	task, err := kube.Find[api.LocalPathStoreTask](ctx, s.Client, "", key.Name)
	if err != nil {
		return 0, err
	}
	if task == nil || task.Spec.NodeName != s.NodeName || task.Status.Ended != nil {
		s.tasks.stop(key.Name)
		return 0, nil
	}

	spec := *task.Spec.DeepCopy()
	state := s.tasks.follow(ctx, task.Name, task.UID, func(ctx context.Context, r *run[api.StoreTaskStatus]) (api.StoreTaskStatus, error) {
		status, err := s.do(ctx, spec, r.troubled)
		if err != nil && spec.Action == api.StoreForget && volume.OutlookOf(err) == volume.MayPass {
			return status, err
		}
		status.Phase, status.Ended = api.TaskDone, new(metav1.Now())
		if err != nil {
			status.Phase, status.Reason, status.Message = api.TaskFailed, convert.ReasonOf(err), err.Error()
		}
		return status, nil
	})

	status := api.StoreTaskStatus{Phase: api.TaskWorking}
	switch {
	case state.Result != nil:
		status = *state.Result
	case state.Problem != nil:
		status = api.StoreTaskStatus{Phase: api.TaskRetrying, Reason: convert.ReasonOf(state.Problem), Message: state.Problem.Error()}
	}
	status.NodeName = s.NodeName
	status.Conditions = task.Status.Conditions
	return 0, kube.ChangeStatus(ctx, s.Client, task, func() {
		task.Status = *status.DeepCopy()
		reason := cmp.Or(string(status.Reason), string(status.Phase))
		kube.SetReady(&task.Status.Conditions, status.Phase == api.TaskDone, reason, status.Message)
	})
}

func (s *Service) do(ctx context.Context, spec api.StoreTaskSpec, troubled func(error)) (status api.StoreTaskStatus, err error) {
	in := func(l lane, work func(opened) error) error { return s.inStore(ctx, spec.Store, l, troubled, work) }
	switch spec.Action {
	case api.StoreInit:
		err = within(ctx, initPatience, func(ctx context.Context) error {
			return s.inStore(ctx, spec.Store, toLook, troubled, func(o opened) error {
				if err := o.settings.CheckNew(); err != nil {
					return volume.Errorf(volume.ErrStore, "%w", err)
				}
				_, err := o.create(ctx, catalogue)
				return err
			})
		})
		s.uploads.hurry()
	case api.StoreTest:
		err = in(toLook, func(o opened) error { return within(ctx, testPatience, o.test) })
	case api.StoreList:
		err = in(toLook, func(o opened) error { return o.list(ctx, spec, &status) })
	case api.StoreCheck:
		err = in(toRead, func(o opened) error { return o.noteDamage(ctx, spec.Volume, spec.Snapshot, o.check(ctx, spec)) })
	case api.StoreForget:
		err = in(toWrite, func(o opened) error { return o.forget(ctx, spec) })
	default:
		err = volume.Errorf(volume.ErrUnsupported, "action %q is unknown to this node's release: upgrade it", spec.Action)
	}
	return status, err
}

func within(ctx context.Context, patience time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := work(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return volume.Errorf(volume.ErrStore, "the host is unreachable or too slow, as it has not answered in %s: "+
			"see that the server runs, and that node pods may reach it", patience)
	}
	return err
}

func (o opened) test(ctx context.Context) error {
	err := o.write(ctx, catalogue, func(r restic.Repository) error { return r.TestWriting(ctx) })
	if errors.Is(err, restic.ErrNoRepository) {
		return o.explainNoCatalogue()
	}
	return err
}

func (o opened) check(ctx context.Context, spec api.StoreTaskSpec) error {
	found, err := o.backupsIn(ctx, spec.Volume, backup.SnapshotTag(spec.Snapshot))
	if len(found) == 0 {
		if err != nil {
			return o.explainMissing(ctx, err)
		}
		return volume.Errorf(volume.ErrBadBackup, "the backup is MISSING from repository %s: use another one", spec.Volume)
	}

	// A backup that was uploaded again after a crash is there twice, and its content may name either.
	for _, b := range found {
		if err := o.readBack(ctx, b); err != nil {
			return err
		}
	}
	return o.noteWhole(ctx, spec.Snapshot)
}

// forget also removes what the backup's failed tries have left.
func (o opened) forget(ctx context.Context, spec api.StoreTaskSpec) error {
	err := o.write(ctx, spec.Volume, func(r restic.Repository) error {
		if err := removeSnapshots(ctx, r, backup.SnapshotTag(spec.Snapshot)); err != nil {
			return err
		}
		return freeRoom(ctx, r)
	})
	if !errors.Is(err, restic.ErrNoRepository) {
		return err
	}
	// That there is nothing to delete is known only if this is the store, and not a place at which it is not mounted.
	if _, err := o.readCatalogue(ctx); !errors.Is(err, volume.ErrBadBackup) {
		return err
	}
	return nil
}

// removeSnapshots looks afterwards, since restic reports no error if the store refuses.
func removeSnapshots(ctx context.Context, r restic.Repository, tag string) error {
	snapshots, err := r.Snapshots(ctx, tag)
	if err != nil || len(snapshots) == 0 {
		return err
	}
	var ids []string
	for _, snapshot := range snapshots {
		ids = append(ids, snapshot.ID)
	}
	refusal := r.Forget(ctx, ids)
	if refusal != nil && !errors.Is(refusal, restic.ErrRefused) {
		return refusal
	}

	left, err := r.Snapshots(ctx, tag)
	if err != nil || len(left) == 0 {
		return err
	}
	return volume.Errorf(volume.ErrUnsupported, "the backup is NOT deleted, since the store lets nothing be deleted, as an append-only one does: "+
		"to free its room, run restic forget --prune %s on that repository, from a machine that may delete", strings.Join(ids, " "))
}

func freeRoom(ctx context.Context, r restic.Repository) error {
	err := r.Prune(ctx)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, volume.ErrBadBackup):
		return fmt.Errorf("the backup is deleted, but its room is freed only with the last damaged backup of its volume: "+
			"check the others, and delete those that fail: %w", err)
	}
	// A store that is too full to repack in has room after this, for the next try.
	_ = r.PruneInPlace(ctx)
	return fmt.Errorf("free the backup's room: %w", err)
}
