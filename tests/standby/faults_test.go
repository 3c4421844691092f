package standby_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// pastTheLease is long enough for a source to have frozen its pod, and for a standby to have revoked its lease.
const pastTheLease = 26 * time.Second

// outcome is what a fault must do to the pod.
type outcome int

const (
	runsOn outcome = iota
	freezes
	failsOver
)

// fault befalls the source's machine or the standby's, and returns how to end it.
type fault struct {
	name   string
	want   outcome
	befall func(s *site, source, standby string) (mend func())
}

func all(mends ...func()) func() {
	return func() {
		for _, mend := range mends {
			mend()
		}
	}
}

func (s *site) powerOff(machine string) func() {
	s.Do(s.t, "off", machine)
	return func() { s.powerOn(machine) }
}

func (s *site) stopAPI() func() {
	s.Do(s.t, "stop", "cp", "apiserver")
	return func() {
		s.Do(s.t, "start", "cp", "apiserver")
		s.awaitDrivers()
	}
}

func (s *site) withEtcdStopped(script string) {
	s.Do(s.t, "stop", "cp", "apiserver")
	s.Do(s.t, "stop", "cp", "etcd")
	h.Run(s.t, "sh", "-ec", "cd "+s.State+"/cp; "+script)
	s.Do(s.t, "start", "cp", "etcd")
	s.Do(s.t, "start", "cp", "apiserver")
	s.awaitDrivers()
}

// restoreEtcd restarts all that has a cache, as Kubernetes advises. It returns once the pod is back on the node that has its data.
func (s *site) restoreEtcd(serving string) {
	s.withEtcdStopped("rm -rf etcd; mv etcd.saved etcd")
	for _, service := range [][]string{{"cp", "kcm"}, {"cp", "scheduler"}, {"n1", "kubelet"}, {"n2", "kubelet"}, {"n3", "kubelet"}} {
		s.Do(s.t, "stop", service[0], service[1])
		s.Do(s.t, "start", service[0], service[1])
	}
	s.Kubectl(s.t, "-n", h.System, "delete", "pods", "--all")
	s.awaitDrivers()
	h.Eventually(s.t, func(c *assert.CollectT) {
		var pod h.Pod
		s.Read(c, "db-0", &pod)
		assert.Equal(c, nameOf(serving), pod.Spec.NodeName)
		assert.Equal(c, corev1.PodRunning, pod.Status.Phase)
	})
}

func (s *site) signalDriver(machine, signal string) {
	s.Shell(s.t, machine, `for pid in $(pidof localpath); do ! grep -qa node-name /proc/$pid/cmdline || kill -`+signal+` $pid; done`)
}

var faults = []fault{
	{"the source is cut off, and its driver hangs", failsOver, func(s *site, source, _ string) func() {
		s.signalDriver(source, "STOP")
		return all(s.cut(source, toAPI, toPeer), func() { s.signalDriver(source, "CONT") })
	}},
	{"the source's driver hangs, on a node that stays Ready", failsOver, func(s *site, source, _ string) func() {
		s.signalDriver(source, "STOP")
		return func() { s.signalDriver(source, "CONT") }
	}},
	{"the API server is down, and so is the standby", freezes, func(s *site, _, standby string) func() {
		return all(s.cut(standby, fromPeer), s.stopAPI())
	}},
	{"etcd is restored to before a failover", failsOver, func(s *site, source, standby string) func() {
		s.withEtcdStopped("rm -rf etcd.saved; cp -a etcd etcd.saved")
		s.awaitStandbys(standby, counted...)
		return all(s.cut(source, toAPI, toPeer), s.awaitOldCopies, func() { s.restoreEtcd(standby) })
	}},
	{"the API server is down", runsOn, func(s *site, _, _ string) func() { return s.stopAPI() }},
	{"the standby's power is cut", runsOn, func(s *site, _, standby string) func() { return s.powerOff(standby) }},
	{"the drivers are rolled out", runsOn, func(s *site, _, _ string) func() {
		s.Kubectl(s.t, "-n", h.System, "rollout", "restart", "daemonset/localpath-node")
		return func() { s.Kubectl(s.t, "-n", h.System, "rollout", "status", "daemonset/localpath-node") }
	}},
	{"the source's driver is killed", runsOn, func(s *site, source, standby string) func() {
		// Kubelet restarts a new pod's container at once. After earlier crashes it waits past the lease, and the pod fails over.
		s.Kubectl(s.t, "-n", h.System, "delete", "pods", "--field-selector", "spec.nodeName="+nameOf(source))
		s.awaitStandbys(standby, counted...)
		s.signalDriver(source, "KILL")
		return s.awaitDrivers
	}},
	{"the standby's driver is killed", runsOn, func(s *site, _, standby string) func() {
		s.signalDriver(standby, "KILL")
		return s.awaitDrivers
	}},
	{"the source's power is cut", failsOver, func(s *site, source, _ string) func() { return s.powerOff(source) }},
	sourceDiesWhile(filling), sourceDiesWhile(prepared), sourceDiesWhile(applying),
	standbyDiesWhile(filling), standbyDiesWhile(prepared), standbyDiesWhile(applying),
	{"the source is cut off", failsOver, func(s *site, source, _ string) func() { return s.cut(source, toAPI, toPeer) }},
	{"the source has only its standby", runsOn, func(s *site, source, _ string) func() { return s.cut(source, toAPI) }},
	{"the source has only the API server", runsOn, func(s *site, source, _ string) func() { return s.cut(source, toPeer) }},
	{"the standby has only its source", runsOn, func(s *site, _, standby string) func() { return s.cut(standby, toAPI) }},
	{"the standby is cut off", runsOn, func(s *site, _, standby string) func() { return s.cut(standby, toAPI, fromPeer) }},
	{"neither reaches the API server", runsOn, func(s *site, source, standby string) func() {
		return all(s.cut(source, toAPI), s.cut(standby, toAPI))
	}},
	{"the standby's disk is full", runsOn, func(s *site, _, standby string) func() {
		s.Shell(s.t, standby, `cd /var/lib/localpath; fallocate -l $(($(stat -f -c '%f * %S' .) - 64000000)) .fill || true; cat /dev/zero >.rest || true`)
		return func() { s.Shell(s.t, standby, "cd /var/lib/localpath; rm .fill .rest") }
	}},
}

