package schedule

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// year has the real planning, turns and pruning work on a simulated clock, API and nodes.
type year struct {
	*testing.T

	random   *rand.Rand
	schedule *Schedule
	units    []Unit
	now      time.Time
	// serial keeps the runs' labels apart although the clock is set back.
	serial time.Duration

	snapshots []*snapshotv1.VolumeSnapshot
	run       *Run
	downUntil map[string]time.Time
	// taken has, for each claim, when each copy that was ever ready was due.
	taken map[string][]time.Time
	// owed has the runs that each claim had a fair chance to get.
	owed map[string]sets.Set[int64]
	// quietSince is when something last went wrong.
	quietSince time.Time
	madeUp     int
}

var nodeOfClaim = map[string]string{"data-0": "a", "wal-0": "a", "data-1": "b", "wal-1": "b", "lone": "a"}

func (y *year) isDown(name string) bool { return y.now.Before(y.downUntil[name]) }

func (y *year) placeOf(job *Job) Place {
	place := Place{NodeID: nodeOfClaim[job.Claims[0].Name]}
	if y.isDown(place.NodeID) {
		place.Obstacle = "its node is down"
	}
	return place
}

func (y *year) control() {
	if y.isDown("controller") {
		y.run = nil
		return
	}
	if due := y.schedule.Due(y.now); !due.IsZero() && (y.run == nil || !y.run.Due.Equal(due)) {
		var present []snapshotv1.VolumeSnapshot
		for _, snapshot := range y.snapshots {
			present = append(present, *snapshot)
		}
		y.run = y.schedule.Plan(y.now, y.units, present)
	}
	if y.run == nil {
		return
	}

	turns := NewTurns()
	y.run.Jobs = slices.DeleteFunc(y.run.Jobs, func(job *Job) bool {
		outcome := y.review(job)
		turns.Count(job, y.placeOf(job))
		return outcome == Done
	})
	for _, job := range y.run.Jobs {
		if turns.Give(job, y.placeOf(job), y.now) {
			y.begin(job)
			turns.Count(job, y.placeOf(job))
		}
	}
}

func (y *year) review(job *Job) Outcome {
	for i, earlier := range job.Snapshots {
		job.Snapshots[i] = y.snapshots[slices.IndexFunc(y.snapshots, func(s *snapshotv1.VolumeSnapshot) bool { return s.Name == earlier.Name })]
	}
	hadSnapshots := len(job.Snapshots) > 0
	outcome := y.run.Review(job, y.placeOf(job), y.now)
	switch {
	case outcome == Failed:
		y.snapshots = slices.DeleteFunc(y.snapshots, func(s *snapshotv1.VolumeSnapshot) bool { return slices.Contains(job.Snapshots, s) })
		job.Retry(job.Problem, y.now)
	case hadSnapshots && len(job.Snapshots) == 0:
		y.prune()
	}
	return outcome
}

func (y *year) begin(job *Job) {
	for _, other := range y.snapshots {
		isReplica := claimOf(other).Name != "lone" && job.Claims[0].Name != "lone"
		require.False(y, isReplica && !isTaken(other), "at %s, %s may be paused along with %s", y.now, job.Key(), other.Name)
	}
	if y.now.Sub(y.run.Due) > 2*time.Hour {
		y.madeUp++
	}

	y.serial++
	job.Snapshots = series.NewRun(job.Claims, "class", y.schedule.Marks(job.Unit, y.run.Due), y.now.Add(y.serial))
	for _, snapshot := range job.Snapshots {
		snapshot.CreationTimestamp = metav1.NewTime(y.now)
	}
	y.snapshots = append(y.snapshots, job.Snapshots...)
}

// work has each node take its snapshots one step further. A group is refused, or goes on, as one.
func (y *year) work() {
	isRefusing := y.random.IntN(30) == 0
	for _, snapshot := range y.snapshots {
		claim := claimOf(snapshot).Name
		switch {
		case volumesnapshot.IsReady(snapshot) || volumesnapshot.NewsOf(snapshot).Phase == api.PhaseRefused || y.isDown(nodeOfClaim[claim]):
		case isTaken(snapshot):
			snapshot.Status.ReadyToUse = new(true)
			y.taken[claim] = append(y.taken[claim], series.DueOf(snapshot))
		case isRefusing:
			y.quietSince = y.now
			volumesnapshot.News{Phase: api.PhaseRefused, Message: "no room"}.WriteTo(snapshot)
		default:
			snapshot.Status = &snapshotv1.VolumeSnapshotStatus{CreationTime: new(metav1.NewTime(y.now))}
			volumesnapshot.News{Phase: api.PhaseCopying}.WriteTo(snapshot)
		}
	}
}

func (y *year) prune() {
	var members []series.Member
	for _, snapshot := range y.snapshots {
		members = append(members, series.Of(snapshot))
	}
	doomed := series.Judge(members, y.now).Doomed
	y.snapshots = slices.DeleteFunc(y.snapshots, func(s *snapshotv1.VolumeSnapshot) bool {
		isReady := volumesnapshot.IsReady(s)
		return isReady && slices.ContainsFunc(doomed, func(m series.Member) bool { return m.Object == client.Object(s) })
	})
}

