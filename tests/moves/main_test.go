// Package moves_test moves volumes between real node processes, on real disks, under a real control plane and
// scheduler. The test does kubelet's part, so that it can check every mount. Package e2e has moves on real kubelets.
package moves_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const port = "9809"

var cluster *h.Cluster

func TestMain(m *testing.M) {
	h.MainOffline(func() int { return h.Share(m, &cluster, 0, (*h.Cluster).Install) })
}

// site is a controller, some nodes, and their pods.
type site struct {
	*h.Space

	controller h.Controller
	nodes      []*node
	kubelet    *kubelet
}

type node struct {
	*h.Machine

	name, ip string
	flags    []string
	driver   *h.Driver
	// pools has each pool's path.
	pools map[string]string
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{Space: cluster.NewBareSpace(t)}
	s.kubelet = newKubelet(s)
	s.controller = s.StartController()
	t.Cleanup(func() {
		if t.Failed() {
			output, _ := s.Try("kubectl", "get", "localpathmoves,localpathreplicas,localpathvolumes,pv", "-o", "wide")
			t.Log(output)
		}
		require.NoError(t, s.DeleteAllOf(context.Background(), &api.LocalPathEvacuation{}))
		require.NoError(t, s.DeleteAllOf(context.Background(), &api.LocalPathMove{}))
	})
	return s
}

// start returns a site with two nodes, each with one ext4 pool, and a running kubelet.
func start(t *testing.T, flags ...string) (s *site, a, b *node) {
	t.Helper()
	s = newSite(t)
	a, b = s.addNode(ext4(t, "default"), flags...), s.addNode(ext4(t, "default"), flags...)
	s.startKubelet()
	return s, a, b
}

func ext4(t *testing.T, names ...string) map[string]string {
	t.Helper()
	pools := map[string]string{}
	for _, name := range names {
		pools[name] = h.NewDisk(t, "ext4", h.GiB).Path
	}
	return pools
}

func (s *site) addNode(pools map[string]string, flags ...string) *node {
	s.T.Helper()
	number := len(s.nodes)
	n := &node{Machine: s.NewMachine(h.MiB), name: fmt.Sprintf("%s-%c", s.Name, 'a'+number), ip: fmt.Sprint("127.0.1.", number+1), pools: pools}
	flags = append([]string{"--transfer-ip", n.ip, "--transfer-port", port}, flags...)
	for name, path := range pools {
		flags = append(flags, "--pool", name+"="+path)
	}
	n.flags = flags
	n.Join(n.name, map[string]string{corev1.LabelHostname: n.name}, flags...)
	n.driver = n.Driver()
	h.Eventually(s.T, func(c *assert.CollectT) {
		var own api.LocalPathNode
		s.Read(c, n.ID, &own)
		assert.Len(c, own.Status.Pools, len(pools))
	})
	s.nodes = append(s.nodes, n)
	s.kubelet.add(n)
	return n
}

func (s *site) run(args ...string) string {
	s.T.Helper()
	return s.Localpath(append(args, "-n", s.Name, "--timeout", h.Patience.String())...)
}

func (s *site) refused(pattern string, args ...string) {
	s.T.Helper()
	_, err := s.CLI(append(args, "-n", s.Name, "--timeout", h.Patience.String())...)
	require.Error(s.T, err)
	require.Regexp(s.T, pattern, err.Error())
}

func (s *site) moveOf(claim string) *api.LocalPathMove {
	move := &api.LocalPathMove{}
	move.Name = s.Name + "." + claim + "-move"
	return move
}

func (s *site) awaitMove(claim string, check func(c *assert.CollectT, status api.MoveStatus)) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		move := s.moveOf(claim)
		s.Read(c, move.Name, move)
		check(c, move.Status)
	})
}

func (s *site) awaitMessage(claim, text string) {
	s.T.Helper()
	s.awaitMove(claim, func(c *assert.CollectT, status api.MoveStatus) { assert.Contains(c, status.Message, text) })
}

func (s *site) awaitDone(claim string) {
	s.T.Helper()
	s.awaitMove(claim, func(c *assert.CollectT, status api.MoveStatus) {
		assert.Equal(c, api.MoveDone, status.Phase, status.Message)
	})
}

// awaitNothingLeft waits until no move has left anything, on a disk or in the API.
func (s *site) awaitNothingLeft() {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		var replicas api.LocalPathReplicaList
		var volumes api.LocalPathVolumeList
		var journals corev1.ConfigMapList
		ctx := context.Background()
		require.NoError(c, s.List(ctx, &replicas))
		require.NoError(c, s.List(ctx, &volumes))
		require.NoError(c, s.List(ctx, &journals, client.InNamespace(h.System), client.HasLabels{"localpath.io/journal"}))
		assert.Empty(c, replicas.Items)
		for _, journal := range journals.Items {
			assert.NotEqual(c, "move", journal.Data["verb"], journal.Name)
		}
		for _, object := range volumes.Items {
			assert.False(c, object.Spec.Cutover)
		}

		for _, n := range s.nodes {
			for _, pool := range n.pools {
				for _, dir := range []string{"moves", "staging"} {
					entries, err := os.ReadDir(filepath.Join(pool, ".localpath", dir))
					require.NoError(c, err)
					assert.Empty(c, entries, "%s on %s", dir, n.name)
				}
			}
		}
	})
}

// cut has a node's port refuse every packet, or swallow it, until the returned function is called.
func (s *site) cut(n *node, target ...string) (mend func()) {
	s.T.Helper()
	rules := func(verb string) {
		h.Run(s.T, "iptables", append([]string{verb, "INPUT", "-p", "tcp", "-d", n.ip, "--dport", port, "-j"}, target...)...)
	}
	rules("-A")
	s.T.Cleanup(func() { h.Run(s.T, "iptables", "-F") })
	return func() { rules("-D") }
}

var resetting = []string{"REJECT", "--reject-with", "tcp-reset"}
