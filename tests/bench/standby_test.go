package bench_test

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// standbyOf returns the standby of a volume.
func standbyOf(t require.TestingT, s *h.Space, handle string) *api.LocalPathReplica {
	var all api.LocalPathReplicaList
	require.NoError(t, s.List(s.T.Context(), &all))
	at := slices.IndexFunc(all.Items, func(r api.LocalPathReplica) bool { return r.Spec.Handle == handle && r.Spec.IsStandby() })
	require.GreaterOrEqual(t, at, 0)
	return &all.Items[at]
}

// awaitRest waits until a standby has all that was written.
func awaitRest(s *h.Space, handle string) {
	since := time.Now()
	h.Eventually(s.T, func(c *assert.CollectT) {
		standby := standbyOf(c, s, handle)
		assert.True(c, standby.Status.Current && time.Since(since) > 2*restTime)
	})
}

// lagsDuring samples the age of a standby's instant, in seconds. Until the work began, the standby had all.
func lagsDuring(s *h.Space, handle string, work func()) (lags samples) {
	done, sampled := make(chan struct{}), make(chan struct{})
	began := time.Now()
	go func() {
		defer close(sampled)
		for tick := time.Tick(500 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-tick:
				lags = append(lags, min(time.Since(standbyOf(s.T, s, handle).Status.Instant.Time), time.Since(began)).Seconds())
			}
		}
	}()
	work()
	close(done)
	<-sampled
	return lags
}

// pgbenchServer is on n1, with 256 MiB of tables.
type pgbenchServer struct {
	*h.Space

	pod, handle string
}

// A real replica has a disk of its own, and this machine has only one. So both kinds of replica are kept in memory.
var inMemory = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}

func startPgbenchServer(s *h.Space, name, class string) pgbenchServer {
	claim := s.Claim("data-"+name+"-0", class, "3Gi", h.On("n1.dc1.example.test"))
	database := s.StartPostgres(name, class, h.OnRootMismatch, h.Mounting("memory", inMemory), func(pod *h.Pod) {
		pod.Spec.Containers[0].Command[2] += " -c shared_buffers=128MB -c max_wal_size=128MB -c wal_keep_size=128MB"
	})
	database.StopLoad()
	s.In(database.Pod, `pgbench -iq -s 17 2>/dev/null; psql -Xqc checkpoint`)
	return pgbenchServer{Space: s, pod: database.Pod, handle: s.Bound(claim.Name).Name}
}

// addStreamingReplica starts PostgreSQL's own asynchronous replica in the same pod.
func (p pgbenchServer) addStreamingReplica() {
	p.In(p.pod, `replica=/memory/replica
		psql -XAtq -c "select pg_backup_start('copy', true)" -c "\! cp -a $PGDATA $replica" -c 'select labelfile from pg_backup_stop(false)' >$replica.label
		tail -n +2 $replica.label >$replica/backup_label; rm $replica/postmaster.pid; touch $replica/standby.signal
		pg_ctl -D $replica -l $replica/log -w -o "-k /tmp -p 5433 -c listen_addresses= -c primary_conninfo=host=/tmp" start`)
}

var pgbenchRate = regexp.MustCompile(`tps = ([\d.]+)`)

func (p pgbenchServer) rate() float64 {
	rate, err := strconv.ParseFloat(pgbenchRate.FindStringSubmatch(p.In(p.pod, "pgbench -n -c 2 -T 20"))[1], 64)
	require.NoError(p.T, err)
	// A checkpoint that has begun would spread its writes over minutes, and into the next server's turn.
	p.In(p.pod, "psql -Xqc checkpoint")
	return rate
}

// pin puts the databases and their clients on some cores, and the copiers on others. A client inherits them from the runtime.
func pin(s *h.Space, databases, copiers string) {
	for _, node := range []string{"n1", "n2"} {
		s.Shell(s.T, node, fmt.Sprintf(`for pid in $(pidof postgres containerd-shim-runc-v2); do taskset -apc %s $pid || true; done
			for pid in $(pidof localpath) $(pgrep -f 'postgres.*(replica|startup|walreceiver)'); do taskset -apc %s $pid || true; done`, databases, copiers))
	}
}

func BenchmarkStandbyUnderPgbench(b *testing.B) {
	cluster := h.UpFor(b, h.Latest, 2)
	cluster.Shell(b, "n2", "mkdir -p /var/lib/localpath; mount -t tmpfs -o size=8G pool /var/lib/localpath")
	require.NoError(b, cluster.Install())
	s := cluster.NewSpace(b)
	bare, warm, streamed := startPgbenchServer(s, "bare", "localpath"), startPgbenchServer(s, "warm", "localpath-standby"), startPgbenchServer(s, "streamed", "localpath")
	streamed.addStreamingReplica()

	var lags samples
	for _, cores := range []struct{ name, databases, copiers string }{{"own-core", "0", "1"}, {"shared-cores", "0,1", "0,1"}} {
		pin(s, cores.databases, cores.copiers)
		var without, with, withStream samples
		for range 3 {
			awaitRest(s, warm.handle)
			without, withStream = append(without, bare.rate()), append(withStream, streamed.rate())
			lags = append(lags, lagsDuring(s, warm.handle, func() { with = append(with, warm.rate()) })...)
		}
		b.Logf("%s: without %.0f, with a standby %.0f, with a streaming replica %.0f", cores.name, without, with, withStream)
		report(b, withStream.median()/without.median(), "x-streaming-"+cores.name)
		if cores.databases == cores.copiers {
			report(b, with.median()/without.median(), "x-standby-"+cores.name)
		} else {
			atLeast(b, with.median()/without.median(), 0.9, "x-standby-"+cores.name)
		}
	}
	slices.Sort(lags)
	report(b, lags.median(), "s-lag-median")
	atMost(b, lags[len(lags)*99/100], 10, "s-lag-p99")
}

