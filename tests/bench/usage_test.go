package bench_test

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

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func inMiB(bytes uint64) float64 { return float64(bytes) / float64(h.MiB) }

func statusOf(b *testing.B, p *h.Process) procfs.ProcStatus {
	b.Helper()
	proc, err := procfs.NewProc(p.PID())
	require.NoError(b, err)
	status, err := proc.NewStatus()
	require.NoError(b, err)
	return status
}

// peakAnon returns the most anonymous memory, in MiB, that a process holds during work. The kernel keeps no such peak.
func peakAnon(b *testing.B, p *h.Process, work func()) float64 {
	b.Helper()
	proc, err := procfs.NewProc(p.PID())
	require.NoError(b, err)
	var peak uint64
	var sampler sync.WaitGroup
	ctx, stop := context.WithCancel(b.Context())
	sampler.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			status, _ := proc.NewStatus()
			peak = max(peak, status.RssAnon)
		}
	})
	work()
	stop()
	sampler.Wait()
	return inMiB(max(peak, statusOf(b, p).RssAnon))
}

// cpuOf returns the milliseconds of CPU that a process has used, and its program's name.
func cpuOf(pid int) (used float64, program string) {
	proc, _ := procfs.NewProc(pid)
	stat, _ := proc.Stat()
	return stat.CPUTime() * 1000, stat.Comm
}

// cpuByProgram sums cpuOf over all that runs in a cluster.
func cpuByProgram(b *testing.B, c *h.Cluster) map[string]float64 {
	b.Helper()
	used := map[string]float64{}
	require.NoError(b, filepath.WalkDir(h.Run(b, "cat", filepath.Join(c.State, "cgroup")), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "cgroup.procs" {
			pids, _ := os.ReadFile(path)
			for field := range strings.FieldsSeq(string(pids)) {
				pid, _ := strconv.Atoi(field)
				spent, program := cpuOf(pid)
				used[program] += spent
			}
		}
		return err
	}))
	return used
}

// describeCPU says where the CPU went between two readings, for each of so many operations.
func describeCPU(before, after map[string]float64, operations int) string {
	var parts []string
	for _, program := range []string{"kube-apiserver", "etcd", "kube-controller", "kube-scheduler", "localpath"} {
		parts = append(parts, fmt.Sprintf("%s %.1f", program, (after[program]-before[program])/float64(operations)))
	}
	return strings.Join(parts, ", ")
}
