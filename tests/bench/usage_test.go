package bench_test

import (
	"context"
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
	require.NotZero(b, status.RssAnon, "the process has ended")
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

// cpuOf returns the milliseconds of CPU that a process has used.
func cpuOf(pid int) float64 {
	proc, _ := procfs.NewProc(pid)
	stat, _ := proc.Stat()
	return stat.CPUTime() * 1000
}
