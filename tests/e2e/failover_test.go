package e2e_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAStandbyServesClaimsWhenTheControllersNodeDies(t *testing.T) {
	h.Long(t)
	s := cluster.NewSpace(t)

	// Earlier tests may have left both replicas on one node. A rollout spreads them.
	s.Kubectl(t, "-n", h.System, "rollout", "restart", "deployment/localpath-controller")
	s.Kubectl(t, "-n", h.System, "rollout", "status", "deployment/localpath-controller", "--timeout=3m")
	var working, standby h.Pod
	h.Eventually(t, func(c *assert.CollectT) {
		var pods corev1.PodList
		require.NoError(c, s.List(t.Context(), &pods, client.InNamespace(h.System),
			client.MatchingLabels{"app.kubernetes.io/component": "controller"}))
		require.Len(c, pods.Items, 2)

		working, standby = pods.Items[0], pods.Items[1]
		if s.Leader(c) == standby.Name {
			working, standby = standby, working
		}
		require.Equal(c, working.Name, s.Leader(c))
	})
	require.NotEqual(t, working.Spec.NodeName, standby.Spec.NodeName)

	dead, _, _ := strings.Cut(working.Spec.NodeName, ".")
	s.Do(t, "off", dead)
	start := time.Now()
	t.Cleanup(func() {
		s.Do(t, "on", dead)
		// Until kubelet is back, its pods' status is that of before the cut.
		s.Remove(driverPod(t, working.Spec.NodeName))
		awaitDriver(s, working.Spec.NodeName)
	})

	s.Claim("data", "localpath", "1Mi", h.On(standby.Spec.NodeName))
	s.Bound("data")
	t.Logf("The claim was bound %s after the cut.", time.Since(start).Round(time.Second))
	require.Equal(t, standby.Name, s.Leader(t), "no new pod had to be started")
}