// pass lets time go by, faster while there is nothing to do, and brings the faults.
func (y *year) pass() {
	step := time.Hour
	if y.run != nil && !y.run.HasEnded() && !y.isDown("a") && !y.isDown("b") {
		step = time.Minute
	}
	y.now = y.now.Add(step)

	switch fault := y.random.IntN(1000); {
	case fault < 6:
		y.downUntil[[]string{"controller", "a", "b"}[fault%3]] = y.now.Add(time.Duration(y.random.IntN(80)) * time.Hour)
	case fault < 8:
		y.now, y.quietSince = y.now.Add(time.Duration(y.random.IntN(100)-50)*time.Minute), y.now.Add(time.Hour)
	case fault < 10:
		y.run = nil
	}
	if y.isDown("controller") || y.isDown("a") || y.isDown("b") {
		y.quietSince = y.now
	}

	if due := y.schedule.Due(y.now); !due.IsZero() && y.now.Sub(due) > 3*time.Hour && y.now.Sub(y.quietSince) > 3*time.Hour {
		for claim := range nodeOfClaim {
			y.owed[claim] = sets.New(due.Unix()).Union(y.owed[claim])
		}
	}
}

// namedByTiers works the tiers out from all that was ever taken, by the calendar.
func namedByTiers(taken []time.Time, keep api.Keep, zone *time.Location) []int64 {
	slices.SortFunc(taken, time.Time.Compare)
	named := sets.New[int64]()
	newestOfEach := func(count int32, startOf func(time.Time) time.Time) {
		newest := map[int64]int64{}
		for _, t := range taken {
			newest[startOf(t.In(zone)).Unix()] = t.Unix()
		}
		periods := slices.Sorted(maps.Keys(newest))
		for _, period := range periods[max(len(periods)-int(count), 0):] {
			named.Insert(newest[period])
		}
	}
	day := func(t time.Time) time.Time { return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC) }

	newestOfEach(keep.Last, func(t time.Time) time.Time { return t })
	newestOfEach(keep.Hourly, func(t time.Time) time.Time { return t.Truncate(time.Hour) })
	newestOfEach(keep.Daily, day)
	newestOfEach(keep.Weekly, func(t time.Time) time.Time { return day(t).AddDate(0, 0, -(int(t.Weekday())+6)%7) })
	newestOfEach(keep.Monthly, func(t time.Time) time.Time { return day(t).AddDate(0, 0, 1-t.Day()) })
	return sets.List(named)
}

func (y *year) requireTiers() {
	y.prune()
	for claim := range nodeOfClaim {
		var left []int64
		for _, snapshot := range y.snapshots {
			if claimOf(snapshot).Name == claim && volumesnapshot.IsReady(snapshot) {
				left = append(left, series.DueOf(snapshot).Unix())
			}
		}
		require.ElementsMatch(y, namedByTiers(y.taken[claim], y.schedule.Spec.Keep, y.schedule.Runs.zone), left, "%s at %s", claim, y.now)
	}
}

func TestAYearWithOutagesAndClockChangesLeavesWhatTheTiersName(t *testing.T) {
	specs := []api.ScheduleSpec{
		{Schedule: "30 2 * * *", TimeZone: "Europe/Berlin", Keep: api.Keep{Daily: 7, Weekly: 4}},
		{Schedule: "55 23 * * *", TimeZone: "America/New_York", Keep: api.Keep{Last: 2, Weekly: 3, Monthly: 12}},
		{Schedule: "0 */6 * * *", TimeZone: "America/Santiago", Keep: api.Keep{Hourly: 5, Daily: 3, Monthly: 2}},
	}
	seeds := 3
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			y := &year{
				T: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), schedule: parsed(t, specs[seed%len(specs)]), now: start,
				downUntil: map[string]time.Time{}, taken: map[string][]time.Time{}, owed: map[string]sets.Set[int64]{},
			}
			var claims []*corev1.PersistentVolumeClaim
			for name := range nodeOfClaim {
				claims = append(claims, claimNamed(name))
			}
			y.units = Units(claims, []Use{{"shop", []string{"data-0", "wal-0"}, "db"}, {"shop", []string{"data-1", "wal-1"}, "db"}}, nil)

			for month := 1; month <= 12; month++ {
				for y.now.Before(start.AddDate(0, month, 0)) {
					y.control()
					y.work()
					y.pass()
				}
				y.requireTiers()
			}

			require.Positive(t, y.madeUp)
			for claim, dues := range y.taken {
				got := sets.New[int64]()
				for _, due := range dues {
					got.Insert(due.Unix())
				}
				require.Len(t, got, len(dues), "%s has a run twice", claim)
				require.Greater(t, len(y.owed[claim]), 200)
				require.Empty(t, sets.List(y.owed[claim].Difference(got)), "%s lacks runs that nothing stood in the way of", claim)
			}
		})
	}
}
