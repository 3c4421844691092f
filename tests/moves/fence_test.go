package moves_test

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"io"
	"math/big"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// dropPV deletes a bound PV, and no data.
func (s *site) dropPV(pv *corev1.PersistentVolume) {
	s.T.Helper()
	s.Merge(pv, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	require.NoError(s.T, s.Delete(s.T.Context(), pv))
	s.Merge(pv, `{"metadata":{"finalizers":null}}`)
	s.AwaitGone(pv)
}

func (s *site) awaitImport(handle string) {
	s.T.Helper()
	s.Listed(`Unowned`)
	s.run("import", handle)
}

func TestAFencedCopyStaysFenced(t *testing.T) {
	s, a, b := start(t)
	s.Claim("data", "localpath", "32Mi", h.On(a.name))
	stale := s.Bound("data")
	staleObject := s.Volume(stale)
	require.NoError(t, os.WriteFile(staleObject.Status.Path+"/file", []byte("old"), 0o600))
	s.run("move", "data")
	require.NoError(t, os.WriteFile(s.Volume(s.Bound("data")).Status.Path+"/file", []byte("new"), 0o600))
	requireFenced := func() {
		t.Helper()
		h.RequireCode(t, canMount(a, stale), codes.NotFound, "has moved to node "+b.name)
		require.NoDirExists(t, staleObject.Status.Path)
	}
	requireFenced()

	t.Log("Through a restart that has lost the state directory, and with no controller.")
	s.controller.Kill()
	a.Kill()
	require.NoError(t, os.RemoveAll(filepath.Join(a.Dir, "plugins", h.DriverName, "state")))
	a.driver.Restart()
	h.Eventually(t, func(c *assert.CollectT) { assert.ErrorContains(c, canMount(a, stale), "has moved") })
	_, err := a.driver.CreateVolume(t.Context(), h.Kind{}.Request(stale.Name, 32*h.MiB))
	require.ErrorContains(t, err, "has moved", "no empty volume is made in its place")

	t.Log("Through a rollback to the first release.")
	a.Kill()
	requireReleaseRefuses(t, a, stale)
	a.driver.Restart()
	requireFenced()

	t.Log("Through a restore of etcd, which brings back the old PV and object.")
	s.dropPV(s.Bound("data"))
	s.Kubectl(t, "delete", "localpathvolumes,localpathtransfers", "--all")
	restored := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: stale.Name, Labels: stale.Labels, Annotations: stale.Annotations}, Spec: stale.Spec}
	s.Add(restored)
	s.controller.Start()
	s.Event("data", "Moved: Node "+a.name+": .*has moved to node "+b.name)
	s.Diagnosis("its PV is from before the move", "-n", s.Name, "pvc/data")
	requireFenced()

	t.Log("Import takes the copy that serves, and never the fenced one.")
	s.dropPV(restored)
	h.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.Kubectl(c, "get", "localpathvolumes", "-o", "name")) })
	s.awaitImport(stale.Name)
	imported := s.Volume(s.Bound("data"))
	require.Equal(t, b.name, imported.Spec.NodeName)
	require.Equal(t, "new", h.Run(t, "cat", imported.Status.Path+"/file"))
	requireFenced()

	t.Log("If the destination is lost for good, the lines in the docs bring the fenced copy back.")
	b.Kill()
	s.Remove(b.Node)
	s.Diagnosis("a move has left a copy that is Fenced .* no other copy is Ready")
	s.dropPV(s.Bound("data"))
	s.Kubectl(t, "delete", "localpathvolume/"+stale.Name, "localpathnode/"+b.ID)
	s.refused("no volume that is Unowned", "import", stale.Name)
	copies, err := filepath.Glob(a.pools["default"] + "/.localpath/moves/*.fenced")
	require.NoError(t, err)
	h.Run(t, "env", "POOL="+a.pools["default"], "COPY="+copies[0], "HANDLE="+stale.Name, "sh", "-ec", h.Documented(t, "docs/moves.md", "# On the node."))
	a.driver.Restart()
	s.awaitImport(stale.Name)
	require.Equal(t, "old", h.Run(t, "cat", s.Volume(s.Bound("data")).Status.Path+"/file"))
	require.NoError(t, canMount(a, s.Bound("data")))
}

