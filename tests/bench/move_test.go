package bench_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const (
	moveRounds = 5
	// A file counts as at rest 5 seconds after its last change.
	restTime = 6 * time.Second
)

// rsyncConfig serves a directory as the module "to", with no encryption.
func rsyncConfig(dir string) string {
	return fmt.Sprintf("uid = root\ngid = root\nuse chroot = no\nreverse lookup = no\nmunge symlinks = no\n[to]\npath = %s\nread only = no\n", dir)
}

func BenchmarkMoveFirstPass(b *testing.B) {
	cluster := h.UpFor(b, h.Latest, 0)
	require.NoError(b, cluster.Install())

	b.Run("one file of 2GiB", func(b *testing.B) {
		compareWithRsync(b, cluster.NewBareSpace(b), 2*h.GiB, func(dir string) { h.Run(b, "dd", "if=/dev/urandom", "of="+dir+"/file", "bs=1M", "count=2048") })
	})
	b.Run("100000 files of 4KiB", func(b *testing.B) {
		const count, size = 100_000, 4 * h.KiB
		compareWithRsync(b, cluster.NewBareSpace(b), count*size, func(dir string) { fillWithFiles(b, dir, count, size) })
	})
}

// compareWithRsync sends the same files over loopback, in turns, to a filesystem that has had none before.
func compareWithRsync(b *testing.B, s *h.Space, bytes int64, fill func(dir string)) {
	b.Helper()
	s.StartController()
	join := func(name string) (*h.Machine, *h.Disk) {
		m, disk := s.NewMachine(h.MiB), h.NewDisk(b, "ext4", 10*h.GiB)
		_, port, err := net.SplitHostPort(h.FreeAddress(b))
		require.NoError(b, err)
		m.Join(s.Name+name, nil, "--pool", "default="+disk.Path, "--transfer-ip=127.0.0.1", "--transfer-port="+port)
		return m, disk
	}
	sender, sourceDisk := join("-source")

	var ours, whole, theirs, theirsDurable, memory samples
	var best bounds
	for round := range 3 {
		claim := fmt.Sprint("data", round)
		s.Claim(claim, "localpath", "3Gi", h.On(sender.Node.Name))
		dir := s.Volume(s.Bound(claim)).Status.Path
		fill(dir)
		h.Run(b, "sync", "-f", sourceDisk.Path)
		time.Sleep(restTime)

		best.measure(b, dir, bytes)
		plain, durable := timeRsync(b, dir)
		theirs, theirsDurable = append(theirs, plain), append(theirsDurable, durable)

		receiver, destinationDisk := join(fmt.Sprint("-destination", round))
		var firstPass time.Duration
		memory = append(memory, peakAnon(b, sender.Process, func() {
			received := peakAnon(b, receiver.Process, func() { whole.timeCopy(b, func() { firstPass = moveIdle(s, claim, receiver) }) })
			memory = append(memory, received)
		}))
		ours = append(ours, firstPass.Seconds()*1000)
		s.Remove(&h.Claim{ObjectMeta: s.Meta(claim)})
		awaitRemoval(b, sourceDisk, destinationDisk)
	}

	report(b, ours.median(), "first-pass-ms")
	report(b, whole.median(), "whole-move-ms")
	report(b, theirs.median(), "rsync-ms")
	report(b, theirsDurable.median(), "rsync+sync-ms")
	best.compare(b, ours)
	atMost(b, slices.Max(memory), 150, "peak-MiB")
}

// awaitRemoval keeps the deleting of one round's files out of the next round's time.
func awaitRemoval(b *testing.B, disks ...*h.Disk) {
	b.Helper()
	h.Eventually(b, func(c *assert.CollectT) {
		for _, disk := range disks {
			for _, pattern := range []string{"pvc-*", ".localpath/moves/*", ".localpath/trash/*", ".localpath/staging/*"} {
				left, err := filepath.Glob(filepath.Join(disk.Path, pattern))
				require.NoError(c, err)
				assert.Empty(c, left)
			}
		}
	})
}

