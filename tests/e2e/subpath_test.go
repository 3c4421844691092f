package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestKubeletsOwnSubPaths(t *testing.T) {
	t.Parallel()
	for _, class := range []string{"localpath", "localpath-strict"} {
		t.Run(class, func(t *testing.T) {
			s := parallel(t)
			pod := writer(s, class, func(pod *h.Pod) {
				pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000))}
				main := &pod.Spec.Containers[0]
				pod.Spec.InitContainers = []corev1.Container{{
					Name: "init", Image: main.Image, Command: []string{"sh", "-c", "echo early >/etc-dir/app.conf"},
					VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/etc-dir", SubPath: "etc"}},
				}}
				main.Env = []corev1.EnvVar{{Name: "DIR", Value: "blue"}}
				main.VolumeMounts = []corev1.VolumeMount{
					{Name: "data", MountPath: "/nested", SubPath: "a/b/c"},
					{Name: "data", MountPath: "/expr", SubPathExpr: "logs/$(DIR)"},
					{Name: "data", MountPath: "/app.conf", SubPath: "etc/app.conf"},
					{Name: "data", MountPath: "/ro", SubPath: "etc", ReadOnly: true},
				}
			})
			require.Equal(t, "one\ntwo\nearly\nearly",
				s.In("data", "echo one >/nested/f; echo two >/expr/f; cat /data/a/b/c/f /data/logs/blue/f /app.conf /ro/app.conf"))
			_, err := s.TryIn("data", "touch /ro/x")
			require.ErrorContains(t, err, "Read-only file system")
			s.Remove(pod)
			h.Eventually(t, func(c *assert.CollectT) {
				assert.NotContains(c, s.Shell(c, pod.Spec.NodeName[:2], "cat /proc/mounts"), string(pod.UID))
			})
		})
	}
}

// awaitStarts waits until a pod's directory shows exactly these starts of its container.
func awaitStarts(s *h.Space, pod, want string) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		starts, err := s.TryIn(pod, "test -e /tmp/alive; uniq /data/started | xargs")
		require.NoError(c, err)
		assert.Equal(c, want, starts)
	})
}

func TestTheDriversSubPathStaysPutWhereKubeletsMoves(t *testing.T) {
	s := cluster.NewSpace(t)
	s.Apply("subpath.yaml")
	pod := s.Running("tenant")
	node := pod.Spec.NodeName[:2]
	again := func(name, claim string, change func(*h.Pod)) *h.Pod {
		return s.Pod(name, func(other *h.Pod) {
			other.Annotations, other.Spec.Containers = map[string]string{"dir": "blue"}, []corev1.Container{*pod.Spec.Containers[0].DeepCopy()}
			other.Spec.Containers[0].VolumeMounts = nil
		}, h.Mounting("data", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}), change)
	}
	s.Claim("plain", "localpath", "1Mi")
	control := again("control", "plain", func(pod *h.Pod) { pod.Spec.Containers[0].VolumeMounts[0].SubPathExpr = "tenants/$(DIR)" })
	edit := func(pod *h.Pod, dir string) { s.Merge(pod, `{"metadata":{"annotations":{"dir":%q}}}`, dir) }

	t.Log("The annotation is edited, and the liveness probe restarts the container.")
	for _, p := range []*h.Pod{pod, control} {
		awaitStarts(s, p.Name, "blue")
		edit(p, "green")
		s.In(p.Name, "rm /tmp/alive")
	}
	awaitStarts(s, "control", "green")
	awaitStarts(s, "tenant", "blue green")
	s.Remove(control)

	t.Log("The driver and kubelet restart.")
	edit(pod, "red")
	restartDriver(s, pod.Spec.NodeName)
	s.Do(t, "stop", node, "kubelet")
	s.Do(t, "start", node, "kubelet")
	s.Running("tenant")
	s.In("tenant", "rm /tmp/alive")
	awaitStarts(s, "tenant", "blue green red")

	t.Log("The node reboots.")
	edit(pod, "white")
	s.Do(t, "off", node)
	s.Do(t, "on", node)
	awaitStarts(s, "tenant", "blue green red white")

	t.Log("A new pod expands afresh.")
	again("next", "tenants", func(pod *h.Pod) { pod.Annotations["dir"] = "black" })
	awaitStarts(s, "next", "black")
	require.Equal(t, "black\nblue", s.Shell(t, node, "ls "+s.Volume(s.Bound("tenants")).Status.Path+"/tenants"))
}

func TestAVariableThatCannotBeUsedIsNamed(t *testing.T) {
	s := parallel(t)
	s.Claim("data", s.Class(map[string]string{"subPathExpr": "$(POD_NAME)/$(IP)"}), "1Mi")
	s.Pod("pod", h.Using("data"), func(pod *h.Pod) {
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}}}
	})
	s.Event("pod", `InvalidArgument.*variable "IP": status.podIP is not known before the mount`)
	s.Diagnosis(`variable "IP"`, "-n", s.Name, "data")
}
