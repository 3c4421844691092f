package realnode_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// counter writes each number to one large file, and then to another.
const counter = `
for name in first second; do [ -e /data/$name ] || { echo 0; head -c 100M /dev/zero | tr '\0' ' '; } >/data/$name; done
n=$(head -n1 /data/first)
touch /tmp/counting
while n=$((n + 1)); do echo $n 1<>/data/first; echo $n 1<>/data/second; sleep 0.05; done`

// catchPause stops the driver while a cgroup is frozen. It gives up after a while, since a pause may slip by.
const catchPause = `
end=$((SECONDS + 20))
while ((SECONDS < end)); do
	read -r frozen <$0/cgroup.freeze
	[[ $frozen == 1 ]] || continue
	kill -STOP $1 && sleep 1
	[[ $(<$0/cgroup.freeze) == 0 ]] || exit 0
	kill -CONT $1
done
exit 1`

func cgroupOf(s *h.Space, pod *h.Pod) string {
	return s.Shell(s.T, "n2", fmt.Sprintf("find /sys/fs/cgroup -name '*-pod%s.slice' | grep .", strings.ReplaceAll(string(pod.UID), "-", "_")))
}

// firstProcessOf returns the id of a pod's first container's first process.
func firstProcessOf(s *h.Space, pod *h.Pod) string {
	_, id, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
	return s.Shell(s.T, "n2", "cat /run/containerd/io.containerd.runtime.v2.task/k8s.io/"+id+"/init.pid")
}

// The driver has less memory than the volume has data, and its pauses last until the test lets them end.
func TestAPauseHoldsWhateverTheNodeDoesMeanwhile(t *testing.T) {
	h.Long(t)
	s := newSpace(t)
	s.ApplyChart("--set", "node.freezeLimit=5m", "--set", "node.resources.limits.memory=128Mi")
	awaitDriver(s)
	s.Claim("data", "localpath", "256Mi")
	s.Pod("counter", h.Using("data"), onGuest, limited, func(pod *h.Pod) {
		pod.Spec.Containers[0].Command, pod.Spec.RestartPolicy = []string{"sh", "-ec", counter}, "Always"
	})
	cgroup := cgroupOf(s, s.Running("counter"))
	h.Eventually(t, func(c *assert.CollectT) {
		_, err := s.TryIn("counter", "ls /tmp/counting")
		assert.NoError(c, err)
	})
	driver, clones := firstProcessOf(s, driverPod(t, s)), 0
	require.Equal(t, "134217728", s.Shell(t, "n2", "cat "+cgroupOf(s, driverPod(t, s))+"/memory.max"))

	// during has something happen in the pause of a clone. The clone must show one instant, and the pod go on.
	during := func(happen func()) {
		var clone string
		h.Eventually(t, func(c *assert.CollectT) {
			if clone == "" || s.Kubectl(c, "-n", s.Name, "get", "pvc", clone, "-o", "jsonpath={.status.phase}") == "Bound" {
				clones++
				clone = fmt.Sprint("clone", clones)
				s.Claim(clone, "localpath", "256Mi", h.On(guest), h.From("PersistentVolumeClaim", "data"))
			}
			s.Do(c, "node", "n2", "bash", "-c", catchPause, cgroup, driver)
		})
		happen()
		assert.Equal(t, "1", s.Shell(t, "n2", "cat "+cgroup+"/cgroup.freeze"))
		s.Shell(t, "n2", "kill -CONT "+driver)

		var first, second int
		copied := s.Shell(t, "n2", "cd "+s.Volume(s.Bound(clone)).Status.Path+"; head -qn1 first second")
		_, err := fmt.Sscan(copied, &first, &second)
		require.NoError(t, err)
		require.Positive(t, second)
		require.Contains(t, []int{first, first - 1}, second)
		h.Eventually(t, func(c *assert.CollectT) {
			_, err := s.TryIn("counter", fmt.Sprintf("[ $(head -n1 /data/second) -gt %d ]", first+1))
			assert.NoError(c, err)
		})
	}

	t.Log("systemd reloads.")
	during(func() { s.Shell(t, "n2", "systemctl daemon-reload") })

	t.Log("The pod is resized.")
	during(func() {
		s.Kubectl(t, "-n", s.Name, "patch", "pod/counter", "--subresource=resize", "-p",
			`{"spec":{"containers":[{"name":"main","resources":{"limits":{"cpu":"300m","memory":"96Mi"},"requests":{"cpu":"300m","memory":"96Mi"}}}]}}`)
		h.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, "100663296", s.Shell(c, "n2", "cat "+cgroup+"/memory.max")) })
	})

	t.Log("Its container dies, and kubelet starts another.")
	container := firstProcessOf(s, s.Running("counter"))
	scopes := func(t require.TestingT) string { return s.Shell(t, "n2", "cd "+cgroup+"; echo *.scope") }
	before := strings.Fields(scopes(t))
	during(func() {
		s.Shell(t, "n2", "kill -KILL "+container)
		h.Eventually(t, func(c *assert.CollectT) { assert.NotSubset(c, before, strings.Fields(scopes(c))) })
	})

	require.Zero(t, driverPod(t, s).Status.ContainerStatuses[0].RestartCount)
	require.Contains(t, s.Shell(t, "n2", "cat "+cgroupOf(s, driverPod(t, s))+"/memory.events"), "oom_kill 0")
}
