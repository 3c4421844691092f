package series

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// tier keeps the newest run of so many periods.
type tier struct {
	count int32
	// periodOf is equal for the times of one period.
	periodOf func(time.Time) string
}

// keptByTiers takes runs, the newest first, and returns each once for every tier that keeps it.
func keptByTiers(runs []Run, keep api.Keep, zone *time.Location) []Run {
	format := func(layout string) func(time.Time) string {
		return func(t time.Time) string { return t.Format(layout) }
	}
	tiers := []tier{
		// The offset tells apart the two hours that have one name when the clocks go back.
		{keep.Hourly, format("2006-01-02 15 -0700")},
		{keep.Daily, format("2006-01-02")},
		{keep.Weekly, func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) }},
		{keep.Monthly, format("2006-01")},
	}

	kept := slices.Clone(runs[:min(max(int(keep.Last), 0), len(runs))])
	for _, tier := range tiers {
		seen := sets.New[string]()
		for _, r := range runs {
			period := tier.periodOf(r.time().In(zone))
			if !seen.Has(period) && seen.Len() < int(tier.count) {
				seen.Insert(period)
				kept = append(kept, r)
			}
		}
	}
	return kept
}

// LongestTier returns how far back the tiers reach, for runs that are an interval apart.
func LongestTier(keep api.Keep, interval time.Duration) time.Duration {
	const (
		day     = 24 * time.Hour
		longest = 100 * 365 * day
	)
	// A tier counts only the periods that have a run.
	reach := func(count int32, period time.Duration) time.Duration {
		return time.Duration(min(float64(count)*float64(max(period, interval)), float64(longest)))
	}
	return max(reach(keep.Last, 0), reach(keep.Hourly, time.Hour), reach(keep.Daily, day), reach(keep.Weekly, 7*day), reach(keep.Monthly, 31*day))
}
