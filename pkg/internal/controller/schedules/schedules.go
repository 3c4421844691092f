// Package schedules carries out LocalPathSchedules: it makes their VolumeSnapshots, and has their backups read back.
// It deletes only snapshots that have failed. Package retention prunes.
package schedules

import (
	"context"
	"errors"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/schedule"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

const (
	// busyInterval is for a schedule with snapshots under way, which it looks at by the clock.
	busyInterval = 500 * time.Millisecond
	// calmInterval is for one that only waits. It also bounds how long a jump of the clock goes unseen.
	calmInterval = 15 * time.Second
	// maxMissed keeps the status small.
	maxMissed = 20
)

// reconciler has one worker, so that each schedule sees what the others have begun.
type reconciler struct {
	*cluster.View

	// states has the work of each schedule by name. A new leader rebuilds it from the cluster.
	states map[string]*state
}

type state struct {
	uid        types.UID
	generation int64
	// run is nil unless one is under way.
	run    *schedule.Run
	places map[*schedule.Job]sighting
	checks checks
}

// Add registers the reconcilers.
func Add(mgr manager.Manager, view *cluster.View, shipped Shipped) error {
	if err := addShipper(mgr, view, shipped); err != nil {
		return err
	}
	r := reconciler{View: view, states: map[string]*state{}}
	return kube.NewController(mgr, "schedules", 1).
		Watches(&api.LocalPathSchedule{}, kube.Name(client.Object.GetName), cluster.Changes(client.Object.GetGeneration)).
		Complete(kube.Step(r.step))
}

func (r reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	object, err := kube.Find[api.LocalPathSchedule](ctx, r, "", key.Name)
	if object == nil {
		delete(r.states, key.Name)
		return 0, err
	}
	s, invalid := r.parse(ctx, object)
	if errors.Is(invalid, errStarting) {
		return time.Second, nil
	}
	if invalid != nil {
		r.states[key.Name] = &state{}
		return time.Second, r.report(ctx, object, object.Status, "Invalid", invalid.Error())
	}

	work := r.states[key.Name]
	if work == nil || work.uid != object.UID || work.generation != object.Generation {
		work = &state{uid: object.UID, generation: object.Generation}
		r.states[key.Name] = work
	}

	now := time.Now()
	if err := r.plan(ctx, s, work, now); err != nil {
		return 0, err
	}
	isRunning, runErr := r.advance(ctx, s, work, now)
	isChecking, checkErr := r.check(ctx, s, &work.checks, now)
	if err := errors.Join(runErr, checkErr, r.reportWork(ctx, s, work, now)); err != nil {
		return 0, err
	}

	if isRunning || isChecking {
		return busyInterval, nil
	}
	return min(calmInterval, s.Runs.Next(now).Sub(now)), nil
}

var errStarting = errors.New("the controller is starting")

func (r reconciler) parse(ctx context.Context, object *api.LocalPathSchedule) (*schedule.Schedule, error) {
	s, err := schedule.Parse(object)
	if err != nil {
		return nil, err
	}
	if !r.HasSnapshotAPI.Load() {
		if isInstalled, err := kube.HasCRDs(ctx, r, cluster.SnapshotCRDs...); isInstalled || err != nil {
			return nil, errStarting
		}
		return nil, volumesnapshot.ErrNoAPI
	}
	return s, schedule.CheckClass(s.Spec.Class, cluster.Peek[snapshotv1.VolumeSnapshotClass](ctx, r.View, s.Spec.Class))
}

func (r reconciler) reportWork(ctx context.Context, s *schedule.Schedule, work *state, now time.Time) error {
	next := s.Status
	next.NextRun = metav1.NewTime(s.Runs.Next(now))
	reason, message := "Waiting", "waiting for the next run"
	if run := work.run; run != nil {
		next.Missed, next.MissedCount = missedIn(run)
		if run.HasEnded() {
			next.LastRun = metav1.NewTime(run.Due)
		} else {
			reason, message = "Running", "taking the copies that were due at "+run.Due.Format(time.RFC3339)
		}
	}

	switch {
	case next.MissedCount > 0:
		first := next.Missed[0]
		reason = "Missed"
		message = fmt.Sprintf("claims that lack their copy: %d. The first is %s/%s: %s", next.MissedCount, first.Namespace, first.Name, first.Message)
	case work.checks.problem != "":
		reason, message = "CheckFailed", work.checks.problem
	}
	return r.report(ctx, s.LocalPathSchedule, next, reason, message)
}

func missedIn(run *schedule.Run) (first []api.MissedClaim, count int32) {
	const longest = 1000
	for _, job := range run.Jobs {
		if job.Problem == "" {
			continue
		}
		for _, claim := range job.Claims {
			if count++; count <= maxMissed {
				first = append(first, api.MissedClaim{Namespace: claim.Namespace, Name: claim.Name, Message: volume.Shorten(job.Problem, longest)})
			}
		}
	}
	return first, count
}

func (r reconciler) report(ctx context.Context, object *api.LocalPathSchedule, next api.ScheduleStatus, reason, message string) error {
	isReady := reason == "Waiting" || reason == "Running"
	if reason == "Invalid" || reason == "CheckFailed" {
		r.Events.Warn(object, reason, "%s", message)
	}
	return kube.ChangeStatus(ctx, r, object, func() {
		object.Status = next
		kube.SetReady(&object.Status.Conditions, isReady, reason, message)
	})
}
