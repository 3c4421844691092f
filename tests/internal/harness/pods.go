package harness

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// Pod is the usual name of the type.
type Pod = corev1.Pod

// Pod makes a pod that sleeps.
func (s *Space) Pod(name string, changes ...func(*Pod)) *Pod {
	s.T.Helper()
	pod := &Pod{ObjectMeta: s.Meta(name), Spec: corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(1)), AutomountServiceAccountToken: new(false), DNSPolicy: corev1.DNSDefault,
		Containers: []corev1.Container{{Name: "main", Image: "busybox:1.37", Command: []string{"sh", "-c", "trap exit TERM; sleep 2147483647 & wait"}}},
	}}
	for _, change := range changes {
		change(pod)
	}
	s.Add(pod)
	return pod
}

// Mounting mounts a volume at /<name>.
func Mounting(name string, source corev1.VolumeSource) func(*Pod) {
	return func(pod *Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		main := &pod.Spec.Containers[0]
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
}

// Using mounts a claim at /<its name>.
func Using(claim string) func(*Pod) {
	return Mounting(claim, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}})
}

// Needing keeps a pod to the nodes with a label.
func Needing(key, value string) func(*Pod) {
	return func(pod *Pod) { pod.Spec.NodeSelector = map[string]string{key: value} }
}

// Preferring draws a pod to a node as strongly as a preference can.
func Preferring(node string) func(*Pod) {
	return func(pod *Pod) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
				MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
			}}},
		}}
	}
}

// Scheduled waits until a pod has a node, and returns its name.
func (s *Space) Scheduled(name string) string {
	s.T.Helper()
	var pod Pod
	Eventually(s.T, func(c *assert.CollectT) {
		s.Read(c, name, &pod)
		assert.NotEmpty(c, pod.Spec.NodeName, "pod %s: %v", name, pod.Status.Conditions)
	})
	return pod.Spec.NodeName
}

// Running waits until a pod's container answers.
func (s *Space) Running(name string) *Pod {
	s.T.Helper()
	pod := &Pod{}
	Eventually(s.T, func(c *assert.CollectT) {
		s.Read(c, name, pod)
		require.Nil(c, pod.DeletionTimestamp)
		require.Equal(c, corev1.PodRunning, pod.Status.Phase, "pod %s", name)
		_, err := s.TryIn(name, "true")
		assert.NoError(c, err)
	})
	return pod
}

// TryIn runs a script in a pod.
func (s *Space) TryIn(pod, script string) (string, error) {
	return s.Try("kubectl", "-n", s.Name, "exec", pod, "-c", "main", "--", "sh", "-ec", script)
}

// In runs a script in a pod, where it must succeed.
func (s *Space) In(pod, script string) string {
	s.T.Helper()
	output, err := s.TryIn(pod, script)
	require.NoError(s.T, err)
	return output
}
