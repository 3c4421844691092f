package harness

import (
	"context"
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Schedule makes a schedule for the length of the test, which is not due before RunOnce. It is named after the namespace.
func (s *Space) Schedule(class string, changes ...func(*api.ScheduleSpec)) *api.LocalPathSchedule {
	s.T.Helper()
	schedule := &api.LocalPathSchedule{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		Spec:       api.ScheduleSpec{Schedule: DailyAt(time.Now().Add(-time.Hour)), Class: class, Keep: api.Keep{Last: 1}},
	}
	for _, change := range changes {
		change(&schedule.Spec)
	}
	s.Add(schedule)
	s.T.Cleanup(func() { _ = s.Delete(context.Background(), schedule) })
	return schedule
}

// DailyAt returns a cron line that is due at the start of a time's minute, and then not for a day.
func DailyAt(t time.Time) string { return t.UTC().Format("4 15 * * *") }

// RunOnce has a schedule take one run, which is due at once if it has been there for a minute's start since its last run.
func (s *Space) RunOnce(schedule *api.LocalPathSchedule) (due time.Time) {
	s.T.Helper()
	s.Read(s.T, schedule.Name, schedule)
	due = time.Now().Truncate(time.Minute)
	if !due.After(schedule.CreationTimestamp.Time) || !due.After(schedule.Status.LastRun.Time) {
		due = due.Add(time.Minute)
	}
	s.Merge(schedule, `{"spec":{"schedule":%q}}`, DailyAt(due))
	time.Sleep(time.Until(due))
	return due
}

// AwaitRun waits until the run that was due at a time has ended.
func (s *Space) AwaitRun(schedule *api.LocalPathSchedule, due time.Time) {
	s.T.Helper()
	Eventually(s.T, func(c *assert.CollectT) {
		s.Read(c, schedule.Name, schedule)
		assert.True(c, schedule.Status.LastRun.Time.Equal(due), "%+v", schedule.Status)
	})
}

// AwaitCondition waits until a schedule's condition, as its status, reason and message, matches the pattern.
func (s *Space) AwaitCondition(schedule *api.LocalPathSchedule, pattern string) {
	s.T.Helper()
	Eventually(s.T, func(c *assert.CollectT) {
		s.Read(c, schedule.Name, schedule)
		require.Len(c, schedule.Status.Conditions, 1)
		ready := schedule.Status.Conditions[0]
		assert.Regexp(c, pattern, fmt.Sprintf("%s %s %s", ready.Status, ready.Reason, ready.Message))
	})
}
