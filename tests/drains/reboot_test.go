package drains_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// kured annotates a node, drains it, reboots it, and uncordons it. The nodes are a pool's, so only the annotation keeps their data.
func TestARebootOfEachNodeCopiesNothing(t *testing.T) {
	h.Long(t)
	s := newSite(t)
	s.startWriter("plain", "localpath", machines[0])
	s.startWriter("warm", "localpath-standby", machines[0])
	s.Listed(`data-warm-0 .*Standby,Lag`)
	s.manage("kubernetes.azure.com/agentpool")
	inode := func() string { return s.In("warm-0", "stat -c %i /data/starts") }
	inodeOn := map[string]string{machines[0].name: inode()}
	warmStarts := 1

	for _, m := range slices.Clone(machines) {
		hasWarm := s.nodeOf("warm-0") == m.name
		s.Kubectl(t, "annotate", "node", m.name, "weave.works/kured-reboot-in-progress=now")
		output := s.mustDrain(m)
		if m == machines[0] {
			assert.Regexp(t, `pod \S+/plain-0 will wait for node .* localpath.io/on-drain=move`, output)
		}
		if hasWarm {
			warmStarts++
			s.awaitStarts("warm-0", warmStarts)
			if earlier, isBack := inodeOn[s.nodeOf("warm-0")]; isBack {
				assert.Equal(t, earlier, inode(), "the file has been copied anew")
			}
		}

		s.Do(t, "off", m.unit)
		s.Do(t, "on", m.unit)
		s.Kubectl(t, "uncordon", m.name)
		s.Kubectl(t, "annotate", "node", m.name, "weave.works/kured-reboot-in-progress-")
		s.awaitReady()
		s.Listed(`data-warm-0 .*Standby,Lag=0s`)
	}

	s.awaitStarts("plain-0", 2)
	require.Equal(t, machines[0].name, s.nodeOf("plain-0"))
	require.NotContains(t, s.movesOfSite(t), "plain")
	require.Equal(t, 3, warmStarts, "it has gone to its standby, and back")
}

func TestADrainWhoseDataCannotGoSaysWhyAndWhatReleasesIt(t *testing.T) {
	s := newSite(t)
	m := machines[0]
	s.Kubectl(t, "label", "node", m.name, "only=here", "localpath.io/on-drain=move")
	t.Cleanup(func() { s.Kubectl(t, "label", "node", m.name, "only-", "localpath.io/on-drain-") })
	t.Cleanup(func() { s.Kubectl(t, "uncordon", m.name) })
	s.startWriter("pinned", "localpath", m, func(pod *h.Pod) { pod.Spec.NodeSelector = map[string]string{"only": "here"} })
	s.awaitGuard(m)
	evacuations := func(t require.TestingT) string {
		return s.Kubectl(t, "get", "localpathevacuations", "-o", "jsonpath={.items[*].spec.node}")
	}

	require.Contains(t, s.mustDrain(m, "--dry-run=server"), "would move to another node with its data")
	require.NotContains(t, evacuations(t), m.name)
	require.Empty(t, s.Kubectl(t, "get", "localpathnodes", "-o", `jsonpath={.items[?(@.spec.draining==true)].metadata.name}`))

	release := "kubectl label --overwrite node " + m.name + " localpath.io/on-drain=stay"
	h.Eventually(t, func(c *assert.CollectT) {
		output, err := s.drain(m, "--timeout=3s")
		require.Error(c, err, output)
		assert.Regexp(c, `data-pinned-0.*`+release, output)
	})
	s.Diagnosis(release)
	s.awaitStarts("pinned-0", 1)

	s.Kubectl(t, "label", "--overwrite", "node", m.name, "localpath.io/on-drain=stay")
	s.mustDrain(m)
	h.Eventually(t, func(c *assert.CollectT) { assert.NotContains(c, evacuations(c), m.name) })
}

func TestTheManualsTwoCommandsEmptyANode(t *testing.T) {
	cluster.StartSnapshotController(t)
	s := newSite(t)
	m := machines[0]
	s.Bound(s.Claim("idle", "localpath", "32Mi", h.On(m.name)).Name)
	s.Snapshot("early", "idle", "required")
	t.Cleanup(func() { s.Kubectl(t, "label", "node", m.name, "localpath.io/on-drain-") })
	t.Cleanup(func() { s.Kubectl(t, "uncordon", m.name) })
	s.Taken("early")

	s.Follow("docs/drains.md", "kubectl label node", "n1", m.name)

	require.Empty(t, s.Kubectl(t, "get", "localpathvolumes,localpathsnapshots", "-o", `jsonpath={.items[?(@.spec.nodeName=="`+m.name+`")].metadata.name}`))
}

func TestAStandbyOrAnOldCopyThatMayBeTheOnlyOneHoldsADrain(t *testing.T) {
	h.Long(t)
	s := newSite(t)
	source := machines[0]
	s.startWriter("db", s.Class(map[string]string{"standby": "true"}), source)
	s.Listed(`data-db-0 .*Standby,Lag`)
	name := s.Kubectl(t, "get", "localpathreplicas", "-o", `jsonpath={.items[?(@.spec.members==1)].spec.nodeName}`)
	standby := machines[slices.IndexFunc(machines, func(m machine) bool { return m.name == name })]
	s.manage(eksLabel)
	requireHeld := func(m machine, why string) {
		s.awaitGuard(m)
		h.Eventually(t, func(c *assert.CollectT) {
			output, err := s.drain(m, "--timeout=3s", "--pod-selector=localpath.io/guards")
			require.Error(c, err, output)
			assert.Contains(c, output, why)
		})
		s.Kubectl(t, "uncordon", m.name)
	}

	h.Eventually(t, func(c *assert.CollectT) {
		s.Shell(c, standby.unit, "grep started /var/lib/localpath/.localpath/moves/*.incoming/starts")
	})
	s.Do(t, "off", source.unit)
	// While the source still counts as Ready, a drain would only give the standby's place to another node.
	s.AwaitFailoverAdvice("data-db-0")
	requireHeld(standby, "no other that is Ready")
	s.Localpath("failover", "-n", s.Name, "statefulset/db")
	s.awaitStarts("db-0", 2)
	s.Do(t, "on", source.unit)
	s.awaitReady()
	requireHeld(source, "localpath purge --replicas")
	s.Localpath("purge", "--replicas", "-n", s.Name, "data-db-0")
}

func TestDataThatCanBeRebuiltHoldsNoDrain(t *testing.T) {
	h.Long(t)
	s := newSite(t)
	m := machines[0]
	s.startWriter("cache", s.Class(map[string]string{"nodeLoss": "recreate"}), m)
	s.manage(eksLabel)
	t.Cleanup(func() { s.Kubectl(t, "uncordon", m.name) })

	require.NotContains(t, s.mustDrain(m), "localpath-holds-data")
	require.Empty(t, s.movesOfSite(t))
}
