package control_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

type naming struct{ name, label string }

// namingCase has a node with the data, and one without that the pod prefers.
type namingCase struct {
	title       string
	data, other naming
	// later is what the data's node is called once its PV is written.
	later naming
}

func namingCases() []namingCase {
	long := strings.Repeat("long-name.", 8)
	return []namingCase{
		{title: "plain", data: naming{"a1", "a1"}, other: naming{"b1", "b1"}},
		{title: "fqdn", data: naming{"a2.dc1.example.test", "a2"}, other: naming{"b2.dc1.example.test", "b2"}},
		{title: "ip", data: naming{"192.0.2.1", "a3"}, other: naming{"192.0.2.2", "b3"}},
		{title: "shared-label", data: naming{"db.dc1.example.test", "db"}, other: naming{"db.dc2.example.test", "db"}},
		{title: "crossed", data: naming{"a5", "b5"}, other: naming{"b5", "a5"}},
		{title: "long", data: naming{long + "a6", "a6"}, other: naming{long + "b6", "b6"}},
		{title: "no-label", data: naming{"a7", ""}, other: naming{"b7", ""}},
		{title: "relabelled", data: naming{"a8", "a8"}, other: naming{"b8", "b8"}, later: naming{"a8", "c8"}},
		{title: "renamed", data: naming{"a9", "a9"}, other: naming{"b9", "b9"}, later: naming{"c9", "c9"}},
	}
}

func (c namingCase) labels(n naming) map[string]string {
	labels := map[string]string{"case": c.title}
	if n.label != "" {
		labels[corev1.LabelHostname] = n.label
	}
	return labels
}

// hostnameOnlyPV is the control: a PV as a provisioner writes it that knows only the hostname label.
func hostnameOnlyPV(s *h.Space, name string, node naming) {
	s.T.Helper()
	s.RancherPV(name, "", "/data", cmp.Or(node.label, node.name))
}

func (c namingCase) prepare(s *h.Space) {
	s.T.Helper()
	other := c.labels(c.other)
	other[api.NodeIDLabel] = "other-" + c.title
	s.AddNode(c.other.name, other)
	machine := s.AddMachine(c.data.name, 10*h.MiB, c.labels(c.data))
	hostnameOnlyPV(s, "control-"+c.title, c.data)
	s.Claim("ours-"+c.title, "localpath", "1Mi", h.On(c.data.name))
	s.Bound("ours-" + c.title)
	if c.later.name == c.data.name {
		s.Merge(machine.Node, `{"metadata":{"labels":{%q:%q}}}`, corev1.LabelHostname, c.later.label)
	} else if c.later.name != "" {
		machine.Kill()
		s.Remove(machine.Node)
		machine.Join(c.later.name, c.labels(c.later))
		awaitRepinUnderOldScheduler(s, "ours-"+c.title, c.later.name)
	}
}

// awaitRepinUnderOldScheduler runs no command: the controller replaces the PV by itself.
func awaitRepinUnderOldScheduler(s *h.Space, claim, nodeName string) {
	s.T.Helper()
	if s.Version == h.Latest {
		return
	}

	h.Eventually(s.T, func(c *assert.CollectT) {
		var bound h.Claim
		var pv corev1.PersistentVolume
		s.Read(c, claim, &bound)
		s.Read(c, bound.Spec.VolumeName, &pv)
		assert.Equal(c, nodeName, pv.Annotations["localpath.io/node-name"])
		assert.Equal(c, corev1.PersistentVolumeReclaimDelete, pv.Spec.PersistentVolumeReclaimPolicy)
	})
}

// outcome waits for the scheduler's word on a pod.
func (c namingCase) outcome(s *h.Space, name string) (outcome string) {
	s.T.Helper()
	h.Eventually(s.T, func(ct *assert.CollectT) {
		var pod h.Pod
		s.Read(ct, name, &pod)
		require.NotEmpty(ct, pod.Status.Conditions)
		outcome = map[string]string{"": "stuck", c.other.name: "WRONG", cmp.Or(c.later.name, c.data.name): "right"}[pod.Spec.NodeName]
	})
	return outcome
}

func runNamingCases(t *testing.T, s *h.Space) (ours, control string) {
	t.Helper()
	s.StartController()
	for _, naming := range namingCases() {
		naming.prepare(s)
	}
	// Once this pod is placed, the scheduler has seen all the Nodes, PVs and claims that came before its own.
	last := s.AddMachine("last", 10*h.MiB, map[string]string{"case": "last"})
	s.Claim("last", "localpath", "1Mi")
	s.Pod("last", h.Using("last"), h.Needing("case", "last"))
	require.Equal(t, last.Node.Name, s.Scheduled("last"))

	outcomes := map[string][]string{}
	for _, naming := range namingCases() {
		for _, kind := range []string{"ours", "control"} {
			name := kind + "-" + naming.title
			s.Pod(name, h.Using(name), h.Needing("case", naming.title), h.Preferring(naming.other.name))
			outcomes[kind] = append(outcomes[kind], naming.outcome(s, name))
		}
	}
	return strings.Join(outcomes["ours"], " "), strings.Join(outcomes["control"], " ")
}

func TestEverySchedulerFindsTheVolume(t *testing.T) {
	for version, want := range map[string][2]string{
		"1.29.4": {"right right right right right right right right right", "right stuck stuck stuck stuck stuck stuck stuck stuck"},
		"1.30.3": {"right right right right right right right right right", "right stuck stuck stuck stuck stuck stuck stuck stuck"},
		h.Latest: {"right right right right right right right right right", "right right right WRONG right right stuck stuck stuck"},
	} {
		t.Run(version, func(t *testing.T) {
			s := newSpace(t)
			if version != h.Latest {
				c := h.UpFor(t, version, 0)
				require.NoError(t, c.Install())
				s = c.NewSpace(t)
			}
			ours, control := runNamingCases(t, s)
			require.Equal(t, want, [2]string{ours, control})
		})
	}
}

func TestTheAffinityFormCanBeForced(t *testing.T) {
	s := newSpace(t)
	s.StartController("--hostname-affinity=split")
	m := s.AddMachine(s.Name+".example.test", 10*h.MiB, map[string]string{corev1.LabelHostname: "short"})
	s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	pv := s.Bound("data")
	require.Equal(t, fmt.Sprintf("[{%[1]s In [short]} {%[1]s In [%s]} {%s In [%s]}]", corev1.LabelHostname, m.Node.Name, api.NodeIDLabel, m.ID),
		fmt.Sprint(pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions))

	s.Volume(pv)
	t.Log(s.Localpath("repin", pv.Name))
	require.Equal(t, pv.Spec.NodeAffinity, s.Bound("data").Spec.NodeAffinity, "the command goes by the controller's setting")
}
