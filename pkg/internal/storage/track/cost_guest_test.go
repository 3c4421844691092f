//go:build guest

package track

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/localpath-csi/localpath/pkg/internal/storage/changes"
)

// These need a guest whose clock counts instructions. A write's cost is all that the machine has done meanwhile, the
// kernel's write-back included. The passes read nothing, since the copying costs the same however the changes were found.

// spent is the machine's work so far: its core's instructions, and the sectors that it has written.
type spent struct{ instructions, sectors float64 }

// instructionsPerSecond is the rate of the guest's clock.
const instructionsPerSecond = 250e6

func spentSoFar(b *testing.B) spent {
	b.Helper()
	unix.Sync()
	numbersIn := func(path string) (numbers []float64) {
		text, err := os.ReadFile(path)
		require.NoError(b, err)
		for field := range strings.FieldsSeq(strings.TrimPrefix(string(text), "cpu ")) {
			number, _ := strconv.ParseFloat(field, 64)
			numbers = append(numbers, number)
		}
		return numbers
	}
	// The kernel times its idling exactly, but only samples its work.
	const idle, ioWait, ticksPerSecond, sectorsWritten = 3, 4, 100, 6
	cpu := numbersIn("/proc/stat")
	busy := numbersIn("/proc/uptime")[0] - (cpu[idle]+cpu[ioWait])/ticksPerSecond
	return spent{instructions: busy * instructionsPerSecond, sectors: numbersIn("/sys/block/vda/stat")[sectorsWritten]}
}

// writeBackEvery5s does what a pass does to the writers.
func writeBackEvery5s(b *testing.B, source changes.Source, dir string) (stop func()) {
	b.Helper()
	require.IsType(b, &watch{}, source)
	ctx, cancel := context.WithCancel(b.Context())
	var passing sync.WaitGroup
	paths := map[changes.Inode]string{}
	require.NoError(b, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat unix.Stat_t
		err := unix.Stat(path, &stat)
		if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			paths[changes.Inode(stat.Ino)] = path
		}
		return err
	}))

	passing.Go(func() {
		for tick := time.Tick(5 * time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
			set := source.Take()
			_ = source.AwaitDirty()
			for name := range set.Names {
				if file, err := os.Open(filepath.Join(paths[name.Directory], name.Entry)); err == nil {
					_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
					_ = file.Close()
				}
			}
		}
	})
	// The first seconds of a watch report direct reads too.
	time.Sleep(landingTime)
	return func() {
		cancel()
		passing.Wait()
		source.Close()
	}
}

// compareCost runs a load without the tracker, twice with it, and without it again. What it takes to start the load does not count.
func compareCost(b *testing.B, pool Pool, dir string, writes int, load func(writes int)) {
	b.Helper()
	costOf := func(writes int) spent {
		before := spentSoFar(b)
		load(writes)
		after := spentSoFar(b)
		return spent{instructions: after.instructions - before.instructions, sectors: after.sectors - before.sectors}
	}
	load(writes / 4)
	start := costOf(1)

	var cost [2]spent
	for _, tracked := range []int{0, 1, 1, 0} {
		stop := func() {}
		if tracked == 1 {
			stop = writeBackEvery5s(b, newTracker(b).Watch(dir, pool), dir)
		}
		all := costOf(writes)
		stop()
		instructions := (all.instructions - start.instructions) / float64(writes)
		b.Logf("tracked %d: %.0f instructions for each write", tracked, instructions)
		cost[tracked].instructions += instructions
		cost[tracked].sectors += all.sectors - start.sectors
	}
	b.ReportMetric(cost[1].instructions/cost[0].instructions, "instructions-ratio")
	b.ReportMetric(cost[1].sectors/cost[0].sectors, "disk-bytes-ratio")
}

// Each load takes ten to fifteen seconds of the guest's time.
func BenchmarkCostOfAWrite(b *testing.B) {
	pool := newBenchPool(b, true)
	dir := filepath.Join(pool.Path, "volume")
	require.NoError(b, os.Mkdir(dir, 0o777))

	for _, way := range []struct {
		flag   string
		writes int
	}{{"--direct=1", 80_000}, {"--fdatasync=1", 25_000}, {"--direct=0", 250_000}} {
		b.Run("fio"+way.flag, func(b *testing.B) {
			compareCost(b, pool, dir, way.writes, func(writes int) {
				run(b, "fio", "--name=load", "--directory", dir, "--size=256m", "--bs=8k", "--rw=randwrite", "--overwrite=1",
					"--invalidate=0", "--norandommap", "--io_size", strconv.Itoa(writes*changes.BlockSize), way.flag)
			})
		})
	}
	b.Run("pgbench", func(b *testing.B) {
		asNobody := startPostgres(b, dir)
		asNobody("pgbench", "--initialize", "--quiet", "--scale=5", "postgres")
		compareCost(b, pool, dir, 1500, func(transactions int) {
			asNobody("pgbench", "--no-vacuum", "--transactions", strconv.Itoa(transactions), "postgres")
		})
	})
}

// startPostgres returns a way to run its tools.
func startPostgres(b *testing.B, dir string) (asNobody func(program string, args ...string) string) {
	b.Helper()
	// Only root can enter the cache and the test's directories.
	const root, data = "/run/postgres", "/run/data"
	run(b, "cp", "-a", filepath.Join(os.Getenv("LOCALPATH_CACHE"), "postgresql", "root"), root)
	run(b, "sh", "-ec", `mkdir -p $1 /dev/shm; chmod 777 $0 /dev/shm; mount --bind $0 $1`, dir, data)

	asNobody = func(program string, args ...string) string {
		return run(b, "env", append([]string{
			"-C", "/", "PGDATA=" + data + "/pgdata", "PGHOST=" + data, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
			filepath.Join(root, "usr/bin", program),
		}, args...)...)
	}
	asNobody("initdb", "--auth=trust", "--no-locale", "--no-sync")
	asNobody("pg_ctl", "start", "--timeout=600", "--log", data+"/log", "--options", fmt.Sprintf("-k %s -c listen_addresses= -c jit=off", data))
	b.Cleanup(func() { _ = unix.Unmount(data, unix.MNT_DETACH) })
	return asNobody
}
