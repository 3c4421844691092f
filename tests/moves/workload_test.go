package moves_test

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// ready waits until a pod has checked its data and writes, and returns its node.
func (s *site) ready(name string) *node {
	s.T.Helper()
	var pod h.Pod
	h.Eventually(s.T, func(c *assert.CollectT) {
		pod = h.Pod{}
		s.Read(c, name, &pod)
		require.Nil(c, pod.DeletionTimestamp)
		require.Equal(c, corev1.PodRunning, pod.Status.Phase, "pod %s on %q: %v", name, pod.Spec.NodeName, pod.Status.Conditions)
	})
	return s.nodes[slices.IndexFunc(s.nodes, func(n *node) bool { return n.name == pod.Spec.NodeName })]
}

func template(name, class string, changes ...func(*h.Claim)) h.Claim {
	return h.ClaimTemplate(name, class, "32Mi", changes...)
}

// statefulSet starts its replicas on a node, and leaves them free to go elsewhere.
func (s *site) statefulSet(name string, replicas int, on *node, claims []h.Claim, changes ...func(*h.Pod)) *appsv1.StatefulSet {
	s.T.Helper()
	pod := &h.Pod{Spec: corev1.PodSpec{AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "main", Image: "none"}}}}
	for _, change := range changes {
		change(pod)
	}
	for ordinal := range replicas {
		for _, claim := range claims {
			claim.Namespace, claim.Name = s.Name, fmt.Sprintf("%s-%s-%d", claim.Name, name, ordinal)
			own := claim.DeepCopy()
			h.On(on.name)(own)
			s.Add(own)
			s.Volume(s.Bound(own.Name))
		}
	}

	set := s.NewStatefulSet(name, pod.Spec, claims...)
	set.Spec.Replicas = new(int32(replicas))
	s.Add(set)
	for ordinal := range replicas {
		require.Equal(s.T, on, s.ready(fmt.Sprint(name, "-", ordinal)))
	}
	return set
}

// database is a pod db-0 with the claim data-db-0.
func (s *site) database(on *node) {
	s.T.Helper()
	s.statefulSet("db", 1, on, []h.Claim{template("data", "localpath")})
}
