package bench_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// each does work for 0 to count-1, several at a time.
func each(b *testing.B, count int, work func(i int) error) {
	b.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error { return work(i) })
	}
	require.NoError(b, group.Wait())
}

// newVolume returns an object as the controller writes it for a StatefulSet's claim.
func newVolume(id, nodeName string, claim api.ObjectReference) *api.LocalPathVolume {
	handle := "pvc-" + string(claim.UID)
	return &api.LocalPathVolume{ObjectMeta: metav1.ObjectMeta{Name: handle, Labels: map[string]string{api.NodeIDLabel: id}}, Spec: api.VolumeSpec{
		DataSpec: api.DataSpec{Handle: handle, NodeName: nodeName, Stage: api.StageRequested}, Claim: claim, Size: resource.MustParse("1Mi"),
		Request: &api.VolumeRequest{SizeLimit: "preferred", FSType: "ext4", Mode: 0o777, Recipe: api.Recipe{Class: "localpath"}},
	}}
}

// loadedNode is the real node process, agent included, with so many volumes on a disk of its own.
type loadedNode struct {
	*h.Machine

	space  *h.Space
	driver *h.Driver
	count  int
}

func (n *loadedNode) ask(i int) *api.LocalPathVolume {
	return newVolume(n.ID, n.Node.Name, api.ObjectReference{Namespace: n.space.Name, Name: fmt.Sprint("data-postgres-", i), UID: uuid.NewUUID()})
}

func (n *loadedNode) awaitReady(object *api.LocalPathVolume) {
	require.EventuallyWithT(n.space.T, func(c *assert.CollectT) {
		n.space.Read(c, object.Name, object)
		assert.Equal(c, api.PhaseReady, object.Status.Phase)
	}, h.Patience, 20*time.Millisecond)
}

// fill does the controller's part for each volume.
func (n *loadedNode) fill(b *testing.B) {
	b.Helper()
	const batch = 100
	bound := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"managedFields":[{}]},"spec":{"stage":"Bound"}}`))
	for first := 0; first < n.count; first += batch {
		objects := make([]*api.LocalPathVolume, batch)
		each(b, batch, func(i int) error {
			objects[i] = n.ask(first + i)
			return n.space.Create(b.Context(), objects[i])
		})
		for _, object := range slices.Backward(objects) {
			n.awaitReady(object)
		}
		each(b, batch, func(i int) error { return n.space.Patch(b.Context(), objects[i], bound) })
	}
}

// restart returns once the node has read its disk, filled its cache, and made a volume that was asked of it meanwhile.
func (n *loadedNode) restart(serving, caughtUp *samples) {
	n.Kill()
	object := n.ask(n.count)
	n.space.Add(object)
	caughtUp.time(func() {
		serving.time(func() {
			n.Start()
			n.driver.Await()
		})
		n.awaitReady(object)
	})
}

func (n *loadedNode) scrape(b *testing.B) {
	b.Helper()
	code, page := h.Fetch(b, n.Address, "/metrics")
	require.Equal(b, http.StatusOK, code)
	require.Contains(b, page, "localpath_volume_size_bytes")
}

func BenchmarkNode(b *testing.B) {
	s := bareCluster(b)
	controller := s.StartController()
	nodes := []*loadedNode{{count: 100}, {count: 1000}, {count: 10_000}}
	for _, n := range nodes {
		n.space, n.Machine = s, s.NewMachine(0)
		n.Join(fmt.Sprint("holds-", n.count), nil, "--pool", "default="+h.NewDisk(b, "ext4", 40*h.GiB).Path)
		n.driver = n.Driver()
	}
	// These volumes have no claims, so it would abandon them.
	controller.Kill()
	few, many := nodes[0], nodes[2]
	nodes[1].fill(b)
	for n, limit := range map[*loadedNode]float64{few: 20, many: 80} {
		filling := peakAnon(b, n.Process, func() { n.fill(b) })
		b.Run(fmt.Sprint("memory with ", n.count), func(b *testing.B) {
			scraped := peakAnon(b, n.Process, func() {
				for range 5 {
					n.scrape(b)
					time.Sleep(time.Second) // The rate of scrapes is part of the measure.
				}
			})
			n.Kill()
			n.Start()
			// The peak may come after the node has caught up, so a fixed stretch is sampled.
			starting := peakAnon(b, n.Process, func() { time.Sleep(15 * time.Second) })
			atMost(b, filling, limit, "MiB-filling")
			atMost(b, scraped, limit, "MiB-scraped")
			atMost(b, starting, limit, "MiB-starting")
		})
	}
	b.Run("operations", func(b *testing.B) { compareOperations(b, few, many) })
	b.Run("start", func(b *testing.B) { compareStarts(b, nodes) })
}

func compareOperations(b *testing.B, few, many *loadedNode) {
	b.Helper()
	const rounds = 1000
	var create, publish, remove [2]samples
	var cpu [2]float64
	nodes := []*loadedNode{few, many}
	for i, n := range nodes {
		cpu[i] = cpuOf(n.PID())
	}
	for round := range rounds {
		for i, n := range nodes {
			var v h.Volume
			var target string
			create[i].time(func() { v = n.driver.Create(fmt.Sprint("v", round), h.Kind{}, h.MiB) })
			publish[i].time(func() { target = n.driver.Publish(v) })
			n.driver.Unpublish(v, target)
			remove[i].time(func() { n.driver.Delete(v) })
		}
	}
	for i, n := range nodes {
		now := cpuOf(n.PID())
		cpu[i] = now - cpu[i]
	}
	for name, times := range map[string][2]samples{"create": create, "publish": publish, "delete": remove} {
		report(b, times[1].median(), name+"-ms")
		atMost(b, times[1].median()/times[0].median(), 1.2, "x-"+name)
	}
	// A median hides work that is done now and then for every volume.
	atMost(b, cpu[1]/cpu[0], 1.2, "x-cpu")
}

func compareStarts(b *testing.B, nodes []*loadedNode) {
	b.Helper()
	serving, caughtUp := make([]samples, len(nodes)), make([]samples, len(nodes))
	for range 5 {
		for i, n := range nodes {
			n.restart(&serving[i], &caughtUp[i])
			time.Sleep(time.Second) // Its late work must not count against the next node.
		}
	}
	for i, n := range nodes {
		b.Logf("with %d volumes it answers kubelet after %.0f ms, and has made a new volume after %.0f ms", n.count, serving[i].median(), caughtUp[i].median())
	}
	// From 1,000, since a fixed cost would flatter a ratio to 100.
	atMost(b, serving[2].median()/serving[1].median(), 10, "x-answers")
	atMost(b, caughtUp[2].median()/caughtUp[1].median(), 10, "x-caught-up")
}

// bareCluster has only an API server, on which localpath's objects are installed.
func bareCluster(b *testing.B) *h.Space {
	b.Helper()
	cluster := h.UpFor(b, h.Latest, 0)
	require.NoError(b, cluster.Install())
	s := cluster.NewSpace(b)
	cluster.Do(b, "stop", "cp", "kcm")
	cluster.Do(b, "stop", "cp", "scheduler")
	return s
}
