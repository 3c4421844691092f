// Package standby_test keeps standbys between two nodes with real kubelets, and cuts their power and their links.
// The controller runs on a third node, which takes no data.
package standby_test

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

var cluster *h.Cluster

// controllerOnly is the taint that keeps pods and standbys off n1.
const controllerOnly = "CriticalAddonsOnly=true:NoSchedule"

func TestMain(m *testing.M) {
	h.Main(func() int {
		return h.Share(m, &cluster, 3, func(c *h.Cluster) error {
			if _, err := c.Try("kubectl", "taint", "node", nameOf("n1"), controllerOnly); err != nil {
				return err
			}
			if err := c.Install(); err != nil {
				return err
			}
			_, err := c.Try("kubectl", "-n", h.System, "patch", "deployment/localpath-controller", "-p",
				`{"spec":{"replicas":1,"template":{"spec":{"nodeSelector":{"kubernetes.io/hostname":"n1"}}}}}`)
			return err
		})
	})
}

func nameOf(machine string) string { return machine + ".dc1.example.test" }

func otherThan(machine string) string { return map[string]string{"n2": "n3", "n3": "n2"}[machine] }

type site struct {
	*h.Space

	t      *testing.T
	random *rand.Rand
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{Space: cluster.NewSpace(t), t: t}
	t.Cleanup(func() {
		if t.Failed() {
			output, _ := s.Try("kubectl", "get", "localpathreplicas", "-o", "yaml")
			t.Log(output)
		}
	})
	s.Kubectl(t, "-n", h.System, "rollout", "status", "deployment/localpath-controller", "--timeout", h.Patience.String())
	s.awaitDrivers()
	return s
}

func (s *site) awaitDrivers() {
	h.Eventually(s.t, func(c *assert.CollectT) {
		output, _ := s.CLI("df")
		assert.Equal(c, 3, strings.Count(output, "Online"), output)
	})
}

func (s *site) powerOn(machine string) {
	s.Do(s.t, "on", machine)
	s.awaitDrivers()
}

func (s *site) replicasOf(t require.TestingT, claim string) (source, standby *api.LocalPathReplica) {
	var own h.Claim
	var all api.LocalPathReplicaList
	s.Read(t, claim, &own)
	require.NoError(t, s.List(s.t.Context(), &all))
	for i, r := range all.Items {
		switch {
		case r.Spec.Handle != own.Spec.VolumeName:
		case r.Spec.Role == api.RoleServing:
			source = &all.Items[i]
		case r.Spec.IsStandby():
			standby = &all.Items[i]
		}
	}
	require.NotNil(t, source)
	require.NotNil(t, standby)
	return source, standby
}

// awaitStandbys waits until the claims' standbys on a machine have all that is written by now.
func (s *site) awaitStandbys(machine string, claims ...string) {
	s.t.Helper()
	since := time.Now()
	h.Eventually(s.t, func(c *assert.CollectT) {
		for _, claim := range claims {
			source, standby := s.replicasOf(c, claim)
			require.Equal(c, nameOf(machine), standby.Spec.NodeName)
			require.NotNil(c, standby.Answer().Instant, "%+v %+v", source.Status, standby.Status)
			require.True(c, standby.Status.Instant.After(since), "%+v", source.Status.Feed)
			require.Equal(c, standby.Spec.FailoverLag != nil, source.Status.Armed != nil)
		}
	})
}

// instantOfFailover reads it from the claim's latest such Event.
func (s *site) instantOfFailover(claim string) (instant time.Time) {
	s.t.Helper()
	h.Eventually(s.t, func(c *assert.CollectT) {
		var events corev1.EventList
		require.NoError(c, s.List(s.t.Context(), &events, client.InNamespace(s.Name), client.MatchingFields{"involvedObject.name": claim, "reason": "FailedOver"}))
		require.NotEmpty(c, events.Items)
		latest := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
		var err error
		instant, err = time.Parse(time.RFC3339, regexp.MustCompile(`\S+Z$`).FindString(latest.Message))
		require.NoError(c, err, latest.Message)
	})
	return instant
}

