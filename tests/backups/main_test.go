// Package backups_test has real node processes back up to real servers, under a real control plane and
// snapshot-controller. The test mounts the volumes itself. Package e2e has backups of PostgreSQL on real kubelets.
package backups_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

var cluster *h.Cluster

func TestMain(m *testing.M) {
	h.MainOffline(func() int { return h.Share(m, &cluster, 0, (*h.Cluster).Install) })
}

// site is a controller and two nodes, each with one ext4 pool.
type site struct {
	*h.Space

	controller     h.Controller
	metricsAddress string
	a, b           *node
}

type node struct {
	*h.Machine

	name, pool string
	driver     *h.Driver
}

func start(t *testing.T, controllerFlags ...string) *site {
	t.Helper()
	s := &site{Space: cluster.NewBareSpace(t), metricsAddress: h.FreeAddress(t)}
	t.Cleanup(s.dropSnapshots)
	s.StartSnapshotController(t, "--kube-api-qps=100")
	s.controller = s.StartController(append(controllerFlags, "--http-address", s.metricsAddress)...)
	s.a, s.b = s.addNode("a", "ext4"), s.addNode("b", "ext4")
	return s
}

// addNode takes a letter.
func (s *site) addNode(suffix, fsType string) *node {
	s.T.Helper()
	n := &node{Machine: s.NewMachine(h.MiB), name: s.Name + "-" + suffix, pool: h.NewDisk(s.T, fsType, 2*h.GiB).Path}
	n.Join(n.name, nil, "--pool", "default="+n.pool, "--transfer-ip", fmt.Sprint("127.0.1.", suffix[0]), "--transfer-port", "9809")
	n.driver = n.Driver()
	return n
}

// dropSnapshots needs no controller, and touches no store.
func (s *site) dropSnapshots() {
	if s.T.Failed() {
		output, _ := s.Try("kubectl", "get", "-A", "localpathstoretasks,localpathvolumes,volumesnapshots,volumesnapshotcontents", "-o", "wide")
		s.T.Log(output)
	}

	ctx, strip := context.Background(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	var snapshots snapshotv1.VolumeSnapshotList
	var contents snapshotv1.VolumeSnapshotContentList
	require.NoError(s.T, s.List(ctx, &snapshots))
	require.NoError(s.T, s.List(ctx, &contents))
	var all []client.Object
	for i := range snapshots.Items {
		all = append(all, &snapshots.Items[i])
	}
	for i := range contents.Items {
		all = append(all, &contents.Items[i])
	}
	for _, object := range all {
		require.NoError(s.T, s.Patch(ctx, object, strip))
		require.NoError(s.T, client.IgnoreNotFound(s.Delete(ctx, object)))
	}
}

// destroy ends a node for good.
func (s *site) destroy(n *node) {
	s.T.Helper()
	n.Kill()
	s.Remove(n.Node)
}

// in runs a script in a claim that no pod uses. The script gets the directory, or the device, as $0.
func (s *site) in(n *node, claim, script string) string {
	s.T.Helper()
	v := h.VolumeOf(s.Bound(claim))
	target := n.driver.Publish(v)
	defer n.driver.Unpublish(v, target)
	return h.Run(s.T, "sh", "-ec", script, target)
}

const readWord = `cat "$0"/word`

func writeWord(word string) string { return `echo ` + word + ` >"$0"/word` }

// claimWith makes a directory claim on node a.
func (s *site) claimWith(name, script string) {
	s.T.Helper()
	s.Claim(name, "localpath", "64Mi", h.On(s.a.name))
	s.in(s.a, name, script)
}

// restore makes a directory claim on node b.
func (s *site) restore(name, backup string) *h.Claim {
	s.T.Helper()
	return s.Claim(name, "localpath", "64Mi", h.On(s.b.name), h.From("VolumeSnapshot", backup))
}

// ask makes a VolumeSnapshot of the claim data, as a user would with kubectl.
func (s *site) ask(name, class string) {
	s.T.Helper()
	s.Add(&snapshotv1.VolumeSnapshot{ObjectMeta: s.Meta(name), Spec: snapshotv1.VolumeSnapshotSpec{
		VolumeSnapshotClassName: &class, Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: new("data")},
	}})
}

// row is a line of localpath backups.
type row struct {
	Name, Claim, Store, State, Message, Handle string
	Taken, Passed                              string
	Size, Uploaded                             int64
}

func (s *site) listed(t require.TestingT, flags ...string) (rows []row) {
	output, err := s.CLI(append([]string{"backups", "-n", s.Name, "-o", "json"}, flags...)...)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(output), &rows), output)
	return rows
}

// await waits until a backup's state and message, with a space between, match the pattern.
func (s *site) await(name, pattern string) (found row) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		for _, r := range s.listed(c) {
			if r.Name == name {
				found = r
			}
		}
		assert.Regexp(c, pattern, found.State+" "+found.Message, name)
	})
	return found
}

// awaitStored waits until the snapshot-controller, too, calls a backup ready.
func (s *site) awaitStored(name string) row {
	s.T.Helper()
	s.Kubectl(s.T, "-n", s.Name, "wait", "--for=jsonpath={.status.readyToUse}=true", "volumesnapshot/"+name, "--timeout", h.Patience.String())
	return s.await(name, "^Ready")
}

// awaitNothingLeft waits until no local copy is left, on a disk or in the API, and every deletion has reached its store.
func (s *site) awaitNothingLeft(nodes ...*node) {
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		var copies api.LocalPathSnapshotList
		var tasks api.LocalPathStoreTaskList
		require.NoError(c, s.List(s.T.Context(), &copies))
		require.NoError(c, s.List(s.T.Context(), &tasks))
		assert.Empty(c, copies.Items)
		for _, task := range tasks.Items {
			assert.NotEqual(c, api.StoreForget, task.Spec.Action, task.Status)
		}

		for _, n := range nodes {
			for _, dir := range []string{"snapshots", "staging", "trash"} {
				entries, err := os.ReadDir(filepath.Join(n.pool, ".localpath", dir))
				require.NoError(c, err)
				assert.Empty(c, entries, "%s on %s", dir, n.name)
			}
		}
	})
}

func (s *site) refused(pattern string, args ...string) {
	s.T.Helper()
	_, err := s.CLI(append(args, "--timeout", h.Patience.String())...)
	require.Error(s.T, err)
	require.Regexp(s.T, pattern, err.Error())
}

func randomFile(name string, mib int) string {
	return fmt.Sprintf(`head -c %dM /dev/urandom >"$0"/%s;`, mib, name)
}

// place does the scheduler's part for a claim that has no pod.
func (s *site) place(claim string, n *node) {
	s.T.Helper()
	s.Merge(&h.Claim{ObjectMeta: s.Meta(claim)}, `{"metadata":{"annotations":{%q:%q}}}`, h.SelectedNode, n.name)
}

// awaitOnly waits until the cluster and the store nas list just these backups.
func (s *site) awaitOnly(names ...string) {
	s.T.Helper()
	for _, flags := range [][]string{nil, {"--store", "nas"}} {
		h.Eventually(s.T, func(c *assert.CollectT) {
			var found []string
			for _, r := range s.listed(c, flags...) {
				found = append(found, r.Name)
			}
			assert.ElementsMatch(c, names, found, flags)
		})
	}
}
