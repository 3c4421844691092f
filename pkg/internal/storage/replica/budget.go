package replica

import "time"

const (
	// pauseShare is the part of the time for which a standby's rounds may pause a pod: one in so many.
	pauseShare = 100
	// longestSaving is how much time with no pauses counts towards later ones.
	longestSaving = 30 * time.Second
)

// pauseBudget keeps pauses to their share of the time. It lets short pauses save up for a long one, so that one does not double the lag.
type pauseBudget struct {
	// paidAt is when the pauses so far are within their share.
	paidAt time.Time
}

// spend returns how long to wait before the next pause.
func (b *pauseBudget) spend(now time.Time, pause time.Duration) (wait time.Duration) {
	if earliest := now.Add(-longestSaving); b.paidAt.Before(earliest) {
		b.paidAt = earliest
	}
	b.paidAt = b.paidAt.Add(pauseShare * pause)
	return max(b.paidAt.Sub(now), 0)
}
