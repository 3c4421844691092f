package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Machine is the real node process on a cluster without kubelets. The test does the two things that
// kubelet would: it registers the Node, and labels it once the driver serves.
type Machine struct {
	*Process

	Node *corev1.Node
	ID   string
	// Dir stands in for kubelet's directory, and Pool is a disk of its own.
	Dir, Pool string
	Address   string

	space *Space
}

// AddNode registers a Ready Node for the length of the test.
func (s *Space) AddNode(name string, labels map[string]string) *corev1.Node {
	s.T.Helper()
	room := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1000")}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Status: corev1.NodeStatus{
		Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
	s.Add(node)
	s.T.Cleanup(func() { _ = s.Delete(context.Background(), node) })
	return node
}

// AddMachine starts a node whose pool has exactly the given room.
func (s *Space) AddMachine(name string, room int64, labels map[string]string) *Machine {
	s.T.Helper()
	m := s.NewMachine(room)
	m.Join(name, labels)
	return m
}

// NewMachine prepares a machine's disks.
func (s *Space) NewMachine(room int64) *Machine {
	s.T.Helper()
	// The marker and the records take a page each.
	m := &Machine{space: s, Dir: TempDir(s.T), Pool: NewTmpfs(s.T, room+MiB)}
	require.NoError(s.T, os.WriteFile(filepath.Join(m.Dir, "config.yaml"), fmt.Appendf(nil, "pools: {default: {path: %s, reserved: 0}}", m.Pool), 0o600))
	return m
}

// Boot starts the driver under a name.
func (m *Machine) Boot(name string, labels map[string]string, args ...string) {
	s := m.space
	s.T.Helper()
	if args == nil {
		args = []string{"--config", filepath.Join(m.Dir, "config.yaml")}
	}
	m.Node, m.Address = s.AddNode(name, labels), FreeAddress(s.T)
	m.Process = StartProcess(s.T, Daemon(), append([]string{
		"node", "--kubeconfig", s.Kubeconfig(), "--node-name", name, "--kubelet-dir", m.Dir, "--http-address", m.Address,
	}, args...)...)
}

// Join boots the machine, and waits until it serves.
func (m *Machine) Join(name string, labels map[string]string, args ...string) {
	s := m.space
	s.T.Helper()
	m.Boot(name, labels, args...)
	Eventually(s.T, func(c *assert.CollectT) {
		var state struct{ ID, BoundTo string }
		text, _ := os.ReadFile(filepath.Join(m.Dir, "plugins", DriverName, "state", "node.json"))
		require.NoError(c, json.Unmarshal(text, &state))
		require.Equal(c, name, state.BoundTo)
		m.ID = state.ID
	})
	s.Merge(m.Node, `{"metadata":{"labels":{%q:%q}}}`, api.NodeIDLabel, m.ID)
}

// Volumes returns the names of the directories in the pool.
func (m *Machine) Volumes(t require.TestingT) (names []string) {
	entries, err := os.ReadDir(m.Pool)
	require.NoError(t, err)
	for _, entry := range entries {
		if entry.Name() != ".localpath" {
			names = append(names, entry.Name())
		}
	}
	return names
}

// AwaitVolumes waits until the pool holds exactly so many.
func (m *Machine) AwaitVolumes(count int) {
	m.space.T.Helper()
	Eventually(m.space.T, func(c *assert.CollectT) { assert.Len(c, m.Volumes(c), count) })
}

// Controller is the real controller, with its own service account, behind a proxy that can inject faults.
type Controller struct {
	*Process
	*Proxy
}

// StartController runs the controller for the length of the test.
func (s *Space) StartController(args ...string) Controller {
	s.T.Helper()
	proxy := s.NewProxy(s.Kubectl(s.T, "-n", System, "create", "token", "localpath-controller"))
	return Controller{Proxy: proxy, Process: StartProcess(s.T, Daemon(), append([]string{"controller", "--kubeconfig", proxy.Kubeconfig, "--leader-elect=false"}, args...)...)}
}

// NewBareSpace is NewSpace with no kubelets. It also clears the cluster afterwards, so that the next test's controller has nothing else to write about.
func (c *Cluster) NewBareSpace(t testing.TB) *Space {
	t.Helper()
	t.Cleanup(func() {
		ctx, strip := context.Background(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
		Eventually(t, func(ct *assert.CollectT) {
			var pvs corev1.PersistentVolumeList
			var claims corev1.PersistentVolumeClaimList
			require.NoError(ct, errors.Join(c.DeleteAllOf(ctx, &corev1.PersistentVolume{}), c.List(ctx, &pvs), c.List(ctx, &claims)))
			for i := range pvs.Items {
				_ = c.Patch(ctx, &pvs.Items[i], strip)
			}
			for i := range claims.Items {
				_ = c.Patch(ctx, &claims.Items[i], strip)
			}
			assert.Zero(ct, len(pvs.Items)+len(claims.Items))
		})
		for _, kind := range []client.Object{
			&api.LocalPathEvacuation{}, &api.LocalPathRelease{},
			&api.LocalPathReplacement{}, &api.LocalPathReplica{}, &api.LocalPathStoreTask{},
			&api.LocalPathVolume{}, &api.LocalPathSnapshot{}, &api.LocalPathNode{},
		} {
			require.NoError(t, c.DeleteAllOf(ctx, kind))
		}
	})
	s := c.NewSpace(t)
	t.Cleanup(func() { s.Kubectl(t, "-n", System, "delete", "configmaps", "-l", "localpath.io/journal") })
	return s
}
