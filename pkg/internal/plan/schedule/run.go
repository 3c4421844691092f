package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

const (
	// maxTries bounds how often one run pauses a pod.
	maxTries = 3
	rest     = 5 * time.Minute
	// startPatience is how long a snapshot may wait for a node or the snapshot-controller before its copy has begun.
	startPatience = 10 * time.Minute
)

// Run is the work that a schedule owes for one due time. It can be rebuilt from the cluster at any moment.
type Run struct {
	Due time.Time
	// Jobs are those that have not ended well.
	Jobs []*Job
}

// Job is one unit's part of a run.
type Job struct {
	Unit

	// Snapshots are those of the present try. They may be of an earlier run, which then ends first.
	Snapshots []*snapshotv1.VolumeSnapshot
	// Problem is why the job is late, or has failed.
	Problem string

	tries     int
	notBefore time.Time
}

// HasFailed reports whether the job is not tried again before the next run.
func (j *Job) HasFailed() bool { return j.tries >= maxTries && len(j.Snapshots) == 0 }

// HasEnded reports whether nothing is left to try.
func (r *Run) HasEnded() bool {
	return !slices.ContainsFunc(r.Jobs, func(job *Job) bool { return !job.HasFailed() })
}

// EarlierGroups returns the claims that each claim was last copied with, and that are still on its node.
// It takes a schedule's snapshots, and a function that gives the node of a PV.
func EarlierGroups(snapshots []snapshotv1.VolumeSnapshot, nodeOf func(pv string) string) (groups []Use) {
	newest := map[client.ObjectKey]*snapshotv1.VolumeSnapshot{}
	for i := range snapshots {
		snapshot := &snapshots[i]
		key := claimOf(snapshot)
		if other := newest[key]; other == nil || other.CreationTimestamp.Before(&snapshot.CreationTimestamp) {
			newest[key] = snapshot
		}
	}

	type group struct{ namespace, run, node string }
	members := map[group][]string{}
	for claim, snapshot := range newest {
		g := group{claim.Namespace, snapshot.Labels[series.RunLabel], nodeOf(series.VolumeOf(snapshot))}
		members[g] = append(members[g], claim.Name)
	}
	for g, claims := range members {
		groups = append(groups, Use{Namespace: g.namespace, Claims: claims})
	}
	return groups
}

func claimOf(snapshot *snapshotv1.VolumeSnapshot) client.ObjectKey {
	return client.ObjectKey{Namespace: snapshot.Namespace, Name: ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, "")}
}

// Plan returns the run that was due last. However many were missed, that is the only one to make up.
// Snapshots are those that the schedule has taken: what they show to be done is left out, and what has begun goes on.
func (s *Schedule) Plan(now time.Time, units []Unit, snapshots []snapshotv1.VolumeSnapshot) *Run {
	run := &Run{Due: s.Due(now)}
	// After a clock is set back, a copy may be of the next run already.
	latest := s.Runs.Next(now)
	done := sets.New[string]()
	unfinished := map[string][]*snapshotv1.VolumeSnapshot{}
	for i := range snapshots {
		snapshot := &snapshots[i]
		due, pv := series.DueOf(snapshot), series.VolumeOf(snapshot)
		switch {
		case snapshot.DeletionTimestamp != nil:
		case !volumesnapshot.IsReady(snapshot):
			unfinished[snapshot.Namespace+"/"+pv] = append(unfinished[snapshot.Namespace+"/"+pv], snapshot)
		case !due.Before(run.Due) && !due.After(latest) && snapshot.Labels[series.Label] == s.seriesIn(snapshot.Namespace):
			done.Insert(snapshot.Namespace + "/" + pv)
		}
	}

	for _, unit := range units {
		job, isOwed := &Job{Unit: unit}, false
		for _, claim := range unit.Claims {
			key := claim.Namespace + "/" + claim.Spec.VolumeName
			job.Snapshots = append(job.Snapshots, unfinished[key]...)
			isOwed = isOwed || (!done.Has(key) && !claim.CreationTimestamp.After(run.Due))
		}
		if isOwed {
			run.Jobs = append(run.Jobs, job)
		}
	}
	return run
}

