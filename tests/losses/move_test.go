package losses_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestASourceThatDiesInCopyingFailsItsMoveAndNodeLossApplies(t *testing.T) {
	s := newSite(t)
	s.start(s.doomed, s.Class(map[string]string{"nodeLoss": "recreate", "nodeLossGrace": "2s"}))
	before := s.Bound("data-db-0")
	s.copyTo(safe)

	s.Do(t, "off", "n2")
	s.Diagnosis("its move waits for node .* kubectl delete node "+s.doomed, "-n", s.Name, "pvc/data-db-0")
	s.deleteNode()
	s.awaitMove("Failed: node .* is deleted")
	s.requireCounting(safe, 0)
	require.NotEqual(t, before.Name, s.Bound("data-db-0").Name)

	t.Log("The partial copies are all that is left of the data, so they stay until they are purged.")
	s.Diagnosis("a copy that is Incoming .*localpath purge --replicas")
	s.Localpath("purge", "--replicas", "-n", s.Name, "data-db-0", "log-db-0")
	s.awaitOneCopy("n1")
}

func TestADestinationThatDiesWithTheSuccessorLetsThePodGoBack(t *testing.T) {
	s := newSite(t)
	s.start(safe, "localpath")
	proceed := s.copyTo(s.doomed)
	kept := s.requireCounting(safe, 0)

	// A driver that stands still takes no last pass.
	s.Shell(t, "n2", "kill -STOP $(pidof localpath)")
	proceed()
	h.Eventually(t, func(c *assert.CollectT) {
		var pod h.Pod
		s.Read(c, "db-0", &pod)
		assert.Equal(c, s.doomed, pod.Spec.NodeName)
	})
	s.Do(t, "off", "n2")

	s.awaitMove("Failed")
	s.requireCounting(safe, kept)
	s.deleteNode()
	s.awaitOneCopy("n1")
}

func TestWholeCopiesServeOnceASourceThatDiedAfterTheCommitIsKnownToBeOff(t *testing.T) {
	s := newSite(t)
	s.start(s.doomed, "localpath")
	allow := s.refuse("object.spec.role == 'Fenced' && object.spec.handle == '" + s.Bound("log-db-0").Name + "'")
	proceed := s.copyTo(safe, "--keep-for=0")
	kept := s.requireCounting(s.doomed, 0)
	proceed()
	s.awaitMove("fencing the old copies")
	h.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, safe, s.Volume(s.Bound("data-db-0")).Spec.NodeName) })

	s.Do(t, "off", "n2")
	allow()
	s.Diagnosis("its move waits for node .* kubectl delete node "+s.doomed, "-n", s.Name, "pvc/log-db-0")
	s.Kubectl(t, "taint", "node", s.doomed, corev1.TaintNodeOutOfService+"=off:NoExecute")
	s.awaitMove("Done")
	kept = s.requireCounting(safe, kept)

	t.Log("The node returns, fences what it still serves, and keeps nothing.")
	s.Do(t, "on", "n2")
	s.Kubectl(t, "taint", "node", s.doomed, corev1.TaintNodeOutOfService+"-")
	s.awaitOneCopy("n1", "n2")
	require.Empty(t, s.Shell(t, "n2", "ls /var/lib/localpath"))
	s.requireCounting(safe, kept)
}

func TestOneCommandBringsBackTheFencedCopiesOfALostDestination(t *testing.T) {
	s := newSite(t)
	s.start(safe, "localpath")
	allow := s.refuse("object.spec.role == 'Serving' && has(object.spec.epoch)")
	proceed := s.copyTo(s.doomed)
	kept := s.requireCounting(safe, 0)
	proceed()
	s.awaitFenced(2)

	s.Do(t, "off", "n2")
	allow()
	_, err := s.CLI("failover", "-n", s.Name, "data-db-0")
	require.Error(t, err, "the destination is not known to be off")
	s.deleteNode()
	s.awaitMove("Failed: node .* was lost after the commit")
	s.Diagnosis("localpath failover -n "+s.Name+" data-db-0", "-n", s.Name, "pvc/data-db-0")

	s.Localpath("failover", "-n", s.Name, "data-db-0")
	s.requireCounting(safe, kept)
}

func TestMovesEndAlthoughLocalpathIsInstalledAgain(t *testing.T) {
	s := newSite(t)
	s.start(safe, "localpath")
	reinstall := func(meanwhile func()) {
		s.Helm("uninstall", "localpath", "-n", "kube-system", "--wait")
		meanwhile()
		s.install()
	}

	t.Log("Before the commit, the move goes back.")
	proceed := s.copyTo(s.doomed)
	kept := s.requireCounting(safe, 0)
	reinstall(proceed)
	s.awaitDriver()
	s.awaitOneCopy("n1", "n2")
	kept = s.requireCounting(safe, kept)

	t.Log("With one of two claims fenced, it goes forward.")
	allow := s.refuse("object.spec.role == 'Fenced' && object.spec.handle == '" + s.Bound("log-db-0").Name + "' || " +
		"object.spec.role == 'Serving' && has(object.spec.epoch)")
	s.copyTo(s.doomed, "--keep-for=0")()
	s.awaitFenced(1)
	reinstall(allow)
	s.requireCounting(s.doomed, kept)
	s.awaitOneCopy("n1", "n2")
	s.Kubectl(t, "get", "localpathmoves")
}

func TestAnEvacuatedNodeThatIsDeletedGoes(t *testing.T) {
	s := newSite(t)
	s.start(s.doomed, "localpath")
	kept := s.requireCounting(s.doomed, 0)
	s.Localpath("evacuate", s.doomed)
	s.requireCounting(safe, kept)

	s.Do(t, "off", "n2")
	s.deleteNode()
	h.Eventually(t, func(c *assert.CollectT) {
		assert.NotContains(c, s.Localpath("ls", "-A")+s.Localpath("df"), s.doomed)
	})
}
