package bench_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// fio returns the operations a second of one short job. The jobs share a file, which the first one lays out.
func fio(b *testing.B, dir string, job ...string) float64 {
	b.Helper()
	output := h.Run(b, "fio", append([]string{
		"--name=job", "--filename=" + filepath.Join(dir, "file"), "--size=512M", "--time_based", "--runtime=1", "--output-format=json",
	}, job...)...)
	var result struct {
		Jobs []struct{ Read, Write struct{ IOPS float64 } }
	}
	require.NoError(b, json.Unmarshal([]byte(output), &result))
	return result.Jobs[0].Read.IOPS + result.Jobs[0].Write.IOPS
}

// BenchmarkIO runs on the disk that holds TMPDIR. A second bare directory shows what noise alone does to a ratio.
func BenchmarkIO(b *testing.B) {
	// The usual reserve is a share of the whole disk, which may be more than is free there.
	config := filepath.Join(h.TempDir(b), "config.yaml")
	require.NoError(b, os.WriteFile(config, fmt.Appendf(nil, "pools: {default: {path: %s, reserved: 0, requireMount: false}}", h.TempDir(b)), 0o600))
	d := h.StartDriver(b, "--config", config)
	names := []string{"bare", "bare-again", "directory", "ext4", "xfs"}
	dirs := map[string]string{"bare": h.TempDir(b), "bare-again": h.TempDir(b)}
	for _, name := range names[2:] {
		dirs[name] = d.Publish(d.Create(name, h.Kinds()[name], h.GiB))
	}
	b.Cleanup(func() {
		for _, dir := range dirs {
			require.NoError(b, os.Remove(filepath.Join(dir, "file")))
		}
	})
	for _, job := range []struct {
		name  string
		flags []string
	}{
		{"4KiB random read", []string{"--rw=randread", "--bs=4k", "--direct=1"}},
		{"4KiB synced write", []string{"--rw=randwrite", "--bs=4k", "--fdatasync=1"}},
		{"1MiB sequential read", []string{"--rw=read", "--bs=1M", "--direct=1"}},
		{"1MiB sequential write", []string{"--rw=write", "--bs=1M", "--direct=1"}},
	} {
		b.Run(job.name, func(b *testing.B) {
			rates := map[string]samples{}
			for round := range 2 * len(names) {
				// Each takes every place in the order equally often.
				for _, name := range slices.Concat(names[round%len(names):], names[:round%len(names)]) {
					rates[name] = append(rates[name], fio(b, dirs[name], job.flags...))
				}
			}
			bare := rates["bare"].median()
			report(b, bare, "bare-iops")
			b.Logf("the bare directory's rounds range from %.2f to %.2f of their median", slices.Min(rates["bare"])/bare, slices.Max(rates["bare"])/bare)
			for _, name := range []string{"bare-again", "ext4", "xfs"} {
				report(b, rates[name].median()/bare, "x-"+name)
			}
			// Within noise means no slower than the bare directory's own slowest round.
			atLeast(b, rates["directory"].median()/bare, math.Floor(100*slices.Min(rates["bare"])/bare)/100, "x-directory")
		})
	}
}