// counter writes each number to one claim and then to the other. It logs each write on its node too, by a clock that all nodes share.
const counter = `trap exit TERM; data=$(tail -n 1 /data/count); log=$(tail -n 1 /log/count); n=${log:-0}
[ $((${data:-0} - n)) = 0 ] || [ $((${data:-0} - n)) = 1 ] || echo "$data and $log" >>/node/torn
while :; do n=$((n+1)); echo $n >>/data/count; echo $n >>/log/count; read up _ </proc/uptime; echo "$up $n" >>/node/writes; sleep 0.1; done`

var counted = []string{"data-db-0", "log-db-0"}

// startCounter starts the pod db-0 on n2.
func (s *site) startCounter(dataClass, logClass string) {
	pod := corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(2)),
		Containers: []corev1.Container{{
			Name: "main", Image: "busybox:1.37", Command: []string{"sh", "-c", counter},
			VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}, {Name: "log", MountPath: "/log"}, {Name: "node", MountPath: "/node"}},
		}},
		Volumes: []corev1.Volume{{Name: "node", VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: s.logDir(), Type: new(corev1.HostPathDirectoryOrCreate)},
		}}},
	}
	s.Claim(counted[0], dataClass, "32Mi", h.On(nameOf("n2")))
	s.Claim(counted[1], logClass, "32Mi", h.On(nameOf("n2")))
	s.Add(s.NewStatefulSet("db", pod, h.ClaimTemplate("data", dataClass, "32Mi"), h.ClaimTemplate("log", logClass, "32Mi")))
	s.awaitCounting("n2")
}

func (s *site) logDir() string { return "/var/log/" + s.Name }

// writesOn returns when the counter has written on a machine, in seconds.
func (s *site) writesOn(t require.TestingT, machine string) (times []float64) {
	for line := range strings.Lines(s.Shell(t, machine, "cat "+s.logDir()+"/writes 2>/dev/null || true")) {
		text, _, _ := strings.Cut(line, " ")
		at, err := strconv.ParseFloat(text, 64)
		require.NoError(t, err)
		times = append(times, at)
	}
	return times
}

func (s *site) isCounting(t require.TestingT, machine string) bool {
	before := len(s.writesOn(t, machine))
	time.Sleep(time.Second)
	return len(s.writesOn(t, machine)) > before
}

func (s *site) awaitCounting(machine string) {
	s.t.Helper()
	h.Eventually(s.t, func(c *assert.CollectT) { assert.True(c, s.isCounting(c, machine)) })
}

// requireOneWriterAtATime goes by the writers' own logs. Two that ran side by side would take turns within a second.
func (s *site) requireOneWriterAtATime(changes int) {
	s.t.Helper()
	type write struct {
		at      float64
		machine string
	}
	var all []write
	for _, machine := range []string{"n2", "n3"} {
		require.Empty(s.t, s.Shell(s.t, machine, "cat "+s.logDir()+"/torn 2>/dev/null || true"), "a pod has found its claims at two instants")
		for _, at := range s.writesOn(s.t, machine) {
			all = append(all, write{at, machine})
		}
	}
	slices.SortFunc(all, func(a, b write) int { return int(100 * (a.at - b.at)) })
	turns := slices.CompactFunc(all, func(a, b write) bool { return a.machine == b.machine })
	require.Len(s.t, turns, changes+1, "the writing has gone from one node to the other more often than the pod has")
}

// cut has a machine drop the packets that match, until the returned function is called.
func (s *site) cut(machine string, matches ...string) (mend func()) {
	change := func(verb string) {
		for _, match := range matches {
			s.Shell(s.t, machine, "iptables "+verb+" FORWARD "+match+" -j DROP; iptables "+verb+" OUTPUT "+match+" -j DROP")
		}
	}
	change("-A")
	return func() { change("-D") }
}

const toAPI, toPeer, fromPeer = "-p tcp --dport 443", "-p tcp --dport 9809", "-p tcp --sport 9809"