// The time includes PostgreSQL's own recovery. The controller's leader dies too, which is the slowest case.
func BenchmarkFailover(b *testing.B) {
	cluster := h.UpFor(b, h.Latest, 2)
	require.NoError(b, cluster.Install())
	s := cluster.NewSpace(b)
	s.Kubectl(b, "-n", h.System, "rollout", "status", "deployment/localpath-controller")
	node := s.Kubectl(b, "-n", h.System, "get", "pod", s.Leader(b), "-o", "jsonpath={.spec.nodeName}")

	s.Claim("data-pg-0", "localpath-standby", "256Mi", h.On(node))
	pg := s.StartPostgres("pg", "localpath-standby", h.OnRootMismatch)
	s.Listed("Standby,Lag")
	time.Sleep(2 * restTime)

	machine, _, _ := strings.Cut(node, ".")
	cutAt := time.Now()
	s.Do(b, "off", machine)
	pg.StopLoad()
	h.Eventually(b, func(c *assert.CollectT) {
		var pod h.Pod
		s.Read(c, pg.Pod, &pod)
		assert.NotEqual(c, node, pod.Spec.NodeName)
	})
	pg.Ready()
	s.In(pg.Pod, "psql -Xqc 'CREATE TABLE first ()'")
	atMost(b, time.Since(cutAt).Seconds(), 60, "s-to-first-commit")
}

// The bytes are those that the standby's node receives, with TLS, TCP and all its other traffic.
func BenchmarkStandbyBytes(b *testing.B) {
	const pages, pageSize = 1000, 8192
	cluster := h.UpFor(b, h.Latest, 2)
	require.NoError(b, cluster.Install())
	s := cluster.NewSpace(b)
	s.Claim("data", "localpath-standby", "1Gi", h.On("n1.dc1.example.test"))
	s.Pod("writer", h.Using("data"))
	s.Running("writer")
	s.In("writer", "dd if=/dev/urandom of=/data/file bs=1M count=256 2>/dev/null")
	s.Listed("Standby,Lag")
	received := func() float64 {
		awaitRest(s, s.Bound("data").Name)
		bytes, err := strconv.ParseFloat(strings.TrimSpace(s.Shell(b, "n2", "cat /sys/class/net/eth0/statistics/rx_bytes")), 64)
		require.NoError(b, err)
		return bytes
	}

	before := received()
	s.In("writer", fmt.Sprintf("for n in $(seq %d); do dd if=/dev/urandom of=/data/file bs=%d count=1 seek=$((n*32)) conv=notrunc 2>/dev/null; done", pages, pageSize))
	atMost(b, (received()-before)/(pages*pageSize), 2, "x-changed")
}

func BenchmarkStandbysAtRest(b *testing.B) {
	const count, rest = 100, time.Minute
	cluster := h.UpFor(b, h.Latest, 0)
	require.NoError(b, cluster.Install())
	s := cluster.NewBareSpace(b)
	s.StartController()
	var nodes []*h.Machine
	for _, name := range []string{"source", "standby"} {
		m := s.NewMachine(0)
		_, port, err := net.SplitHostPort(h.FreeAddress(b))
		require.NoError(b, err)
		m.Join(name, nil, "--pool", "default="+h.NewDisk(b, "ext4", 10*h.GiB).Path, "--transfer-ip=127.0.0.1", "--transfer-port="+port)
		nodes = append(nodes, m)
	}
	class := s.Class(map[string]string{"standby": "true"})
	for n := range count {
		s.Claim(fmt.Sprint("data", n), class, "16Mi", h.On("source"))
	}
	h.Eventually(b, func(c *assert.CollectT) {
		output, _ := s.CLI("ls", "-n", s.Name)
		assert.Equal(c, count, strings.Count(output, "Standby,Lag=0s"))
	})
	time.Sleep(2 * restTime)

	var before samples
	for _, m := range nodes {
		used := cpuOf(m.PID())
		before = append(before, used)
	}
	time.Sleep(rest)
	for i, m := range nodes {
		used := cpuOf(m.PID())
		atMost(b, 100*(used-before[i])/float64(rest.Milliseconds()), 2, "percent-of-a-core-"+m.Node.Name)
		atMost(b, inMiB(statusOf(b, m.Process).RssAnon), 100, "MiB-"+m.Node.Name)
	}
}