func timeRsync(b *testing.B, dir string) (plain, durable float64) {
	b.Helper()
	disk, address := h.NewDisk(b, "ext4", 10*h.GiB), h.FreeAddress(b)
	defer disk.Discard()
	config := filepath.Join(h.TempDir(b), "rsyncd.conf")
	require.NoError(b, os.WriteFile(config, []byte(rsyncConfig(disk.Path)), 0o600))
	host, port, err := net.SplitHostPort(address)
	require.NoError(b, err)
	defer h.StartProcess(b, "rsync", "--daemon", "--no-detach", "--config", config, "--address", host, "--port", port).Kill()
	h.Eventually(b, func(c *assert.CollectT) { assert.NoError(c, h.Command("rsync", "rsync://"+address).Run()) })

	var times samples
	times.timeCopy(b, func() { h.Run(b, "rsync", "-aHAXS", dir, "rsync://"+address+"/to") })
	times.time(func() { h.Run(b, "sync", "-f", disk.Path) })
	return times[0], times[0] + times[1]
}

// moveIdle returns how long the sender took for its first pass.
func moveIdle(s *h.Space, claim string, to *h.Machine) (firstPass time.Duration) {
	s.T.Helper()
	changes, err := s.Watch(s.T.Context(), &api.LocalPathReplicaList{})
	require.NoError(s.T, err)
	defer changes.Stop()
	handle := s.Bound(claim).Name
	s.Localpath("move", "-n", s.Name, claim, "--to", to.Node.Name)

	defer time.AfterFunc(h.Patience, changes.Stop).Stop()
	for event := range changes.ResultChan() {
		if end, ok := event.Object.(*api.LocalPathReplica); ok && end.Spec.Handle == handle && end.Status.Feed != nil && end.Status.Feed.FirstPass.Duration > 0 {
			return end.Status.Feed.FirstPass.Duration
		}
	}
	require.Fail(s.T, "the sender has reported no first pass")
	return 0
}

// mover is a StatefulSet's one pod, which notes the time of each of its writes.
type mover struct {
	*h.Space

	pod, claim string
	// gap waits until the pod writes again, and returns the longest time between two writes since the last call.
	gap func() float64
}

var otherNode = map[string]string{"n1.dc1.example.test": "n2.dc1.example.test", "n2.dc1.example.test": "n1.dc1.example.test"}

func (m mover) restart() float64 {
	m.Remove(m.Running(m.pod))
	return m.gap()
}

func (m mover) move() float64 {
	m.Localpath("move", "-n", m.Name, m.claim, "--to", otherNode[m.Running(m.pod).Spec.NodeName], "--keep-for=0")
	return m.gap()
}

// stopRsyncStart starts the pod where it was, so it leaves out the time to bind a claim to the copy.
func (m mover) stopRsyncStart() float64 {
	pod, dir := m.Running(m.pod), m.Volume(m.Bound(m.claim)).Status.Path
	from, to := pod.Spec.NodeName[:2], otherNode[pod.Spec.NodeName][:2]
	address := "10.250.0.1" + to[1:]
	m.Shell(m.T, to, fmt.Sprintf("mkdir -p /opt/to; echo '%s' >/opt/rsyncd.conf; [ -e /run/rsyncd.pid ] || "+
		"rsync --daemon --config /opt/rsyncd.conf --dparam=pidfile=/run/rsyncd.pid --address %s </dev/null", rsyncConfig("/opt/to"), address))

	set := &appsv1.StatefulSet{ObjectMeta: m.Meta(strings.TrimSuffix(m.pod, "-0"))}
	m.Merge(set, `{"spec":{"replicas":0}}`)
	m.AwaitGone(pod)
	m.Shell(m.T, from, "rsync -aHAXS "+dir+" rsync://"+address+"/to")
	m.Merge(set, `{"spec":{"replicas":1}}`)
	defer m.Shell(m.T, to, "rm -r /opt/to")
	return m.gap()
}

