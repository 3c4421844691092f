package schedule

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func objectOf(spec api.ScheduleSpec) *api.LocalPathSchedule {
	spec.Schedule, spec.Check = cmp.Or(spec.Schedule, "0 3 * * *"), cmp.Or(spec.Check, "0 12 * * 0")
	return &api.LocalPathSchedule{ObjectMeta: metav1.ObjectMeta{Name: "nightly", CreationTimestamp: metav1.NewTime(start)}, Spec: spec}
}

func parsed(t *testing.T, spec api.ScheduleSpec) *Schedule {
	t.Helper()
	s, err := Parse(objectOf(spec))
	require.NoError(t, err)
	return s
}

func claimNamed(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, CreationTimestamp: metav1.NewTime(start)},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "pv-" + name},
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	odd := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: "Is"}}}
	for want, spec := range map[string]api.ScheduleSpec{
		`schedule "0 0 3 \* \* \*" cannot be read`: {Schedule: "0 0 3 * * *"},
		`schedule "0 25 \* \* \*" cannot be read`:  {Schedule: "0 25 * * *"},
		`names no time of any day`:                 {Schedule: "0 0 30 2 *"},
		`schedule "@every 1h" names no time`:       {Schedule: "@every 1h"},
		`schedule "@triggered" `:                   {Schedule: "@triggered"},
		`put that in timeZone`:                     {Schedule: "CRON_TZ=UTC 0 3 * * *"},
		`timeZone "CEST" is unknown`:               {TimeZone: "CEST"},
		`timeZone "Local" is unknown`:              {TimeZone: "Local"},
		`check "weekly" cannot be read`:            {Check: "weekly"},
		`correct the selector`:                     {Selector: odd},
		`correct the namespaceSelector`:            {NamespaceSelector: odd},
	} {
		_, err := Parse(objectOf(spec))
		require.Error(t, err, want)
		require.Regexp(t, want, err.Error())
	}
}

func TestLinesMeanWhatTheyDoInACronJob(t *testing.T) {
	for line, want := range map[string]string{
		"0 3 * * *": "2026-01-01T03:00:00Z", " 0\t3 * * *\r\n": "2026-01-01T03:00:00Z", "@daily": "2026-01-02T00:00:00Z",
		"0 0 13 * FRI": "2026-01-02T00:00:00Z", "0 0 * * 7": "2026-01-04T00:00:00Z", "0 0 29 2 *": "2028-02-29T00:00:00Z",
	} {
		require.Equal(t, want, parsed(t, api.ScheduleSpec{Schedule: line}).Runs.Next(start).Format(time.RFC3339), line)
	}
}

func TestANightlyRunComesOnceOnTheDaysWhenTheClocksChange(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe"} {
		for _, line := range []string{"0 0 * * *", "30 1 * * *", "15 2 * * *", "30 23 * * *"} {
			runs := parsed(t, api.ScheduleSpec{Schedule: line, TimeZone: zone}).Runs
			next := runs.Next(start)
			for range 365 {
				later := runs.Next(next)
				require.InDelta(t, 24, later.Sub(next).Hours(), 1.01, "%s in %s, after %s", line, zone, next)
				require.True(t, next.Equal(runs.Latest(start, later.Add(-time.Second))), "%s in %s, before %s", line, zone, later)
				next = later
			}
		}
	}
}

func TestNoRunIsDueFromBeforeTheScheduleWasMade(t *testing.T) {
	s := parsed(t, api.ScheduleSpec{})
	require.Zero(t, s.Due(start.Add(time.Hour)))
	require.Zero(t, s.Due(start.Add(-time.Hour)))
	require.Equal(t, start.AddDate(3, 0, 0).Add(3*time.Hour), s.Due(start.AddDate(3, 0, 1)))
}

func TestTheCopiesOfADeletedClaimStayForTheLongestTier(t *testing.T) {
	const day = 24 * time.Hour
	linger := func(spec api.ScheduleSpec) time.Duration {
		return parsed(t, spec).Marks(unitOf("data"), start).Rule.Linger.Duration
	}
	require.Equal(t, 28*day, linger(api.ScheduleSpec{Keep: api.Keep{Daily: 7, Weekly: 4}}))
	require.Equal(t, 3*day, linger(api.ScheduleSpec{Keep: api.Keep{Last: 3}}))
	require.Equal(t, 14*day, linger(api.ScheduleSpec{Schedule: "@weekly", Keep: api.Keep{Daily: 2}}))
}

