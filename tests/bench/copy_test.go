// Package bench_test measures speed. Each figure is a ratio to a yardstick that is measured in the same run.
package bench_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m.Run) }

func timed(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// compareWithCP returns the median times of a snapshot and of cp plus sync, taken in turns.
func compareWithCP(b *testing.B, fsType string, fill func(dir string)) (ours, cp float64) {
	b.Helper()
	disk := h.NewDisk(b, fsType, 20*h.GiB)
	d := h.StartDriver(b, "--pool", "default="+disk.Path)
	v, source := d.Create("v", h.Kind{}, 2*h.GiB), filepath.Join(disk.Path, "v")
	fill(source)
	var oursTimes, cpTimes []float64
	for b.Loop() {
		h.Run(b, "sync", "-f", disk.Path)
		oursTimes = append(oursTimes, timed(func() {
			_, err := d.Snapshot(fmt.Sprint("s", len(oursTimes)), v, "required")
			require.NoError(b, err)
		}))
		cpTimes = append(cpTimes, timed(func() {
			h.Run(b, "cp", "-a", "--reflink=never", source, fmt.Sprint(disk.Path, "/copy", len(cpTimes)))
			h.Run(b, "sync", "-f", disk.Path)
		}))
	}
	ours, cp = median(oursTimes), median(cpTimes)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, "s/snapshot")
	b.ReportMetric(cp, "s/cp")
	return ours, cp
}

func BenchmarkSnapshot(b *testing.B) {
	oneLarge := func(dir string) { h.Run(b, "dd", "if=/dev/urandom", "of="+dir+"/file", "bs=1M", "count=1024") }
	manySmall := func(dir string) {
		for i := range 50_000 {
			path := fmt.Sprint(dir, "/", i/500, "/", i)
			require.NoError(b, os.MkdirAll(filepath.Dir(path), 0o700))
			require.NoError(b, os.WriteFile(path, make([]byte, 4*h.KiB), 0o600))
		}
	}
	b.Run("reflink of 1GiB", func(b *testing.B) {
		ours, cp := compareWithCP(b, "xfs", oneLarge)
		b.ReportMetric(cp/ours, "x-faster(want>=20)")
	})
	for name, fill := range map[string]func(string){"copy of 1GiB": oneLarge, "copy of 50000 files": manySmall} {
		b.Run(name, func(b *testing.B) {
			ours, cp := compareWithCP(b, "ext4", fill)
			b.ReportMetric(ours/cp, "x-cp(want<=1.2)")
		})
	}
}
