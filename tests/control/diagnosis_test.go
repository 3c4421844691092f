package control_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// awaitRefusal waits until the real scheduler has turned a pod down.
func awaitRefusal(s *h.Space, name string) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		var pod h.Pod
		s.Read(c, name, &pod)
		require.NotEmpty(c, pod.Status.Conditions)
		assert.Equal(c, corev1.PodReasonUnschedulable, pod.Status.Conditions[0].Reason)
	})
}

// awaitOutput waits until a command succeeds with output that matches.
func awaitOutput(s *h.Space, pattern string, args ...string) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		output, err := s.CLI(args...)
		require.NoError(c, err)
		assert.Regexp(c, pattern, output)
	})
}

func TestDoctorExplainsWhatTheSchedulerRefuses(t *testing.T) {
	s, _, a := start(t, 10*h.MiB)
	b := s.NewMachine(10 * h.MiB)
	config := "pools: {fast: {path: " + b.Pool + ", reserved: 0}}"
	require.NoError(t, os.WriteFile(b.Dir+"/config.yaml", []byte(config), 0o600))
	b.Join(s.Name+"-b", map[string]string{"side": "b"})

	s.Claim("data", "localpath", "1Mi", h.On(a.Node.Name))
	s.Claim("far", "localpath", "1Mi", h.On(b.Node.Name))
	s.Claim("sole", "localpath", "1Mi", h.On(a.Node.Name), func(claim *h.Claim) {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	})
	s.Claim("fast", s.Class(map[string]string{"pool": "fast"}), "1Mi")
	pv := s.Bound("data")
	s.Bound("far")
	s.Bound("sole")
	s.Pod("holder", h.Using("sole"))
	s.Scheduled("holder")

	refused := func(name, pattern string, changes ...func(*h.Pod)) {
		t.Helper()
		s.Pod(name, changes...)
		awaitRefusal(s, name)
		s.Diagnosis("^pod/"+s.Name+"/"+name+"\n[^\n]*"+pattern+"[^\n]*$", "-n", s.Name, "pod/"+name)
	}
	refused("selective", "nodeSelector side=b excludes.*admits node "+a.Node.Name, h.Using("data"), h.Needing("side", "b"))
	refused("torn", "but its claim far is on node "+b.Node.Name+".*localpath move .* far --to "+a.Node.Name, h.Using("data"), h.Using("far"))
	refused("second", "ReadWriteOncePod.*stop pod holder", h.Using("sole"))
	refused("fussy", "pool fast, which is only on node "+b.Node.Name+".*give node "+a.Node.Name, h.Using("data"), h.Using("fast"))
	refused("greedy", "can run only there.*Insufficient cpu.*clear", h.Using("data"), func(pod *h.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: *pv.Spec.Capacity.Storage()}
	})

	s.Kubectl(t, "cordon", a.Node.Name)
	refused("drained", "cordoned.*kubectl uncordon "+a.Node.Name, h.Using("data"))
	s.Diagnosis("pod/" + s.Name + "/drained")
	s.Kubectl(t, "uncordon", a.Node.Name)
	s.Scheduled("drained")

	t.Log("A target is all that is spoken of, and only what was checked is called fine.")
	awaitOutput(s, "^Nothing is wrong.*\nChecked: 1 pv,", "doctor", "pv/"+pv.Name)
	awaitOutput(s, "^No fault was found.*\nOpen: .* has not started it yet", "doctor", "-n", s.Name, "po", "drained")
	for arg, want := range map[string]string{"pvc/torn": "there is no claim", "deploy/x": "use pod, pvc", "node/x": "there is no node"} {
		_, err := s.CLI("doctor", "-n", s.Name, arg)
		require.ErrorContains(t, err, want)
	}
	_, err := s.CLI("doctor", "-n", "misspelt")
	require.ErrorContains(t, err, "there is no namespace misspelt")

	t.Log("A namespace may be named like a kind.")
	s.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "pod"}})
	namesake := s.Claim("torn", "classless", "1Mi", func(claim *h.Claim) { claim.Namespace = "pod" })
	s.Diagnosis("^claim/pod/torn", "pod/torn")
	s.Diagnosis("^pod/"+s.Name+"/torn", "-n", s.Name, "pod/torn")
	s.Remove(namesake)

	for _, pod := range []string{"holder", "drained"} {
		s.Remove(&h.Pod{ObjectMeta: s.Meta(pod)}, client.GracePeriodSeconds(0))
	}
}

