package e2e_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// statefulSet starts replicas that prefer a node and have two claims each. A pod is Ready once /data/proof exists.
func statefulSet(s *h.Space, name, class, node string, replicas int32, policy appsv1.PodManagementPolicyType) {
	s.T.Helper()
	pod := h.Pod{Spec: corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(1)), Containers: []corev1.Container{{
		Name: "main", Image: "busybox:1.37", Command: []string{"sleep", "2147483647"},
		ReadinessProbe: &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"test", "-e", "/data/proof"}}}},
	}}}}
	h.Preferring(node)(&pod)
	var templates []h.Claim
	for _, claim := range []string{"data", "log"} {
		pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: claim, MountPath: "/" + claim})
		templates = append(templates, h.ClaimTemplate(claim, class, "1Mi"))
	}
	set := s.NewStatefulSet(name, pod.Spec, templates...)
	set.Spec.Replicas, set.Spec.PodManagementPolicy = &replicas, policy
	s.Add(set)
	for i := range replicas {
		require.Equal(s.T, node, s.Running(fmt.Sprint(name, "-", i)).Spec.NodeName)
		s.In(fmt.Sprint(name, "-", i), "echo kept >/data/proof; sync /data/proof /data")
	}
}

// awaitFresh waits for one of the pods to run on empty volumes, and returns its name.
func awaitFresh(s *h.Space, pods ...string) (fresh string) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		for _, name := range pods {
			var pod h.Pod
			if s.Get(context.Background(), client.ObjectKey{Namespace: s.Name, Name: name}, &pod) != nil || pod.Spec.NodeName == n3 {
				continue
			}
			if _, err := s.TryIn(name, "test ! -e /data/proof"); err == nil {
				fresh = name
			}
		}
		assert.NotEmpty(c, fresh)
	})
	return fresh
}

const n3 = "lost.dc1.example.test"

// addThirdNode joins a new machine for the length of a test. Each test gives it a name of its own,
// since a node that is gone is remembered, and commands would take the name to mean that one.
func addThirdNode(s *h.Space, name string) {
	s.T.Helper()
	s.Do(s.T, "add", "n3", name, "n3")
	s.T.Cleanup(func() {
		s.Do(s.T, "remove", "n3")
		deleteNode(s, name)
	})
	idOf(s, name)
	awaitDriver(s, name)
}

func TestAStatefulSetHealsFromALostNode(t *testing.T) {
	s := cluster.NewSpace(t)
	s.ApplyChart("--set", "controller.recreateLostClaims=true")
	addThirdNode(s, n3)
	recreate := s.Class(map[string]string{"nodeLoss": "recreate", "nodeLossGrace": "2s"})
	// Until the scheduler has seen the new node's room, it passes that node over.
	claims := []*h.Claim{s.Claim("a", "localpath", "1Mi"), s.Claim("b", recreate, "1Mi")}
	s.Pod("probe", h.Using("a"), h.Using("b"), onNode("n3"))
	s.Remove(s.Running("probe"))
	for _, claim := range claims {
		s.Remove(claim)
	}
	statefulSet(s, "cache", recreate, n3, 2, appsv1.ParallelPodManagement)
	statefulSet(s, "db", "localpath", n3, 2, appsv1.OrderedReadyPodManagement)
	before := map[string]*corev1.PersistentVolume{}
	for _, claim := range []string{"data-cache-0", "data-cache-1", "log-cache-0", "log-cache-1", "data-db-0"} {
		before[claim] = s.Bound(claim)
	}
	oldDir := s.Volume(before["data-cache-0"]).Status.Path
	requireUntouched := func(claims ...string) {
		t.Helper()
		for _, claim := range claims {
			require.Equal(t, before[claim].UID, s.Bound(claim).UID, claim)
		}
	}

	t.Log("NotReady is not gone.")
	s.Do(t, "off", "n3")
	s.Diagnosis("is NotReady", "-n", s.Name, "data-cache-0")
	_, err := s.CLI("release", n3)
	require.ErrorContains(t, err, "its pods may still run")
	requireUntouched("data-cache-0", "data-cache-1")

	t.Log("The Node is deleted. One replica is replaced at a time, with both its claims.")
	deleteNode(s, n3)
	first := awaitFresh(s, "cache-0", "cache-1")
	second := map[string]string{"cache-0": "cache-1", "cache-1": "cache-0"}[first]
	s.Event("data-"+second, "waiting for pod "+first+" of the same StatefulSet")
	require.NotEqual(t, before["log-"+first].UID, s.Bound("log-"+first).UID)
	requireUntouched("data-"+second, "log-"+second)
	s.In(first, "touch /data/proof")
	s.In(awaitFresh(s, second), "touch /data/proof")
	s.AwaitGone(before["data-"+second])

	t.Log("The default class waits, until it is released on purpose.")
	s.Event("data-db-0", "NodeGone")
	requireUntouched("data-db-0")
	released := make(chan error, 1)
	go func() {
		_, err := s.CLI("release", n3)
		released <- err
	}()
	s.In(awaitFresh(s, "db-0"), "touch /data/proof")
	s.In(awaitFresh(s, "db-1"), "touch /data/proof")
	require.NoError(t, <-released)

	t.Log("The node returns, with all its data.")
	s.Do(t, "on", "n3")
	idOf(s, n3)
	require.Equal(t, "kept", s.Shell(t, "n3", "cat "+oldDir+"/proof"))
	s.Localpath("import", before["data-db-0"].Name, "--claim", s.Name+"/data")
	s.Remove(requireProof(s, "reader"))

	t.Log("A node that confirms data lost heals its replica too.")
	pod := s.Running("cache-0")
	lost := s.Bound("data-cache-0")
	s.Shell(t, pod.Spec.NodeName[:2], "rm -r "+s.Volume(lost).Status.Path)
	s.AwaitGone(pod)
	s.Running("cache-0")
	s.In("cache-0", "touch /data/proof")
	s.AwaitGone(lost)
}
