package bench_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// BenchmarkIdleCPU measures one walk and some minutes of the rest after it, as the whole cycle would take too long.
func BenchmarkIdleCPU(b *testing.B) {
	const files, minutes = 1_000_000, 5
	s := bareCluster(b)
	s.StartController()
	node := s.NewMachine(0)
	node.Join("idle", nil, "--pool", "default="+h.NewDisk(b, "ext4", 40*h.GiB).Path)
	driver, v := node.Driver(), h.VolumeOf(provision(s, node, "data"))
	target := driver.Publish(v)
	fillWithFiles(b, target, files, 0)

	// A new process begins with a walk.
	driver.Restart()
	var perMinute samples
	var stats *csi.NodeGetVolumeStatsResponse
	for range minutes {
		before := cpuOf(node.PID())
		// Kubelet asks once a minute.
		time.Sleep(time.Minute)
		var err error
		stats, err = driver.NodeGetVolumeStats(b.Context(), &csi.NodeGetVolumeStatsRequest{VolumeId: v.GetVolumeId(), VolumePath: target})
		require.NoError(b, err)
		after := cpuOf(node.PID())
		perMinute = append(perMinute, after-before)
	}
	require.Greater(b, stats.GetUsage()[1].GetUsed(), int64(files), "the volume was not measured")

	// The node rests a millisecond for each file. All that the minutes took beyond their median counts as the walk's.
	const restMillis = files
	idle, walk := perMinute.median(), 0.0
	for _, used := range perMinute {
		walk += used - idle
	}
	b.Logf("ms of CPU in each minute: %.0f", perMinute)
	report(b, walk, "walk-cpu-ms")
	report(b, 100*idle/60_000, "percent-at-rest")
	atMost(b, 100*(idle/60_000+walk/restMillis), 1, "percent-of-a-core")
}

// compareWithRelease starts a node as release aadc3d3 and as this code, in turns, and lets each come to rest.
func compareWithRelease(b *testing.B, n *loadedNode, pool string) {
	b.Helper()
	const rounds, rest = 3, 20 * time.Second
	h.Run(b, h.Project("tests", "setup.sh"), "release="+h.FirstRelease)
	released := filepath.Join(n.space.State, "tools", "release-"+h.FirstRelease, "bin", "localpath")

	var anon, resident [2]samples
	for range rounds {
		for i, program := range []string{released, h.Binary()} {
			n.Kill()
			// That release refuses a later format. Both read these records alike.
			h.Run(b, "find", n.Dir, pool, "-name", "*.json", "-exec", "sed", "-i", `s/"version": [0-9]*/"version": 1/`, "{}", "+")
			n.StartAs(program)
			time.Sleep(rest)
			status := statusOf(b, n.Process)
			n.scrape(b)
			anon[i], resident[i] = append(anon[i], inMiB(status.RssAnon)), append(resident[i], inMiB(status.VmHWM))
		}
	}
	for name, both := range map[string][2]samples{"anon": anon, "peak-rss": resident} {
		report(b, both[0].median(), "MiB-"+name+"-released")
		report(b, both[1].median(), "MiB-"+name)
		atMost(b, both[1].median()/both[0].median(), 1.25, "x-"+name)
	}
}

func BenchmarkIdleMemory(b *testing.B) {
	s := bareCluster(b)
	controller := s.StartController()
	n := &loadedNode{space: s, Machine: s.NewMachine(0), count: 100}
	pool := h.NewDisk(b, "ext4", h.GiB).Path
	n.Join("idle", nil, "--pool", "default="+pool)
	controller.Kill()
	n.fill(b)
	compareWithRelease(b, n, pool)
}
