// Package bench_test measures speed and memory. A speed is given as a ratio to a yardstick that is measured in the
// same run, in turns with it. Each benchmark does its own rounds, so run them with -benchtime 1x.
package bench_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m.Run) }

// samples are the results of one measure's rounds.
type samples []float64

// time adds how long work takes, in milliseconds.
func (s *samples) time(work func()) {
	start := time.Now()
	work()
	*s = append(*s, time.Since(start).Seconds()*1000)
}

func (s samples) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

func report(b *testing.B, value float64, unit string) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
}

// reportTarget marks a miss, but never fails: a figure depends on the machine.
func reportTarget(b *testing.B, value float64, unit, target string, met bool) {
	b.Helper()
	if !met {
		target += ",MISSED"
	}
	report(b, value, fmt.Sprintf("%s(%s)", unit, target))
}

func atMost(b *testing.B, value, limit float64, unit string) {
	b.Helper()
	reportTarget(b, value, unit, fmt.Sprint("want<=", limit), value <= limit)
}

func atLeast(b *testing.B, value, limit float64, unit string) {
	b.Helper()
	reportTarget(b, value, unit, fmt.Sprint("want>=", limit), value >= limit)
}
