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

	t.Log("Through a restore of etcd, which brings back the old PV. That follows the data by itself.")
	s.dropPV(s.Bound("data"))
	s.Kubectl(t, "delete", "localpathvolumes,localpathreplicas", "--all")
	s.Add(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: stale.Name, Labels: stale.Labels, Annotations: stale.Annotations}, Spec: stale.Spec})
	s.controller.Start()
	s.awaitServed(b, "new")
	requireFenced()
	s.refused("the replica on node "+b.name+" serves, and is newer", "failover", "data")

	t.Log("If the destination is lost, one command brings the fenced copy back.")
	onB := s.Bound("data")
	b.Kill()
	s.Remove(b.Node)
	s.Diagnosis("the replica that served is lost.*localpath failover -n "+s.Name+" data", "-n", s.Name, "pvc/data")
	s.Event("data", "NeedsFailover")
	s.refused("claim data has a copy on node "+a.name, "release", "pvc/data")
	require.Contains(t, s.run("failover", "data"), "lacks all that was written since")
	s.awaitServed(a, "old")
	require.NoError(t, canMount(a, s.Bound("data")))

	t.Log("The lost node returns. Its copy is fenced, and kept until it is purged.")
	b.Join(b.name, map[string]string{corev1.LabelHostname: b.name}, b.flags...)
	require.Error(t, canMount(b, s.Bound("data")))
	s.Diagnosis("a failover or a failed check has left a copy at .* on node " + b.name + ".*localpath purge --replicas " + stale.Name)
	h.RequireCode(t, canMount(b, onB), codes.NotFound, "fenced")
	require.Equal(t, "new", h.Run(t, "sh", "-c", `cat "$0"/.localpath/moves/*.fenced/file`, b.pools["default"]))
	require.Contains(t, s.run("purge", "data", "--replicas", "--dry-run"), "may have writes that the volume lacks")
	s.run("purge", "data", "--replicas")
	s.awaitNothingLeft()
}

func (s *site) awaitServed(n *node, content string) {
	const claim = "data"
	s.T.Helper()
	h.Eventually(s.T, func(c *assert.CollectT) {
		var bound h.Claim
		var object api.LocalPathVolume
		s.Read(c, claim, &bound)
		s.Read(c, bound.Spec.VolumeName, &object)
		require.Equal(c, n.name, object.Spec.NodeName)
		require.False(c, object.Spec.Cutover)
		found, _ := os.ReadFile(object.Status.Path + "/file")
		assert.Equal(c, content, string(found))
	})
	require.Equal(s.T, n.ID, s.Bound(claim).Labels[api.NodeIDLabel])
}

func TestThePortGivesNothingToAStranger(t *testing.T) {
	s, a, b := start(t)
	s.database(a)
	s.budget("db")
	s.run("move", "data-db-0", "--wait=false")
	s.awaitMessage("data-db-0", "disruption budget")
	var replicas api.LocalPathReplicaList
	require.NoError(t, s.List(t.Context(), &replicas))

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
				_, _ = io.WriteString(conn, replicas.Items[0].Spec.Peer.Follower) // The refusal shows in the read.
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
	forged := replicas.Items[0].DeepCopy()
	if forged.Spec.Role != api.RoleServing {
		forged = replicas.Items[1].DeepCopy()
	}
	forged.ObjectMeta = metav1.ObjectMeta{Name: "forged", Labels: map[string]string{api.NodeIDLabel: c.ID}}
	forged.Spec.NodeName, forged.Spec.Handle = c.name, secret.Spec.Handle
	forged.Spec.Incarnation, forged.Spec.PoolUUID = secret.Status.Incarnation, secret.Status.PoolUUID
	s.controller.Kill()
	s.Add(forged)
	h.Eventually(t, func(ct *assert.CollectT) {
		s.Read(ct, "forged", forged)
		require.NotNil(ct, forged.Status.Problem)
		assert.Contains(ct, forged.Status.Problem.Message, "bad certificate")
	})
	s.Remove(forged)
	s.controller.Start()

	s.Kubectl(t, "-n", s.Name, "delete", "pdb", "db")
	s.awaitDone("data-db-0")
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

func TestAFencedCopyOutlivesTheLossOfTheDataThatServed(t *testing.T) {
	s := newSite(t)
	a := s.addNode(ext4(t, "default", "second"))
	s.Claim("data", s.Class(map[string]string{"pool": "default"}), "32Mi", h.On(a.name))
	require.NoError(t, os.WriteFile(s.Volume(s.Bound("data")).Status.Path+"/file", []byte("old"), 0o600))
	lose := func() {
		s.run("move", "data", "--pool", "second")
		pv := s.Bound("data")
		require.NoError(t, os.RemoveAll(s.Volume(pv).Status.Path))
		require.Error(t, canMount(a, pv))
		s.Diagnosis("localpath failover -n "+s.Name+" data", "-n", s.Name, "pvc/data")
	}

	lose()
	s.run("failover", "data")
	s.awaitServed(a, "old")
	require.NoError(t, canMount(a, s.Bound("data")))
	s.run("purge", "data", "--replicas")
	s.awaitNothingLeft()

	t.Log("Deleting a claim whose data is lost keeps the last copy.")
	lose()
	pv := s.Bound("data")
	s.Remove(&h.Claim{ObjectMeta: s.Meta("data")})
	s.AwaitGone(pv)
	s.Diagnosis("localpath failover volume/" + pv.Name)
	s.run("failover", "volume/"+pv.Name, "--force")
	s.Listed("Unowned")
	s.run("import", pv.Name)
	s.awaitServed(a, "old")
}