// Place is what the cluster says of a job's claims now.
type Place struct {
	NodeID string
	// Obstacle is why no copy can begin now, or "".
	Obstacle string
	// IsLost means that their node will not return.
	IsLost bool
}

// Outcome is what has come of a job's present try.
type Outcome int

const (
	// Going means that the job waits, or its try goes on.
	Going Outcome = iota
	// Done means that the job has nothing left to do.
	Done
	// Failed means that the try's snapshots are to be deleted, since they would keep their claims from being deleted.
	Failed
)

// Review looks at a job whose snapshots have been read again, or whose deleted claims have been taken out if it has none.
// After Failed, the caller deletes them and calls Retry.
func (r *Run) Review(job *Job, place Place, now time.Time) Outcome {
	if len(job.Snapshots) == 0 {
		if len(job.Claims) == 0 {
			return Done
		}
		return Going
	}

	isEarlier := series.DueOf(job.Snapshots[0]).Before(r.Due)
	at := slices.IndexFunc(job.Snapshots, func(s *snapshotv1.VolumeSnapshot) bool { return !volumesnapshot.IsReady(s) })
	if at < 0 {
		job.Snapshots, job.Problem = nil, ""
		if isEarlier {
			return Going
		}
		return Done
	}

	problem, isFinal := problemOf(job.Snapshots[at], place, now)
	if problem == "" && isEarlier {
		problem = "its copy for an earlier run has not ended"
	}
	job.Problem = cmp.Or(problem, job.Problem)
	if isFinal {
		return Failed
	}
	return Going
}

func problemOf(snapshot *snapshotv1.VolumeSnapshot, place Place, now time.Time) (problem string, isFinal bool) {
	news := volumesnapshot.NewsOf(snapshot)
	isStuck := !isTaken(snapshot) && now.Sub(snapshot.CreationTimestamp.Time) > startPatience
	switch {
	case snapshot.DeletionTimestamp != nil:
		return "VolumeSnapshot " + snapshot.Name + " was deleted before it was ready", true
	case news.Phase == api.PhaseRefused:
		return news.Message, true
	case place.Obstacle != "":
		return place.Obstacle, place.IsLost || isStuck
	case news.Phase == api.PhaseUnavailable:
		return news.Message, isStuck
	case news.Phase == "" && isStuck:
		return fmt.Sprintf("VolumeSnapshot %s was not taken up in %s: see that the snapshot-controller runs", snapshot.Name, startPatience), true
	}
	return "", false
}

// isTaken reports whether the snapshot's instant, and so its pause, has passed.
func isTaken(snapshot *snapshotv1.VolumeSnapshot) bool {
	return snapshot.Status != nil && snapshot.Status.CreationTime != nil
}

// Retry ends a try that has failed.
func (j *Job) Retry(problem string, now time.Time) {
	j.tries++
	j.Snapshots, j.Problem, j.notBefore = nil, problem, now.Add(rest)
}

// Inherit puts first the jobs that the earlier run did not get to, and keeps their problems on show until they have a copy.
// After a restart that run is nil, and the status names the first of them.
func (r *Run) Inherit(earlier *Run, missed []api.MissedClaim) {
	problems, ranks := map[client.ObjectKey]string{}, map[client.ObjectKey]int{}
	for _, claim := range missed {
		key := client.ObjectKey{Namespace: claim.Namespace, Name: claim.Name}
		problems[key], ranks[key] = claim.Message, -1
	}
	left := ptr.Deref(earlier, Run{}).Jobs
	for i, job := range left {
		problems[job.Key()] = cmp.Or(job.Problem, "its turn had not come, or its copy not ended, when the next run was due")
		ranks[job.Key()] = i - len(left)
	}

	for _, job := range r.Jobs {
		job.Problem = problems[job.Key()]
	}
	slices.SortStableFunc(r.Jobs, func(a, b *Job) int { return cmp.Compare(ranks[a.Key()], ranks[b.Key()]) })
}
