package bench_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// Between rounds the controller manager's rate limiter fills up again, and late writes end.
const (
	claimPause = 300 * time.Millisecond
	burstPause = 5 * time.Second
)

// bind makes claims with their node selected, as the scheduler leaves them, and waits until all are Bound.
func (c *contender) bind(prefix string, count int) {
	const makers = 8
	waits := make([]func(), count)
	var group sync.WaitGroup
	for first := range makers {
		group.Go(func() {
			for i := first; i < count; i += makers {
				name := fmt.Sprint(prefix, "-", i)
				waits[i] = c.expect(name)
				c.Claim(name, c.class, "4Mi", h.On(nodeName(i)))
			}
		})
	}
	group.Wait()
	for _, await := range waits {
		await()
	}
}

func (c *contender) runPod(name string) {
	await := c.expect(name)
	c.Claim(name+"-data", c.class, "4Mi")
	c.Pod(name, h.Using(name+"-data"))
	await()
}

func startContenders(b *testing.B) (floor, ours *contender) {
	b.Helper()
	floor, ours = startFloor(b), startOurs(b)
	floor.bind("warm", 4)
	ours.bind("warm", 4)
	time.Sleep(burstPause)
	return floor, ours
}

// inTurns returns the median milliseconds that work takes for each contender.
func inTurns(floor, ours *contender, rounds int, pause time.Duration, work func(c *contender, round int)) (floorTime, ourTime float64) {
	var times [2]samples
	for round := range rounds {
		for i, c := range []*contender{floor, ours} {
			times[i].time(func() { work(c, round) })
			time.Sleep(pause)
		}
	}
	return times[0].median(), times[1].median()
}

func reportLatency(b *testing.B, floorTime, ourTime, limit float64) {
	b.Helper()
	report(b, floorTime, "floor-ms")
	report(b, ourTime, "ours-ms")
	atMost(b, ourTime/floorTime, limit, "x-floor")
}

func BenchmarkClaim(b *testing.B) {
	floor, ours := startContenders(b)
	floorTime, ourTime := inTurns(floor, ours, 101, claimPause, func(c *contender, round int) { c.bind(fmt.Sprint("one", round), 1) })
	reportLatency(b, floorTime, ourTime, 2)
}

// BenchmarkAwaitedClaim gives each claim a waiting pod, as a claim has whose node a scheduler chose.
// For a claim with none, the controller first asks the server whether its cache has missed the pod.
func BenchmarkAwaitedClaim(b *testing.B) {
	const rounds = 101
	floor, ours := startContenders(b)
	for _, c := range []*contender{floor, ours} {
		for round := range rounds {
			claim := fmt.Sprint("one", round, "-0")
			c.Pod(claim+"-user", h.Using(claim), func(pod *h.Pod) { pod.Spec.SchedulerName = "none" })
		}
	}
	time.Sleep(burstPause)

	floorTime, ourTime := inTurns(floor, ours, rounds, claimPause, func(c *contender, round int) { c.bind(fmt.Sprint("one", round), 1) })
	reportLatency(b, floorTime, ourTime, 2)
}

// BenchmarkClaimSteps says where a claim's time goes. Its watches add a little to that.
func BenchmarkClaimSteps(b *testing.B) {
	ours := startOurs(b)
	ours.bind("warm", 4)
	volumes, err := ours.Watch(b.Context(), &api.LocalPathVolumeList{})
	require.NoError(b, err)
	pvs, err := ours.Watch(b.Context(), &corev1.PersistentVolumeList{})
	require.NoError(b, err)

	var firstSeen sync.Map
	for _, changes := range []watch.Interface{volumes, pvs} {
		defer changes.Stop()
		go func() {
			for event := range changes.ResultChan() {
				switch object := event.Object.(type) {
				case *api.LocalPathVolume:
					firstSeen.LoadOrStore(object.Spec.Claim.Name+" volume"+string(object.Status.Phase), time.Now())
				case *corev1.PersistentVolume:
					firstSeen.LoadOrStore(object.Spec.ClaimRef.Name+" pv", time.Now())
				}
			}
		}()
	}

	steps := map[string]samples{}
	for round := range 51 {
		time.Sleep(claimPause)
		prefix, began := fmt.Sprint("steps", round), time.Now()
		ours.bind(prefix, 1)
		firstSeen.Store(prefix+"-0 bound", time.Now())
		for _, step := range []string{"volume", "volumeReady", "pv", "bound"} {
			seen, _ := firstSeen.Load(prefix + "-0 " + step)
			if at, ok := seen.(time.Time); ok {
				steps[step] = append(steps[step], at.Sub(began).Seconds()*1000)
			}
		}
	}
	for step, times := range steps {
		report(b, times.median(), "ms-to-"+step)
	}
}

func BenchmarkPod(b *testing.B) {
	floor, ours := startContenders(b)
	floorTime, ourTime := inTurns(floor, ours, 21, claimPause, func(c *contender, round int) { c.runPod(fmt.Sprint("pod", round)) })
	reportLatency(b, floorTime, ourTime, 1.05)
}

// The controller manager's rate limit sets the pace, as in every cluster.
func BenchmarkBurst(b *testing.B) {
	const count = 100
	floor, ours := startContenders(b)
	floorTime, ourTime := inTurns(floor, ours, 1, burstPause, func(c *contender, _ int) { c.bind("burst", count) })
	report(b, count/floorTime*1000, "floor-claims/s")
	report(b, count/ourTime*1000, "ours-claims/s")
	atLeast(b, floorTime/ourTime, 0.9, "x-floor")
}
