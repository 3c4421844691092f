package replica

import "time"

// Each change of a reported time is a write to the API, so these keep what was said while they can.

// steady returns what was said before while a new measure is close to it.
func steady(said, measured time.Duration) time.Duration {
	if (measured - said).Abs() < said/4+time.Second {
		return said
	}
	return measured.Truncate(time.Second)
}

// steadyCeiling is steady for a time that must never be understated.
func steadyCeiling(said, measured time.Duration) time.Duration {
	if measured <= said && measured > said*3/4-time.Second {
		return said
	}
	return (measured + measured/8 + time.Second).Truncate(time.Second)
}