func TestListingsAndDoctorFollowTheTrueState(t *testing.T) {
	s, _, m := startWithSnapshots(t)
	node := m.Node.Name
	kept := s.Claim("kept", s.Class(nil, h.Retain), "2Mi", h.On(node))
	released := s.Bound("kept")
	s.Remove(kept)
	nightly := s.Snapshot("nightly", "data", "required")
	s.Taken("nightly")

	s.Listed(`data +` + node + ` +1Mi .* Ready +-\n.* kept .* Released +-\n.* snapshot/nightly .* Ready +-$`)
	awaitOutput(s, `USED +FREE.*\n`+node+` +default +11Mi +\d+Ki +1[\d.]+Mi .* 1 +Online$`, "df")
	awaitOutput(s, `^\S+ +data .*\n\S+ +kept [^\n]*$`, "ls", released.Name, s.Name+"/data", "--sort-by", "size", "--no-headers")
	awaitOutput(s, `snapshot/nightly .* data +- +`+m.Pool, "ls", "nightly", "--node", m.ID, "-o", "wide")
	awaitOutput(s, "^Nothing is wrong", "doctor", "-n", s.Name, "vs/nightly")
	for _, args := range []string{"ls nobody", "ls --node nobody", "ls --sort-by nobody", "df nobody"} {
		_, err := s.CLI(strings.Fields(args)...)
		require.ErrorContains(t, err, `"nobody"`)
	}

	for words, want := range map[string]string{
		"doctor vs/n": "vs/nightly", "ls -n " + s.Name: s.Name, "adopt --class localpath-str": "localpath-strict", "df de": "default",
	} {
		command, rest, _ := strings.Cut(words, " ")
		args := append([]string{"__complete", command, "-n", s.Name, "--kubeconfig", s.Kubeconfig()}, strings.Fields(rest)...)
		assert.Equal(t, want+"\n:4", h.Run(t, h.Binary(), args...))
	}

	t.Log("A snapshot fails.")
	odd := s.Snapshot("odd", "data", "sometimes")
	s.Diagnosis("^volumesnapshot/"+s.Name+"/odd.*it has failed: .*sometimes", "-n", s.Name)
	s.Remove(odd)
	s.Remove(nightly)

	t.Log("The rights that ls has always needed are still enough.")
	s.Kubectl(t, "create", "clusterrole", s.Name, "--verb=list", "--resource=localpathvolumes,localpathnodes")
	s.Kubectl(t, "create", "clusterrolebinding", s.Name, "--clusterrole", s.Name, "--user", s.Name)
	awaitOutput(s, "data .* Ready", "ls", "--as", s.Name)

	t.Log("One of a pod's two claims loses its data.")
	s.Claim("wal", "localpath", "1Mi", h.On(node), h.Block)
	require.NoError(t, os.RemoveAll(s.Volume(s.Bound("wal")).Status.Path))
	pod := s.Pod("db", h.Using("data"), h.Using("wal"))
	m.Kill()
	m.Start()
	s.Diagnosis("data is missing.*pvc/wal.*replaces claim data too", "-n", s.Name, "pod/db")
	s.Kubectl(t, "-n", s.Name, "patch", "pod", "db", "--subresource=status", "-p", `{"status":{"phase":"Running"}}`)
	s.Diagnosis("Fix: +copy the data out first", "-n", s.Name, "pvc/wal")
	s.Remove(pod, client.GracePeriodSeconds(0))

	t.Log("The node is powered off.")
	m.Kill()
	s.Kubectl(t, "patch", "node", node, "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`)
	s.Listed(`data .* NodeNotReady +-\n.* kept .* Released,NodeNotReady`)
	s.Diagnosis("node "+node+" is NotReady", "node/"+node)

	var pools []struct{ Node, State string }
	require.NoError(t, json.Unmarshal([]byte(s.Localpath("df", "-o", "json")), &pools))
	require.Equal(t, []struct{ Node, State string }{{node, "NodeNotReady"}}, pools)
}

func TestAnUninstallMakesNoNodeGone(t *testing.T) {
	s, controller, m := start(t, 10*h.MiB)
	s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	s.Bound("data")
	controller.Kill()
	m.Kill()

	t.Cleanup(func() { require.NoError(t, s.Install()) })
	s.Kubectl(t, "delete", "csidriver", h.DriverName)
	s.Kubectl(t, "delete", "crd", "localpathnodes.localpath.io", "localpathvolumes.localpath.io")
	s.Diagnosis("node " + m.Node.Name + ", which holds its data, is there, but localpath is not installed")

	output, _ := s.CLI("doctor")
	require.NotRegexp(t, "gone|release", output)
	_, err := s.CLI("ls")
	require.ErrorContains(t, err, "is localpath installed")
}
