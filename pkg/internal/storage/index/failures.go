package index

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// maxFailures keeps a pool's report short. More show as these are mended.
const maxFailures = 10

// Failure is background work in a pool that keeps failing.
type Failure struct {
	// Work says what fails, in a few words.
	Work  string
	Since time.Time
	Err   error
	Fix   string
	// Bytes is the room that the failure keeps taken.
	Bytes int64
}

// Streak is an unbroken run of failures of the same work. Its zero value is none.
type Streak struct {
	Failure

	Count int
}

// Extended returns the streak with one more failure.
func (s Streak) Extended(failure Failure) Streak {
	failure.Since = s.Since
	if s.Count == 0 {
		failure.Since = time.Now()
	}
	return Streak{Failure: failure, Count: s.Count + 1}
}

// failures returns those that keep the most room first.
func (ps *poolState) failures() []Failure {
	var failures []Failure
	for _, s := range slices.AppendSeq(slices.Collect(maps.Values(ps.trash.Failing)), maps.Values(ps.failing)) {
		if s.Count > 1 {
			failures = append(failures, s.Failure)
		}
	}

	slices.SortFunc(failures, func(a, b Failure) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Work, b.Work), a.Since.Compare(b.Since))
	})
	return failures[:min(len(failures), maxFailures)]
}