func requireReleaseRefuses(t *testing.T, n *node, pv *corev1.PersistentVolume) {
	t.Helper()
	if !h.HasRelease() {
		t.Logf("THE FIRST RELEASE WAS NOT RUN: git history lacks %s.", h.ReleasedCommit)
		return
	}
	h.Run(t, h.Project("tests", "setup.sh"), "release="+h.ReleasedCommit)
	released := h.StartProcess(t, filepath.Join(cluster.State, "tools", "release-"+h.ReleasedCommit, "bin", "localpath"),
		"node", "--kubeconfig", cluster.Kubeconfig(), "--node-name", n.name, "--kubelet-dir", n.Dir, "--pool", "default="+n.pools["default"])
	defer released.Kill()
	n.driver.Await()
	h.RequireCode(t, canMount(n, pv), codes.NotFound, "is in no pool of this node")
}

func TestThePortGivesNothingToAStranger(t *testing.T) {
	s, a, b := start(t)
	s.database(a)
	s.budget("db")
	s.run("move", "data-db-0", "--wait=false")
	s.awaitMessage("data-db-0", "disruption budget")
	var transfers api.LocalPathTransferList
	require.NoError(t, s.List(t.Context(), &transfers))

	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	own := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(nil, own, own, public, private)
	require.NoError(t, err)

	for _, n := range []*node{a, b} {
		for name, config := range map[string]*tls.Config{
			"no key":       {},
			"a key of own": {Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}},
			"TLS 1.2":      {MaxVersion: tls.VersionTLS12},
		} {
			config.InsecureSkipVerify = true
			conn, err := (&tls.Dialer{Config: config}).DialContext(t.Context(), "tcp", n.ip+":"+port)
			var answer []byte
			if err == nil {
				_, _ = io.WriteString(conn, transfers.Items[0].Spec.ID) // The refusal shows in the read.
				answer, err = io.ReadAll(conn)
				_ = conn.Close()
			}
			require.Error(t, err, name)
			require.Empty(t, answer, name)
		}
	}

	t.Log("A node that the move does not name is refused too, even if an object tells it to send.")
	c := s.addNode(ext4(t, "default"))
	secret := s.Volume(s.Bound(s.Claim("other", "localpath", "32Mi", h.On(c.name)).Name))
	forged := transfers.Items[0].DeepCopy()
	if forged.Spec.End != api.TransferSender {
		forged = transfers.Items[1].DeepCopy()
	}
	forged.ObjectMeta = metav1.ObjectMeta{Name: "forged", Labels: map[string]string{api.NodeIDLabel: c.ID}}
	forged.Spec.NodeName, forged.Spec.Handle = c.name, secret.Spec.Handle
	forged.Spec.Move.Incarnation, forged.Spec.Move.PoolUUID = secret.Status.Incarnation, secret.Status.PoolUUID
	s.Add(forged)
	h.Eventually(t, func(ct *assert.CollectT) {
		s.Read(ct, "forged", forged)
		require.NotNil(ct, forged.Status.Problem)
		assert.Contains(ct, forged.Status.Problem.Message, "bad certificate")
	})

	s.Kubectl(t, "-n", s.Name, "delete", "pdb", "db")
	s.awaitPhase("data-db-0", api.MoveDone)
	require.Equal(t, b, s.ready("db-0"))
}

// The test gives the pod its node, as a scheduler would that has yet to see the new PV.
func TestAPodThatIsSentToTheOldNodeIsEvicted(t *testing.T) {
	s, a, b := start(t)
	s.Claim("data", "localpath", "32Mi", h.On(a.name))
	s.Volume(s.Bound("data"))
	s.run("move", "data")

	owner := &corev1.ConfigMap{ObjectMeta: s.Meta("owner")}
	s.Add(owner)
	podOn := func(name string, n *node) *h.Pod {
		return s.Pod(name, h.Using("data"), func(pod *h.Pod) {
			pod.Spec.NodeName = n.name
			pod.OwnerReferences = append(pod.OwnerReferences, *metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap")))
		})
	}
	podOn("right", b)
	s.AwaitGone(podOn("misled", a))
	s.Event("data", "PodOnOldNode: Pod misled")
	require.Equal(t, b, s.ready("right"))
}
