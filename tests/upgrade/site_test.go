package upgrade_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

type node struct{ label, name string }

var nodes = []node{{"n1", "n1.dc1.example.test"}, {"n2", "n2.dc1.example.test"}}

const (
	rancherPath = "/mnt/rancher"
	poolPaths   = "/var/lib/localpath " + rancherPath

	pools = `config.yaml=pools:
  default: {path: /var/lib/localpath, requireMount: false}
  rancher: {path: ` + rancherPath + `, requireMount: false, schedulable: false}
`

	// The node pods are replaced only when the test says so, which lets it hold a rollout halfway.
	overlay = `resources: [%q]
images:
  - {name: localhost/localpath, newTag: %q}
patches:
  - target: {kind: DaemonSet, name: localpath-node}
    patch: |
      - {op: replace, path: /spec/updateStrategy, value: {type: OnDelete}}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --inline-limit=64Mi}
`
)

// A release is a source tree in which make image has run.
type release struct{ dir, tag string }

// site is the cluster, and the releases that take turns on it.
type site struct {
	*h.Cluster

	first, last, current release
	// installed is the one whose controller runs, and whose command line is used.
	installed release
}

func newSite(t *testing.T) *site {
	t.Helper()
	h.Run(t, h.Project("tests", "setup.sh"), "release="+h.FirstRelease, "release="+h.LastRelease)
	// Kubernetes' own rate limits would set the pace of this test.
	t.Setenv("CLUSTER_QPS", "500")
	cluster := h.UpFor(t, h.Latest, len(nodes))

	manifests, err := os.ReadFile(h.Project("deploy", "base", "localpath.yaml"))
	require.NoError(t, err)
	image := regexp.MustCompile(`image: localhost/localpath:(\S+)`).FindSubmatch(manifests)
	require.NotNil(t, image)

	built := func(commit string) release {
		return release{filepath.Join(cluster.State, "tools", "release-"+commit), commit}
	}
	s := &site{Cluster: cluster, first: built(h.FirstRelease), last: built(h.LastRelease), current: release{h.Project(), string(image[1])}}
	for _, r := range []release{s.first, s.last, s.current} {
		s.Do(t, "load-image", filepath.Join(r.dir, "dist", "localpath.tar"))
	}

	s.Kubectl(t, "create", "namespace", h.System)
	s.Kubectl(t, "-n", h.System, "create", "configmap", "localpath-config", "--from-literal", pools)
	s.StartSnapshotController(t, "--kube-api-qps=100", "--kube-api-burst=100")
	return s
}

// apply installs a release's manifests. Of the pods, only the controller's are replaced.
func (s *site) apply(t *testing.T, r release) {
	t.Helper()
	dir := h.TempDir(t)
	deploy, err := filepath.Rel(dir, filepath.Join(r.dir, "deploy"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), fmt.Appendf(nil, overlay, deploy, r.tag), 0o600))

	s.Kubectl(t, "apply", "-k", dir)
	s.installed = r

	// A node pod that was deleted before this would come back from the old template.
	s.Kubectl(t, "-n", h.System, "wait", "daemonset/localpath-node", "--timeout=3m", "--for=jsonpath={.status.observedGeneration}="+
		s.Kubectl(t, "-n", h.System, "get", "daemonset/localpath-node", "-o", "jsonpath={.metadata.generation}"))
}

// restart has the nodes' pods replaced by what was applied last.
func (s *site) restart(t *testing.T, nodes ...node) {
	t.Helper()
	before := map[node]corev1.Pod{}
	for _, n := range nodes {
		pod := s.nodePod(t, n)
		require.NoError(t, s.Delete(t.Context(), &pod))
		before[n] = pod
	}

	h.Eventually(t, func(c *assert.CollectT) {
		for n, pod := range before {
			assert.NotEqual(c, pod.UID, s.nodePod(c, n).UID)
		}
	})
}

// awaitVersions waits until exactly these releases run, and are ready.
func (s *site) awaitVersions(t *testing.T, controller, n1, n2 release) {
	t.Helper()
	runs := func(c *assert.CollectT, pod corev1.Pod, r release) {
		require.Equal(c, "localhost/localpath:"+r.tag, pod.Spec.Containers[0].Image)
		require.NotEmpty(c, pod.Status.ContainerStatuses)

		status := pod.Status.ContainerStatuses[0]
		require.True(c, status.Ready, "%s: %v", pod.Name, &status.State)
		require.Zero(c, status.RestartCount, "%s has crashed", pod.Name)
	}

	s.Kubectl(t, "-n", h.System, "rollout", "status", "deployment/localpath-controller", "--timeout=3m")
	h.Eventually(t, func(c *assert.CollectT) {
		for _, pod := range s.pods(c, "controller") {
			runs(c, pod, controller)
		}
		runs(c, s.nodePod(c, nodes[0]), n1)
		runs(c, s.nodePod(c, nodes[1]), n2)
	})
}

func (s *site) pods(t require.TestingT, component string, options ...client.ListOption) []corev1.Pod {
	options = append(options, client.InNamespace(h.System), client.MatchingLabels{"app.kubernetes.io/component": component})

	var pods corev1.PodList
	require.NoError(t, s.List(context.Background(), &pods, options...))
	require.NotEmpty(t, pods.Items, "pods of the %s", component)
	return pods.Items
}

func (s *site) nodePod(t require.TestingT, n node) corev1.Pod {
	pods := s.pods(t, "node", client.MatchingFields{"spec.nodeName": n.name})
	require.Empty(t, pods[1:], "further pods on %s", n.label)
	return pods[0]
}

func (s *site) localpath(args ...string) error {
	_, err := h.Output(h.Command(filepath.Join(s.installed.dir, "bin", "localpath"), append(args, "--kubeconfig", s.Kubeconfig())...))
	return err
}
