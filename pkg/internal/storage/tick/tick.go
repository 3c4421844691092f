// Package tick lets many idle loops wake together. Waking a process costs more than most of them then do.
package tick

import "time"

// After returns how long it is from a moment to the clock's next whole multiple of a period. That is never more than the period.
func After(moment time.Time, period time.Duration) time.Duration {
	return period - moment.Sub(moment.Truncate(period))
}
