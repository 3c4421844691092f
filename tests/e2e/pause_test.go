package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// catchGuard stops the first guard that it sees holding a pause, and prints its process id. Until then it starts no
// process, not even to sleep: on a busy machine, that takes longer than a pause lasts.
const catchGuard = `
never=$(mktemp -u -p /run) && mkfifo $never && exec 3<>$never && rm $never || exit
end=$((SECONDS + 170))
echo >/run/catching
while ((SECONDS < end)); do
	read -r -t 0.001 -u 3
	read -r frozen <$0
	[[ $frozen == 1 ]] || continue
	for members in /sys/fs/cgroup/{localpath-pause-guard,.}/cgroup.procs; do
		while read -r pid; do
			read -r -d '' name </proc/$pid/cmdline && [[ $name == localpath-pause-guard* ]] || continue
			kill -STOP $pid && sleep 0.2 && [[ $(<$0) == 1 ]] && echo $pid && exit
			kill -CONT $pid
		done <$members
	done
done 2>/dev/null
exit 1`

func TestAPauseEndsThoughTheDriverIsRemoved(t *testing.T) {
	s := cluster.NewSpace(t)
	pod := writer(s, "localpath", onNode("n1"))
	s.In("data", "dd if=/dev/urandom of=/data/large bs=1M count=32; (while sleep 0.1; do date 1<>/data/large; done) >/dev/null 2>&1 &")
	_, container, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
	freezer := s.Shell(t, "n1", "find /sys/fs/cgroup -name "+container) + "/cgroup.freeze"

	caught := make(chan string, 1)
	go func() {
		guard, _ := s.Try("node", "n1", "bash", "-c", catchGuard, freezer)
		caught <- guard
	}()
	h.Eventually(t, func(c *assert.CollectT) { s.Shell(c, "n1", "rm /run/catching") })
	// A clone pauses its source as a snapshot does. The next is made if the last one's pause was missed.
	clones := 0
	h.Eventually(t, func(c *assert.CollectT) {
		if len(caught) == 0 && (clones == 0 || s.Kubectl(c, "-n", s.Name, "get", "pvc", fmt.Sprint("clone", clones), "-o", "jsonpath={.status.phase}") == "Bound") {
			clones++
			s.Claim(fmt.Sprint("clone", clones), "localpath", "64Mi", h.On(n1), h.From("PersistentVolumeClaim", "data"))
		}
		assert.NotEmpty(c, caught)
	})
	guard := <-caught
	require.NotEmpty(t, guard)

	driver := driverPod(t, n1)
	_, driverContainer, _ := strings.Cut(driver.Status.ContainerStatuses[0].ContainerID, "://")
	s.Kubectl(t, "-n", h.System, "patch", "daemonset/localpath-node", "-p", `{"spec":{"template":{"spec":{"nodeSelector":{"kubernetes.io/hostname":"none"}}}}}`)
	s.Shell(t, "n1", "ctr -n k8s.io tasks kill --all --signal KILL "+driverContainer+" || true")
	s.AwaitGone(driver)
	assert.Equal(t, "1", s.Shell(t, "n1", "cat "+freezer))

	s.Shell(t, "n1", "kill -CONT "+guard)
	h.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, "0", s.Shell(c, "n1", "cat "+freezer)) })
	assert.Equal(t, "kept", s.In("data", "cat /data/proof"))

	s.Kubectl(t, "-n", h.System, "rollout", "undo", "daemonset/localpath-node")
	awaitDriver(s, n1)
	awaitDriver(s, n2)
	s.Bound(fmt.Sprint("clone", clones))
}