// The first faults come in order, and the later ones by the seed. So does the moment in the round at which each comes.
func TestNoFaultLeavesTwoWritersATornCopyOrAFrozenPod(t *testing.T) {
	seed := h.Setting("SEED", 1)
	t.Logf("replay with: make soak SEED=%d", seed)
	s := newSite(t)
	s.random = rand.New(rand.NewPCG(uint64(seed), 0))
	s.startCounter("localpath-standby", "localpath-standby")
	source, failovers := "n2", 0

	for n := range h.Setting("FAULTS", 1) {
		f := faults[s.random.IntN(len(faults))]
		if n < len(faults) {
			f = faults[n]
		}
		standby := otherThan(source)
		s.awaitStandbys(standby, counted...)
		time.Sleep(time.Duration(s.random.IntN(5000)) * time.Millisecond)
		t.Logf("%d: %s", n, f.name)

		began := len(s.writesOn(t, source))
		mend := f.befall(s, source, standby)
		if f.want == failsOver {
			s.awaitCounting(standby)
			source, failovers = standby, failovers+1
		} else {
			time.Sleep(pastTheLease)
			assert.Equal(t, f.want == runsOn, s.isCounting(t, source), f.name)
		}
		mend()

		s.awaitCounting(source)
		if f.want == runsOn {
			requireNoStop(t, s.writesOn(t, source)[began:])
		}
		if f.want == failsOver {
			s.awaitOldCopies()
			s.Localpath("purge", "--replicas", "-n", s.Name, counted[0], counted[1])
		}
		s.requireOneWriterAtATime(failovers)
	}
}

func TestAFrozenPodIsFreedByHand(t *testing.T) {
	h.Long(t)
	s := newSite(t)
	s.startCounter("localpath-standby", "localpath-standby")
	s.awaitStandbys("n3", counted...)
	mend := all(s.cut("n3", fromPeer), s.stopAPI())
	time.Sleep(pastTheLease)

	const thaw = `/proc/$(pgrep -f '^[^ ]*localpath node')/exe thaw`
	assert.Contains(t, s.Shell(t, "n2", thaw), "their standbys may have taken over")
	assert.False(t, s.isCounting(t, "n2"))
	assert.Contains(t, s.Shell(t, "n2", thaw+" --leases"), "Thawed the pods of")
	s.awaitCounting("n2")
	began := len(s.writesOn(t, "n2"))
	mend()

	s.awaitStandbys("n3", counted...)
	requireNoStop(t, s.writesOn(t, "n2")[began:])
	s.requireOneWriterAtATime(0)
}

// requireNoStop allows for a pause, which has a limit of five seconds.
func requireNoStop(t *testing.T, writes []float64) {
	t.Helper()
	for i := 1; i < len(writes); i++ {
		require.Less(t, writes[i]-writes[i-1], 6.0, "the pod has been stopped")
	}
}

func (s *site) awaitOldCopies() {
	h.Eventually(s.t, func(c *assert.CollectT) {
		output, _ := s.CLI("ls", "-n", s.Name)
		assert.Equal(c, len(counted), strings.Count(output, "Fenced,Diverged "), output)
	})
}
