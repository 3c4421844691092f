package schedules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/stores"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/schedule"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
)

// checkRetry is for a store that was away.
const checkRetry = time.Hour

// checks is the reading back of one schedule's backups. What is left to read is known from when each was last read.
type checks struct {
	due time.Time
	// The first of the queue are being read.
	queue []api.Backup
	// problem is why a backup could not be read, and failedAt when that was.
	problem  string
	failedAt time.Time
}

// check takes one pass, and reports whether backups are being read.
func (r reconciler) check(ctx context.Context, s *schedule.Schedule, c *checks, now time.Time) (isBusy bool, err error) {
	if s.Checks == nil {
		return false, nil
	}
	due := s.Checks.Latest(s.CreationTimestamp.Time, now)
	isRetry := c.problem != "" && now.Sub(c.failedAt) > checkRetry
	if len(c.queue) == 0 && (!due.Equal(c.due) || isRetry) {
		queue, err := r.unchecked(ctx, s, due)
		if err != nil {
			return false, err
		}
		*c = checks{due: due, queue: queue}
	}
	if len(c.queue) == 0 {
		return false, nil
	}

	// A backup is read by its volume's node, so more nodes can read more.
	const widest = 32
	width := min(len(r.AllDisks(ctx))+1, widest, len(c.queue))
	reading := slices.DeleteFunc(slices.Clone(c.queue[:width]), func(b api.Backup) bool {
		hasEnded, followErr := r.follow(ctx, c, &b, now)
		err = errors.Join(err, followErr)
		return hasEnded
	})
	c.queue = c.queue[width-len(reading):]
	copy(c.queue, reading)
	return true, err
}

// unchecked returns the schedule's backups that have not been read since a time, the newest first.
func (r reconciler) unchecked(ctx context.Context, s *schedule.Schedule, since time.Time) (queue []api.Backup, err error) {
	var contents snapshotv1.VolumeSnapshotContentList
	err = r.List(ctx, &contents, client.MatchingLabels{series.ScheduleLabel: s.Name}, client.UnsafeDisableDeepCopy)
	for _, held := range backup.All(contents.Items) {
		if held.Taken.Time.Before(since) && held.Checked.Time.Before(since) {
			queue = append(queue, held.Backup)
		}
	}
	return queue, err
}

// follow has one backup read, and records what has come of that.
func (r reconciler) follow(ctx context.Context, c *checks, b *api.Backup, now time.Time) (hasEnded bool, err error) {
	handle := backup.HandleOf(b)
	var contents snapshotv1.VolumeSnapshotContentList
	err = r.List(ctx, &contents, client.MatchingFields{cluster.ContentsByHandle: b.Snapshot}, client.UnsafeDisableDeepCopy)
	if err != nil || len(backup.All(contents.Items)) == 0 {
		return err == nil, err // It has been pruned, and would be found missing.
	}

	task, err := stores.Check(ctx, r.Logging("Asked to read a backup back", "its schedule's check is due"), handle)
	if task == nil || task.Status.Ended == nil {
		return false, err
	}

	isDamaged := task.Status.Reason == api.ReasonBackupDamaged
	if failure := backup.FailureOf(task.Status); failure != nil && !isDamaged {
		c.problem, c.failedAt = fmt.Sprintf("backup %s/%s could not be read back: %v", b.Claim.Namespace, b.Name, failure), now
		return true, kube.DeleteByUID(ctx, r, task)
	}
	if err := backup.NoteCheck(ctx, r, handle, isDamaged); err != nil {
		return false, err
	}
	if claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, b.Claim.Namespace, b.Claim.Name); claim != nil && isDamaged {
		r.Events.Warn(claim, "BackupDamaged", "Backup %s could not be read whole, and others of the claim may share the damage: "+
			"take a new backup, which mends the repository. %v", b.Name, backup.FailureOf(task.Status))
	}
	return true, kube.DeleteByUID(ctx, r, task)
}
