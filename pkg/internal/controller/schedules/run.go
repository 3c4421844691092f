package schedules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/plan/schedule"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// sighting is a job's place, as it was a moment ago. A job that only waits is not looked up in each pass.
type sighting struct {
	schedule.Place

	at time.Time
}

// advance takes one pass over a run. It reports whether snapshots are under way.
func (r reconciler) advance(ctx context.Context, s *schedule.Schedule, work *state, now time.Time) (isBusy bool, err error) {
	run := work.run
	if run == nil {
		return false, nil
	}

	run.Jobs = slices.DeleteFunc(run.Jobs, func(job *schedule.Job) bool {
		isDone, reviewErr := r.review(ctx, s, work, job, now)
		err = errors.Join(err, reviewErr)
		return isDone
	})

	turns, areKnown := r.turnsOf(ctx, work)
	if !areKnown {
		return true, err
	}
	for _, job := range run.Jobs {
		place := work.places[job].Place
		if turns.Give(job, place, now) {
			r.begin(ctx, s, work, job, now)
			turns.Count(job, place)
		}
		isBusy = isBusy || len(job.Snapshots) > 0 || job.Problem == ""
	}
	return isBusy, err
}

// turnsOf reports false until each schedule has been looked at, since any may have begun a pause under an earlier leader.
func (r reconciler) turnsOf(ctx context.Context, work *state) (turns *schedule.Turns, areKnown bool) {
	var all api.LocalPathScheduleList
	if r.List(ctx, &all, client.UnsafeDisableDeepCopy) != nil {
		return nil, false
	}

	turns = schedule.NewTurns()
	for _, s := range all.Items {
		other := r.states[s.Name]
		if other == nil {
			return nil, false
		}
		for _, job := range ptr.Deref(other.run, schedule.Run{}).Jobs {
			if other == work {
				turns.Count(job, other.places[job].Place)
			} else {
				turns.CountPause(job, other.places[job].Place)
			}
		}
	}
	return turns, true
}

func (r reconciler) review(ctx context.Context, s *schedule.Schedule, work *state, job *schedule.Job, now time.Time) (isDone bool, err error) {
	if len(job.Snapshots) > 0 || now.Sub(work.places[job].at) > calmInterval {
		if len(job.Snapshots) == 0 {
			job.Claims = slices.DeleteFunc(job.Claims, r.isGone(ctx))
		}
		work.places[job] = sighting{Place: r.placeOf(ctx, job), at: now}
	}
	for i, snapshot := range job.Snapshots {
		if job.Snapshots[i], err = r.readAgain(ctx, snapshot); err != nil {
			return false, err
		}
	}

	switch work.run.Review(job, work.places[job].Place, now) {
	case schedule.Done:
		delete(work.places, job)
		return true, nil
	case schedule.Failed:
		return false, r.fail(ctx, s, job, job.Problem, now)
	case schedule.Going:
	}
	return false, nil
}

// readAgain marks a snapshot that is gone as deleted. With an error, it returns the snapshot as it was.
func (r reconciler) readAgain(ctx context.Context, snapshot *snapshotv1.VolumeSnapshot) (*snapshotv1.VolumeSnapshot, error) {
	// The cache may not show a new one yet.
	for _, reader := range []client.Reader{r, r.Server} {
		now := snapshot.DeepCopy()
		if exists, err := kube.Refresh(ctx, reader, now); exists || err != nil {
			return now, err
		}
	}
	gone := snapshot.DeepCopy()
	gone.DeletionTimestamp = new(metav1.Now())
	return gone, nil
}

func (r reconciler) isGone(ctx context.Context) func(*corev1.PersistentVolumeClaim) bool {
	return func(planned *corev1.PersistentVolumeClaim) bool {
		claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, r, planned.Namespace, planned.Name)
		return err == nil && (claim == nil || claim.UID != planned.UID || claim.DeletionTimestamp != nil)
	}
}

func (r reconciler) placeOf(ctx context.Context, job *schedule.Job) (place schedule.Place) {
	for _, planned := range job.Claims {
		pv := cluster.Peek[corev1.PersistentVolume](ctx, r.View, planned.Spec.VolumeName)
		object := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(kube.HandleOf(pv)))
		if object == nil {
			place.Obstacle = fmt.Sprintf("claim %[1]s has no PV or no volume: see localpath doctor pvc/%[1]s", planned.Name)
			continue
		}

		place.NodeID = kube.NodeIDOf(object)
		state := r.NodeState(ctx, place.NodeID)
		place.IsLost = place.IsLost || state.IsLost()
		switch {
		case state != replicas.Ready:
			place.Obstacle = fmt.Sprintf("node %s is down: the copy is taken when that is back", object.Spec.NodeName)
		case object.Spec.Cutover || object.Spec.Rollback != nil:
			place.Obstacle = fmt.Sprintf("claim %s is being moved or rolled back: the copy is taken after that", planned.Name)
		case object.Status.Phase != api.PhaseReady:
			place.Obstacle = fmt.Sprintf("the volume of claim %[1]s is not ready: see localpath doctor pvc/%[1]s", planned.Name)
		}
	}
	return place
}

// begin starts a try, unless the job's claims or their place have changed since its turn was given.
func (r reconciler) begin(ctx context.Context, s *schedule.Schedule, work *state, job *schedule.Job, now time.Time) {
	if r.placeOf(ctx, job) != work.places[job].Place || slices.ContainsFunc(job.Claims, r.isGone(ctx)) {
		delete(work.places, job) // The next pass looks it up again.
		return
	}

	writer := r.Logging("Asked for a scheduled copy", "its run is due", "schedule", s.Name)
	for _, snapshot := range series.NewRun(job.Claims, s.Spec.Class, s.Marks(job.Unit, work.run.Due), time.Now()) {
		if err := writer.Create(ctx, snapshot); err != nil {
			// If those that were made cannot be deleted, they are refused for lack of their group, and deleted then.
			_ = r.fail(ctx, s, job, fmt.Sprintf("its VolumeSnapshot cannot be made: %v", err), now)
			return
		}
		job.Snapshots = append(job.Snapshots, snapshot)
	}
}

// fail ends a try. Those of its snapshots that are ready stay, as they may be their claims' newest.
func (r reconciler) fail(ctx context.Context, s *schedule.Schedule, job *schedule.Job, problem string, now time.Time) error {
	writer := r.Logging("Deleted a scheduled copy that has failed", problem, "schedule", s.Name)
	for _, snapshot := range job.Snapshots {
		if snapshot.DeletionTimestamp != nil || volumesnapshot.IsReady(snapshot) {
			continue
		}
		if err := kube.Remove(ctx, writer, snapshot); err != nil {
			return err
		}
	}

	for _, claim := range job.Claims {
		r.Events.Warn(claim, "ScheduleFailed", "Schedule %s has no new copy of the claim: %s", s.Name, problem)
	}
	job.Retry(problem, now)
	return nil
}
