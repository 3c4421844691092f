//go:build guest

package track

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
)

// An emulated machine's times mean little, so these count. Each has the scan beside the tracker.

// newBenchPool skips a benchmark in the other kind of guest. One whose clock counts instructions is much slower.
func newBenchPool(b *testing.B, countsInstructions bool) Pool {
	b.Helper()
	if countsInstructions != (os.Getenv("GUEST_COUNTS") != "") {
		b.SkipNow()
	}
	return newPool(b, "/dev/vda", "mkfs.ext4", "-F", "-E", "lazy_itable_init=0")
}

type namedSource struct {
	name string
	// passes is how many it takes to catch up with a writer. The scan reads as much in each.
	passes int
	watch  func() changes.Source
}

func bothSources(b *testing.B, pool Pool, dir string) []namedSource {
	b.Helper()
	return []namedSource{
		{"tracker", 4, func() changes.Source { return newTracker(b).Watch(dir, pool) }},
		{"scan", 1, func() changes.Source { return changes.Scan("it is measured") }},
	}
}

func makeFile(b *testing.B, path string, size int64) *os.File {
	b.Helper()
	file, err := os.Create(path)
	require.NoError(b, err)
	piece := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(piece)
	for written := int64(0); written < size; written += int64(len(piece)) {
		_, err := file.Write(piece)
		require.NoError(b, err)
	}
	require.NoError(b, file.Sync())
	return file
}

// writeAtRandom makes a hundred writes of 8 KiB a second, until it is stopped.
func writeAtRandom(file *os.File, size int64) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var writing sync.WaitGroup
	writing.Go(func() {
		random, block := rand.NewChaCha8([32]byte{1}), make([]byte, changes.BlockSize)
		for due := time.Now(); ctx.Err() == nil; due = due.Add(10 * time.Millisecond) {
			time.Sleep(time.Until(due))
			_, _ = random.Read(block[:64])
			_, _ = file.WriteAt(block, rand.New(random).Int64N(size/changes.BlockSize)*changes.BlockSize)
		}
	})
	return func() {
		cancel()
		writing.Wait()
	}
}

// lastPassOf makes passes beside the writer, 5 s apart if they can, and the last pass when the next would be due.
func lastPassOf(c *copying, passes int, stop func()) mirror.Result {
	for range passes {
		due := time.After(5 * time.Second)
		c.pass(mirror.Running, false)
		<-due
	}
	stop()
	return c.pass(mirror.Paused, false)
}

func BenchmarkBytesInTheLastPass(b *testing.B) {
	pool := newBenchPool(b, false)
	dir := filepath.Join(pool.Path, "volume")
	require.NoError(b, os.Mkdir(dir, 0o700))

	read := map[string][]float64{}
	for _, size := range []int64{256 << 20, 2560 << 20} {
		file := makeFile(b, filepath.Join(dir, "table"), size)
		for _, source := range bothSources(b, pool, dir) {
			for _, copyKind := range []string{"pause", "move"} {
				stop := writeAtRandom(file, size)
				c := startCopy(b, pool, dir, copyKind == "move", source.watch)
				name, mebibytes := source.name+"-"+copyKind, float64(lastPassOf(c, source.passes, stop).Read.Bytes)/(1<<20)
				c.end()
				read[name] = append(read[name], mebibytes)
				b.ReportMetric(mebibytes, fmt.Sprintf("%s-MiB-of-%d", name, size>>20))
			}
		}
		require.NoError(b, file.Close())
	}
	for name, sizes := range read {
		b.ReportMetric(sizes[1]/sizes[0], name+"-ratio")
	}
}

// A standby's round is a pass beside the writer, and a paused one. The writes are counted out, so that a slow guest makes no more of them.
func BenchmarkReadInARound(b *testing.B) {
	const writes = 500
	pool := newBenchPool(b, false)
	dir := filepath.Join(pool.Path, "volume")
	require.NoError(b, os.Mkdir(dir, 0o700))
	random := rand.New(rand.NewPCG(1, 0))

	var read []float64
	for _, size := range []int64{128 << 20, 1280 << 20} {
		file := makeFile(b, filepath.Join(dir, "table"), size)
		c := startCopy(b, pool, dir, false, bothSources(b, pool, dir)[0].watch)
		c.pass(mirror.Running, false)
		var bytes int64
		for _, writers := range []mirror.Writers{mirror.Running, mirror.Paused} {
			for range writes {
				_, err := file.WriteAt([]byte(time.Now().String()), random.Int64N(size/changes.BlockSize)*changes.BlockSize)
				require.NoError(b, err)
			}
			bytes += c.pass(writers, false).Read.Bytes
		}
		c.end()
		require.NoError(b, file.Close())
		read = append(read, float64(bytes)/(1<<20))
		b.ReportMetric(read[len(read)-1], fmt.Sprintf("MiB-of-%d", size>>20))
	}
	b.ReportMetric(read[1]/read[0], "ratio")
}

func BenchmarkEntriesInTheLastPass(b *testing.B) {
	pool := newBenchPool(b, false)
	dir := filepath.Join(pool.Path, "volume")
	const perDirectory, changing = 1000, 10
	path := func(i int) string { return filepath.Join(dir, fmt.Sprint(i/perDirectory), fmt.Sprint(i)) }

	made := 0
	for _, count := range []int{10_000, 100_000} {
		for ; made < count; made++ {
			if made%perDirectory == 0 {
				require.NoError(b, os.MkdirAll(filepath.Dir(path(made)), 0o700))
			}
			require.NoError(b, os.WriteFile(path(made), nil, 0o600))
		}
		time.Sleep(mirror.SettleTime)

		for _, source := range bothSources(b, pool, dir) {
			c := startCopy(b, pool, dir, false, source.watch)
			c.pass(mirror.Running, false)
			for i := range changing {
				require.NoError(b, os.WriteFile(path(i*perDirectory), []byte(time.Now().String()), 0o600))
			}
			b.ReportMetric(float64(c.pass(mirror.Paused, false).Looked), fmt.Sprintf("%s-entries-of-%d", source.name, count))
			c.end()
		}
	}
}

// The files are sparse, and are written once in every 32 MiB, which takes as much memory as writing all of them would.
func BenchmarkMemoryForEachTerabyte(b *testing.B) {
	pool := newBenchPool(b, false)
	const files, fileSize, stride = 931, 1 << 30, 32 << 20
	dir := filepath.Join(pool.Path, "volume")
	require.NoError(b, os.Mkdir(dir, 0o700))
	writeAll := func(from, step int64) {
		for i := range files {
			file, err := os.OpenFile(filepath.Join(dir, fmt.Sprint(i)), os.O_WRONLY|os.O_CREATE, 0o600)
			require.NoError(b, err)
			for offset := from; offset < fileSize && err == nil; offset += step {
				_, err = file.WriteAt([]byte{1}, offset)
			}
			require.NoError(b, errors.Join(err, file.Close()))
		}
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}

	writeAll(fileSize-1, fileSize)
	before := heap()
	c := startCopy(b, pool, dir, true, bothSources(b, pool, dir)[0].watch)
	defer c.end()
	c.pass(mirror.Running, false)
	b.ReportMetric(heap()-before, "MiB-at-rest")
	writeAll(0, stride)
	require.Empty(b, c.pass(mirror.Paused, false).Scanned)
	b.ReportMetric(heap()-before, "MiB-written-all-over")
}
