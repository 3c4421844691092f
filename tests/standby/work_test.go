package standby_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestGrowthSnapshotsRollbacksAndDeletionGoOnBesideAStandby(t *testing.T) {
	h.Long(t)
	cluster.StartSnapshotController(t)
	s := newSite(t)
	s.startCounter(s.Class(map[string]string{"standby": "true"}), "localpath-strict")
	s.awaitStandbys("n3", counted...)

	s.In("db-0", "echo old | tee /data/state >/log/state")
	taken := regexp.MustCompile(`snapshot (data-\S+) is ready`).FindStringSubmatch(s.Localpath("snapshot", "-n", s.Name, "pod/db-0"))
	s.In("db-0", "echo new | tee /data/state >/log/state")
	s.awaitStandbys("n3", counted...)
	s.Localpath("rollback", "-n", s.Name, counted[0], "--to", taken[1], "--restart-pods")
	s.awaitCounting("n2")
	s.Kubectl(t, "-n", s.Name, "patch", "pvc", counted[0], "-p", `{"spec":{"resources":{"requests":{"storage":"64Mi"}}}}`)
	s.Listed(`data-db-0 +n3\S* +64Mi .*Standby`)
	s.awaitStandbys("n3", counted...)

	s.Do(t, "off", "n2")
	s.Kubectl(t, "taint", "node", nameOf("n2"), "node.kubernetes.io/out-of-service=off:NoExecute")
	s.awaitCounting("n3")
	require.Equal(t, "old\nold", s.In("db-0", "cat /data/state /log/state"))
	s.Kubectl(t, "taint", "node", nameOf("n2"), "node.kubernetes.io/out-of-service-")
	s.powerOn("n2")
	s.awaitStandbys("n2", counted...)
	s.Localpath("purge", "--replicas", "-n", s.Name, counted[0], counted[1])

	handle := s.Bound(counted[0]).Name
	s.Kubectl(t, "-n", s.Name, "delete", "statefulset/db", "pvc/"+counted[0], "pvc/"+counted[1])
	h.Eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, s.Shell(c, "n2", "grep -ls "+handle+" /var/lib/localpath/.localpath/moves/*.json || true"))
	})
}

func TestAnIdleStandbyMakesNoPauseAndNoWrite(t *testing.T) {
	h.Long(t)
	s := newSite(t)
	s.Claim("files", "localpath-standby", "32Mi", h.On(nameOf("n2")))
	s.Claim("image", "localpath-strict", "32Mi", h.On(nameOf("n2")))
	s.Claim("block", "localpath", "32Mi", h.On(nameOf("n2")), h.Block)
	s.Pod("idle", h.Using("files"), h.Using("image"), func(pod *h.Pod) {
		h.Using("block")(pod)
		main := &pod.Spec.Containers[0]
		main.VolumeMounts, main.VolumeDevices = main.VolumeMounts[:2], []corev1.VolumeDevice{{Name: "block", DevicePath: "/dev/block"}}
	})
	s.Running("idle")
	s.In("idle", "echo text | tee /files/file /image/file >/dev/block")

	// A pause leaves a note for a moment, and a round a journal. Either changes its directory's time.
	const changes = "find /var/lib/localpath /var/lib/kubelet/plugins/csi.localpath.io/state -printf '%p %C@\\n'"
	state := func(t require.TestingT) []string {
		versions := s.Kubectl(t, "get", "localpathreplicas", "-o", "jsonpath={.items[*].metadata.resourceVersion}")
		return []string{versions, s.Shell(t, "n2", changes), s.Shell(t, "n3", changes)}
	}
	h.Eventually(t, func(c *assert.CollectT) {
		source, standby := s.replicasOf(c, "block")
		require.True(c, standby.Status.Current && standby.Spec.Members == 3 && source.Status.Armed != nil)
		before := state(c)
		time.Sleep(16 * time.Second)
		assert.Equal(c, before, state(c))
	})
	s.Listed(`block +n3\S* .*Standby,Lag=0s`)
}