func BenchmarkMoveDowntime(b *testing.B) {
	cluster := h.UpFor(b, h.Latest, 2)
	require.NoError(b, cluster.Install())

	b.Run("PostgreSQL with 1GiB", func(b *testing.B) {
		m := startPgbench(cluster.NewSpace(b))
		var restarts, moves, byHand samples
		for range moveRounds {
			restarts, moves = append(restarts, m.restart()), append(moves, m.move())
		}
		byHand = append(byHand, m.stopRsyncStart(), m.stopRsyncStart(), m.stopRsyncStart())
		b.Logf("restarts %.0f, moves %.0f, by hand %.0f", restarts, moves, byHand)
		report(b, restarts.median(), "restart-ms")
		report(b, moves.median(), "move-ms")
		report(b, byHand.median(), "stop-rsync-start-ms")
		atMost(b, moves.median()-restarts.median(), 2000, "ms-over-restart")
	})

	b.Run("ten times the data at rest", func(b *testing.B) {
		s := cluster.NewSpace(b)
		small, large := startAppender(s, "small", 200), startAppender(s, "large", 2000)
		var smallGaps, largeGaps samples
		for range moveRounds {
			smallGaps, largeGaps = append(smallGaps, small.move()), append(largeGaps, large.move())
		}
		b.Logf("200MiB %.0f, 2000MiB %.0f", smallGaps, largeGaps)
		report(b, smallGaps.median(), "200MiB-ms")
		report(b, largeGaps.median(), "2000MiB-ms")
		report(b, largeGaps.median()/smallGaps.median(), "x-small")
	})
}

// The load runs in the server's container, so that it is there from the first moment to the last.
const pgbenchLoad = `(until pg_isready -q; do sleep 0.02; done
until psql -XAtqc 'select from beats limit 0'; do sleep 1; done
while :; do echo 'insert into beats values (clock_timestamp());'; sleep 0.02; done | psql -Xq &
pgbench -n -c 2 -T 100000) >/dev/null 2>&1 &
`

func startPgbench(s *h.Space) mover {
	s.T.Helper()
	s.Claim("data-pg-0", "localpath", "3Gi")
	database := s.StartPostgres("pg", "localpath", h.OnRootMismatch, func(pod *h.Pod) {
		command := pod.Spec.Containers[0].Command
		// A later setting wins. These two are PostgreSQL's defaults.
		command[2] = pgbenchLoad + command[2] + " -c shared_buffers=128MB -c max_wal_size=1GB"
	})
	database.StopLoad()
	s.In(database.Pod, `pgbench -iq -s 69 2>/dev/null; psql -Xqc checkpoint -c 'create table beats (at timestamptz)'`)

	m := mover{Space: s, pod: database.Pod, claim: database.Claim}
	m.gap = func() float64 {
		database.Ready()
		time.Sleep(2 * restTime)
		const query = `select extract(epoch from max(gap)) * 1000 from (select at - lag(at) over (order by at) as gap from beats) gaps`
		gap, err := strconv.ParseFloat(s.In(m.pod, `psql -XAtqc "`+query+`" -c 'delete from beats'`), 64)
		require.NoError(s.T, err)
		return gap
	}
	m.gap()
	return m
}

func startAppender(s *h.Space, name string, mibAtRest int) mover {
	s.T.Helper()
	m := mover{Space: s, pod: name + "-0", claim: name}
	s.Claim(name, "localpath", "3Gi")
	model := s.Pod(name, h.Using(name), func(pod *h.Pod) {
		pod.Spec.Containers[0].Command = []string{"sh", "-c", "trap exit TERM; while sleep 0.02; do read now _ </proc/uptime; echo $now >>/" + name + "/beats; done"}
	})
	s.Running(name)
	s.In(name, fmt.Sprintf("for n in $(seq %d); do dd if=/dev/urandom of=/%s/rest$n bs=1M count=10 2>/dev/null; done", mibAtRest/10, name))
	spec := *model.Spec.DeepCopy()
	s.Remove(model)

	s.Add(s.NewStatefulSet(name, spec))
	m.gap = func() float64 {
		s.Running(m.pod)
		time.Sleep(restTime)
		const longest = `awk 'last && $1 - last > most { most = $1 - last } { last = $1 } END { print most * 1000 }' beats; : >beats`
		gap, err := strconv.ParseFloat(s.In(m.pod, "cd /"+name+"; "+longest), 64)
		require.NoError(s.T, err)
		return gap
	}
	m.gap()
	return m
}