func TestClaimsThatAreUsedTogetherShareAnInstant(t *testing.T) {
	var claims []*corev1.PersistentVolumeClaim
	for _, name := range strings.Fields("a b c d e f g h") {
		claims = append(claims, claimNamed(name))
	}
	uses := []Use{
		{Namespace: "shop", Claims: []string{"b", "a", "foreign"}, Owner: "one"},
		{Namespace: "shop", Claims: []string{"c", "b"}},
		{Namespace: "shop", Claims: []string{"d"}, Owner: "two"},
		{Namespace: "other", Claims: []string{"d", "h"}, Owner: "three"},
	}
	earlier := []Use{{Namespace: "shop", Claims: []string{"d", "e"}}, {Namespace: "shop", Claims: []string{"f", "g"}}}

	var got []string
	for _, unit := range Units(claims, uses, earlier) {
		names := ""
		for _, claim := range unit.Claims {
			names += claim.Name
		}
		got = append(got, fmt.Sprint(names, unit.Owners))
	}
	require.Equal(t, []string{"abc[one]", "d[two]", "e[]", "fg[]", "h[]"}, got)
}

func TestOneNamespaceCannotTakeAllOfANodesTurns(t *testing.T) {
	turns, here := NewTurns(), Place{NodeID: "a"}
	uploading := []*snapshotv1.VolumeSnapshot{{Status: &snapshotv1.VolumeSnapshotStatus{CreationTime: new(metav1.Now())}}}
	jobIn := func(namespace string) *Job {
		claim := claimNamed("data")
		claim.Namespace = namespace
		return &Job{Unit: Unit{Claims: []*corev1.PersistentVolumeClaim{claim}}}
	}

	var begun []string
	for _, namespace := range strings.Fields("big big big small other") {
		if job := jobIn(namespace); turns.Give(job, here, start) {
			job.Snapshots = uploading
			turns.Count(job, here)
			begun = append(begun, namespace)
		}
	}
	require.Equal(t, []string{"big", "big", "small"}, begun)
}

func unitOf(claim string) Unit {
	return Unit{Claims: []*corev1.PersistentVolumeClaim{claimNamed(claim)}}
}

func TestAnotherSchedulesUploadsHoldUpNothingButItsPausesDo(t *testing.T) {
	turns, here := NewTurns(), Place{NodeID: "a"}
	uploading := &Job{Unit: unitOf("data"), Snapshots: []*snapshotv1.VolumeSnapshot{{Status: &snapshotv1.VolumeSnapshotStatus{CreationTime: new(metav1.Now())}}}}
	for range 5 {
		turns.CountPause(uploading, here)
	}
	require.True(t, turns.Give(&Job{Unit: unitOf("data")}, here, start))

	turns.CountPause(&Job{Unit: unitOf("data"), Snapshots: []*snapshotv1.VolumeSnapshot{{}}}, here)
	require.False(t, turns.Give(&Job{Unit: unitOf("data")}, here, start))
}

func TestRunsThatOutlastTheirIntervalReachEveryClaimInTurn(t *testing.T) {
	s, units := parsed(t, api.ScheduleSpec{}), []Unit{unitOf("a"), unitOf("b"), unitOf("c")}
	var earlier *Run
	var served []string
	for day := range 3 {
		run := s.Plan(start.AddDate(0, 0, day+1), units, nil)
		run.Inherit(earlier, nil)
		served = append(served, run.Jobs[0].Key().Name)
		run.Jobs, earlier = run.Jobs[1:], run
	}
	require.Equal(t, []string{"a", "b", "c"}, served)
}

func TestUnusedClaimsStayTogetherOnlyOnOneNode(t *testing.T) {
	claims := []*corev1.PersistentVolumeClaim{claimNamed("a"), claimNamed("b"), claimNamed("moved")}
	var taken []snapshotv1.VolumeSnapshot
	for _, snapshot := range series.NewRun(claims, "class", parsed(t, api.ScheduleSpec{}).Marks(unitOf("a"), start), start) {
		taken = append(taken, *snapshot)
	}
	units := Units(claims, nil, EarlierGroups(taken, func(pv string) string { return fmt.Sprint(pv == "pv-moved") }))
	require.Equal(t, []Unit{{Claims: claims[:2]}, {Claims: claims[2:]}}, units)
}

func TestAClaimIsSelectedByItsOwnLabelsAndItsNamespaces(t *testing.T) {
	db, prod := map[string]string{"app": "db"}, map[string]string{"tier": "prod"}
	s := parsed(t, api.ScheduleSpec{Selector: &metav1.LabelSelector{MatchLabels: db}, NamespaceSelector: &metav1.LabelSelector{MatchLabels: prod}})
	claim := claimNamed("data")
	require.False(t, s.Selects(claim, prod))
	claim.Labels = db
	require.True(t, s.Selects(claim, prod))
	require.False(t, s.Selects(claim, db))
}
