package bench_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// compareWithCP returns the median times of a snapshot and of cp plus sync, taken in turns.
func compareWithCP(b *testing.B, fsType string, rounds int, fill func(dir string)) (ours, cp float64) {
	b.Helper()
	disk := h.NewDisk(b, fsType, 40*h.GiB)
	d := h.StartDriver(b, "--pool", "default="+disk.Path)
	v, source := d.Create("v", h.Kind{}, 2*h.GiB), filepath.Join(disk.Path, "v")
	fill(source)
	var oursTimes, cpTimes samples
	for round := range rounds {
		h.Run(b, "sync", "-f", disk.Path)
		oursTimes.timeCopy(b, func() {
			_, err := d.Snapshot(fmt.Sprint("s", round), v, "required")
			require.NoError(b, err)
		})
		cpTimes.timeCopy(b, func() {
			h.Run(b, "cp", "-a", "--reflink=never", source, fmt.Sprint(disk.Path, "/copy", round))
			h.Run(b, "sync", "-f", disk.Path)
		})
	}
	ours, cp = oursTimes.median(), cpTimes.median()
	report(b, ours, "ours-ms")
	report(b, cp, "cp-ms")
	return ours, cp
}

func BenchmarkSnapshot(b *testing.B) {
	oneLarge := func(dir string) { h.Run(b, "dd", "if=/dev/urandom", "of="+dir+"/file", "bs=1M", "count=1024") }
	b.Run("reflink of 1GiB", func(b *testing.B) {
		ours, cp := compareWithCP(b, "xfs", 5, oneLarge)
		atLeast(b, cp/ours, 20, "x-faster")
	})
	b.Run("copy of 1GiB", func(b *testing.B) {
		ours, cp := compareWithCP(b, "ext4", 5, oneLarge)
		atMost(b, ours/cp, 1.2, "x-cp")
	})
}

func BenchmarkSmallFiles(b *testing.B) {
	ours, cp := compareWithCP(b, "ext4", 3, func(dir string) { fillWithFiles(b, dir, 300_000, 4*h.KiB) })
	atMost(b, ours/cp, 1, "x-cp")
}
