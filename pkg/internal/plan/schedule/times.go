package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// Times are the times that a cron line names, in one time zone.
type Times struct {
	line *cron.SpecSchedule
	zone *time.Location
}

// parser reads a line as a CronJob does: with both a day and a weekday, either will do.
// It looks nine years ahead, since the 29th of February can be eight years away.
var parser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom).
	WithMaxSearchYears(9)

func parseTimes(text string, zone *time.Location) (Times, error) {
	const cure = `give minute, hour, day, month and weekday, as in "0 3 * * *"`
	if strings.Contains(text, "TZ=") {
		return Times{}, errors.New("names a time zone: put that in timeZone")
	}
	line, err := parser.Parse(strings.TrimSpace(text))
	if err != nil {
		return Times{}, fmt.Errorf("cannot be read (%w): %s", err, cure)
	}

	calendar, isCalendar := line.(*cron.SpecSchedule)
	times := Times{line: calendar, zone: zone}
	if !isCalendar || times.Next(time.Unix(0, 0)).IsZero() {
		return Times{}, errors.New("names no time of any day: " + cure)
	}
	return times, nil
}

// Next returns the first time after another, or zero if there is none. When the clocks change, a time of the day still comes once.
// The library loses whole days at some changes, so it is asked about one offset at a time.
func (t Times) Next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	for within := after.In(t.zone); ; {
		_, offset := within.Zone()
		next := t.line.Next(after.In(time.FixedZone("", offset))).In(t.zone)
		_, change := within.ZoneBounds()
		_, nextOffset := change.Zone()

		switch isBeforeChange := !change.After(within) || next.Before(change); {
		case isBeforeChange && t.line.Hour&everyHour != everyHour && isRepeated(next):
			after = next
		case isBeforeChange:
			return next
		case next.Sub(change) < time.Duration(nextOffset-offset)*time.Second:
			// The clocks jump over it.
			return change
		default:
			after, within = change.Add(-time.Second), change
		}
	}
}

// isRepeated reports whether the clocks have shown this time before, and were then set back.
func isRepeated(t time.Time) bool {
	change, _ := t.ZoneBounds()
	_, offsetBefore := change.Add(-time.Second).Zone()
	_, offset := t.Zone()
	return !change.IsZero() && t.Sub(change) < time.Duration(offsetBefore-offset)*time.Second
}

// Latest returns the last time that is after since, and not after now. It is zero if there is none.
func (t Times) Latest(since, now time.Time) (latest time.Time) {
	// The window grows, so that the cost does not follow the age of the schedule.
	for window := time.Minute; latest.IsZero() && window/4 < now.Sub(since)+time.Minute; window *= 4 {
		for next := t.Next(now.Add(-window)); !next.IsZero() && !next.After(now); next = t.Next(next) {
			latest = next
		}
	}
	if !latest.After(since) {
		return time.Time{}
	}
	return latest
}

// longestGap looks at enough of the next times to span a week of hourly ones.
func (t Times) longestGap(now time.Time) (gap time.Duration) {
	earlier := t.Next(now)
	for range 7 * 24 {
		later := t.Next(earlier)
		gap = max(gap, later.Sub(earlier))
		earlier = later
	}
	return gap
}
