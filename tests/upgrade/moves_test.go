package upgrade_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// A mover is a StatefulSet with one claim, whose move the last release leaves unfinished. All three have its name.
type mover struct {
	name, class string
	from, to    node
	// state matches the move's phase, its commitment and its message, at the moment of the upgrade.
	state string
	// checksum is that of the file that has its name.
	checksum string
	firstPod *h.Pod
	// outcome is the move's last phase and message, and servedOn the node that has the volume afterwards.
	outcome, servedOn string
}

// moves are a mover for each state that a move can be in.
type moves struct {
	*h.Space

	site   *site
	movers []*mover
}

// A mover's pod notes each start and each end. An end is its very last write, so a lost write shows as two starts in a row.
const moverScript = `trap 'while [ -e /tmp/linger ]; do sleep 0.2; done; echo end >>/data/log; sync /data/log; exit' TERM
echo start >>/data/log; sleep 2147483647 & wait`

func newMoves(t *testing.T, site *site) *moves {
	t.Helper()
	n1, n2 := nodes[0], nodes[1]
	m := &moves{Space: site.NewSpace(t), site: site, movers: []*mover{
		{name: "planned", class: "localpath", from: n1, to: n2, state: "^Planned"},
		{name: "copying", class: "localpath-strict", from: n2, to: n1, state: "^Copying .*disruption budget"},
		{name: "switching", class: "localpath", from: n2, to: n1, state: "^Switching"},
		{name: "finishing", class: "localpath", from: n1, to: n2, state: "^Finishing +waiting for the pods to end"},
		{name: "committed", class: "localpath-strict", from: n1, to: n2, state: "^Finishing true"},
		{name: "fenced", class: "localpath", from: n2, to: n1, state: "^Finishing true"},
		{name: "returning", class: "localpath", from: n1, to: n2, state: "^Returning"},
		{name: "done", class: "localpath", from: n1, to: n2, state: "^Done"},
	}}

	// The API server takes a moment to load a policy, so this one is made long before it is needed.
	m.Kubectl(t, "apply", "-f", h.Project("tests", "upgrade", "testdata", "hold-moves.yaml"))
	return m
}

// in has the failures reported to a subtest.
func (m *moves) in(t *testing.T) *moves {
	t.Helper()
	m.Space = &h.Space{Cluster: m.Cluster, Name: m.Name, T: t}
	return m
}

func (m *moves) named(name string) *mover {
	return m.movers[slices.IndexFunc(m.movers, func(v *mover) bool { return v.name == name })]
}

func (m *moves) moveName(v *mover) string { return m.Name + "." + v.name + "-move" }

func (v *mover) pod() string { return v.name + "-0" }

// begin brings every move to its state, but for the one that cannot stay there for long.
func (m *moves) begin() {
	for _, v := range m.movers {
		m.startWorkload(v)
	}
	for _, v := range m.movers {
		v.firstPod = m.Running(v.pod())
		v.checksum = m.In(v.pod(), fmt.Sprintf("dd if=/dev/urandom bs=64k count=16 conv=fsync of=/data/%s 2>/dev/null; sha256sum </data/%[1]s", v.name))
	}
	m.Snapshot("along", "fenced", "preferred")
	m.Taken("along")

	m.Kubectl(m.T, "-n", m.Name, "create", "pdb", "copying", "--selector", "app=copying", "--min-available", "1")
	m.In("finishing-0", "touch /tmp/linger")
	lasting := slices.DeleteFunc(slices.Clone(m.movers), func(v *mover) bool { return v.name == "switching" })
	for _, v := range lasting {
		m.move(v)
	}

	returning := m.named("returning")
	m.awaitNoPV(returning)
	m.Kubectl(m.T, "delete", "localpathmove", m.moveName(returning), "--wait=false")
	m.awaitStates(lasting...)
	m.awaitFence(m.named("fenced"))
}

func (m *moves) startWorkload(v *mover) {
	m.T.Helper()
	m.Claim(v.name, v.class, "16Mi", h.On(v.from.name))
	pod := &h.Pod{Spec: corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(3600)), AutomountServiceAccountToken: new(false), DNSPolicy: corev1.DNSDefault,
		Containers: []corev1.Container{{Name: "main", Image: "busybox:1.37", Command: []string{"sh", "-c", moverScript}}},
	}}
	h.Mounting("data", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: v.name}})(pod)
	m.Add(m.NewStatefulSet(v.name, pod.Spec))
}

func (m *moves) move(v *mover) {
	m.T.Helper()
	require.NoError(m.T, m.site.localpath("move", "-n", m.Name, v.name, "--to", v.to.name, "--wait=false"))
}

func (m *moves) awaitStates(movers ...*mover) {
	m.T.Helper()
	for _, v := range movers {
		h.Eventually(m.T, func(c *assert.CollectT) {
			state := m.Kubectl(c, "get", "localpathmove", m.moveName(v), "-o", "jsonpath={.status.phase} {.status.committed} {.status.message}")
			assert.Regexp(c, v.state, state, v.name)
		})
	}
}

