package backups

import (
	"cmp"
	"context"
	"errors"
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
		err = in(toCheck, func(o opened) error { return o.noteDamage(ctx, spec.Volume, spec.Snapshot, o.check(ctx, spec)) })
	case api.StoreForget:
		leave := s.joinDeletions(spec)
		defer leave()
		err = in(toWrite, func(o opened) error { return o.forget(ctx, spec, leave) })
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
