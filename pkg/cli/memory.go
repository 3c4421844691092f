package cli

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// A daemon is mostly idle, and most of its heap is caches that last, so it trades a little CPU for memory.
const (
	nodeGCPercent       = 35
	controllerGCPercent = 15
	// controllerHeadroom is the least that the heap may grow. A share of a small heap would be used up every few claims.
	controllerHeadroom = 16 << 20
)

func setGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// paceController keeps the collector's setting in step with the size of the cluster.
func paceController(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent := 0; ; {
		metrics.Read(live)
		if next := controllerGCPercentAt(live[0].Value.Uint64()); next != percent {
			percent = next
			setGCPercent(percent)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func controllerGCPercentAt(liveBytes uint64) int {
	// A large cluster can fill the caches before the next look, so the heap may never more than triple.
	const highest = 200
	return int(min(max(100*controllerHeadroom/max(liveBytes, 1), controllerGCPercent), highest))
}