// awaitNoPV waits until the old PV is deleted. The policy keeps the new one from being made.
func (m *moves) awaitNoPV(v *mover) {
	m.T.Helper()
	var claim h.Claim
	m.Read(m.T, v.name, &claim)
	h.Eventually(m.T, func(c *assert.CollectT) {
		assert.Empty(c, m.Kubectl(c, "get", "pv", claim.Spec.VolumeName, "--ignore-not-found", "-o", "name"))
	})
}

func (m *moves) awaitFence(v *mover) {
	m.T.Helper()
	h.Eventually(m.T, func(c *assert.CollectT) { assert.Contains(c, m.copiesOn(c, v.from, v), ".fenced/") })
}

// copiesOn lists a directory volume's copies on a node, by the file that each holds.
func (m *moves) copiesOn(t require.TestingT, n node, v *mover) string {
	return m.Shell(t, n.label, "find /var/lib/localpath -type f -name "+v.name)
}

// stopControllerInEachPhase also lifts what has held the moves, so that the new controller is the next to act on them.
func (m *moves) stopControllerInEachPhase() {
	switching := m.named("switching")
	m.move(switching)
	m.awaitNoPV(switching)

	m.Kubectl(m.T, "-n", h.System, "scale", "deployment/localpath-controller", "--replicas=0")
	m.Kubectl(m.T, "-n", h.System, "wait", "--for=delete", "pods", "-l", "app.kubernetes.io/component=controller", "--timeout=3m")
	m.awaitStates(m.movers...)
	m.Kubectl(m.T, "delete", "-f", h.Project("tests", "upgrade", "testdata", "hold-moves.yaml"))
}

// end lets the pods go, and checks what has become of each move.
func (m *moves) end() {
	m.Kubectl(m.T, "-n", m.Name, "delete", "pdb", "copying")
	m.In("finishing-0", "rm /tmp/linger")
	m.AwaitGone(m.named("finishing").firstPod)

	for _, v := range m.movers {
		m.awaitOutcome(v)
		m.requireWhole(v)
	}
	h.Eventually(m.T, func(c *assert.CollectT) {
		listed, err := m.CLI("ls", "-n", m.Name)
		require.NoError(c, err)
		assert.NotRegexp(c, "Incoming", listed)
	})

	m.Claim("from-along", "localpath", "16Mi", h.From("VolumeSnapshot", "along"))
	m.Pod("reader", h.Using("from-along"))
	m.Running("reader")
	require.Equal(m.T, m.named("fenced").checksum, m.In("reader", "sha256sum </from-along/fenced"))

	m.purgeFencedCopy(m.named("done"))
}

func (m *moves) awaitOutcome(v *mover) {
	m.T.Helper()
	h.Eventually(m.T, func(c *assert.CollectT) {
		v.outcome = m.Kubectl(c, "get", "localpathmove", m.moveName(v), "--ignore-not-found", "-o", "jsonpath={.status.phase}: {.status.message}")
		if v.name == "returning" {
			assert.Empty(c, v.outcome, "the cancelled move")
		} else {
			assert.Regexp(c, "^(Done|Failed)", v.outcome, v.name)
		}
	})
	m.T.Logf("%s: %s", v.name, v.outcome)
}

// checkOutcomes allows a move to fail back, but not to say anything else than what has happened.
func (m *moves) checkOutcomes() {
	for _, v := range m.movers {
		want := v.from
		if strings.HasPrefix(v.outcome, "Done") {
			want = v.to
		}
		assert.Equal(m.T, want.name, v.servedOn, "the node of %s, whose move says %q", v.name, v.outcome)
	}
}

func (m *moves) requireWhole(v *mover) {
	m.T.Helper()
	pod := m.Running(v.pod())
	v.servedOn = pod.Spec.NodeName
	require.Equal(m.T, v.checksum, m.In(v.pod(), "sha256sum </data/"+v.name), v.name)

	log := "^start$"
	if pod.UID != v.firstPod.UID {
		log = "^(start\nend\n)+start$"
	}
	h.Eventually(m.T, func(c *assert.CollectT) {
		written, err := m.TryIn(v.pod(), "cat /data/log")
		require.NoError(c, err)
		assert.Regexp(c, log, written, v.name)
	})

	h.Eventually(m.T, func(c *assert.CollectT) {
		pv := m.Bound(v.name)
		assert.Equal(c, corev1.PersistentVolumeReclaimDelete, pv.Spec.PersistentVolumeReclaimPolicy, v.name)
		assert.Equal(c, v.servedOn, m.Volume(pv).Spec.NodeName, v.name)
	})
}

func (m *moves) purgeFencedCopy(v *mover) {
	m.T.Helper()
	fenced := m.copiesOn(m.T, v.from, v)
	require.NotEmpty(m.T, fenced, "the fenced copy is kept through the upgrade")
	require.Equal(m.T, v.checksum, m.Shell(m.T, v.from.label, "sha256sum <"+fenced))
	m.Listed(v.name + " .*Fenced")

	m.Localpath("purge", "--replicas", m.Bound(v.name).Name)
	h.Eventually(m.T, func(c *assert.CollectT) { assert.Empty(c, m.copiesOn(c, v.from, v)) })
	m.requireWhole(v)
}
