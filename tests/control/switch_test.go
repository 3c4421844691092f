package control_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

const hostPathDriver = "hostpath.csi.localpath.io"

func TestTheSwitchChecksFirstAndCanBeUndone(t *testing.T) {
	const provisioner = "cluster.local/paths"
	s := newSpace(t)
	// Another test may have left the controller's Deployment with rancher's usual name.
	s.ApplyChart()
	s.StartController()
	m := s.NewMachine(100 * h.MiB)
	addConfigMap(s, "localpath-config", map[string]string{"config.yaml": "pools: {}"})
	joinWithConfigMap(m, s.Name, map[string]string{corev1.LabelHostname: s.Name})

	base := m.Pool + "/theirs"
	deployment := s.InstallRancher(base, "--provisioner-name", provisioner)
	class := &storagev1.StorageClass{}
	class.Name = s.Class(nil, func(class *storagev1.StorageClass) {
		class.Provisioner, class.AllowVolumeExpansion = provisioner, nil
		class.Labels = map[string]string{"objectset.rio.cattle.io/hash": "1f"}
	})
	hostPath := s.RancherPV("host-path", class.Name, base, s.Name)
	local := s.RancherPV("local", class.Name, base, s.Name, func(pv *corev1.PersistentVolume) {
		pv.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: pv.Spec.HostPath.Path}}
	})
	proofs := []string{seed(t, hostPath.Spec.HostPath.Path), seed(t, local.Spec.Local.Path)}
	requireInstall := func(replicas int32, expands bool) {
		t.Helper()
		s.Read(t, deployment.Name, deployment)
		s.Read(t, class.Name, class)
		require.Equal(t, replicas, *deployment.Spec.Replicas)
		require.Equal(t, expands, class.AllowVolumeExpansion != nil)
	}

	t.Log("One PV that cannot be adopted stops the switch before it changes anything.")
	stray := s.RancherPV("stray", class.Name, "/elsewhere", s.Name)
	_, err := s.CLI("adopt", "--from-rancher")
	require.Regexp(t, "(?s)"+stray.Name+": its directory /elsewhere/.* is not inside a pool.*Nothing has been changed", err)
	s.Remove(&h.Claim{ObjectMeta: s.Meta("stray")})
	s.Remove(stray)
	require.Regexp(t, "(?s)mount "+base+".*copy ConfigMap.*serve StorageClass.*to 0.*as it is", s.Localpath("adopt", "--from-rancher", "--dry-run"))
	requireInstall(1, false)
	require.NoDirExists(t, base+"/.localpath")

	require.Contains(t, s.Localpath("adopt", "--from-rancher"), "delete deployment/local-path-provisioner configmap/local-path-config")
	s.Localpath("adopt", "--from-rancher")
	requireInstall(0, true)
	require.Empty(t, class.Labels)
	require.Equal(t, hostPathDriver, s.Bound("host-path").Spec.CSI.Driver)
	require.Equal(t, h.DriverName, s.Bound("local").Spec.CSI.Driver)

	s.Claim("new", class.Name, "1Mi", h.On(s.Name))
	s.Claim("new-local", class.Name, "1Mi", h.On(s.Name), h.Annotated("volumeType", "local"))
	require.Equal(t, hostPathDriver, s.Bound("new").Spec.CSI.Driver)
	require.Equal(t, h.DriverName, s.Bound("new-local").Spec.CSI.Driver)
	s.Volume(s.Bound("new-local"))
	proofs = append(proofs, seed(t, s.Volume(s.Bound("new")).Status.Path))

	s.Localpath("adopt", "--undo")
	requireInstall(1, false)
	require.Equal(t, local.Spec.Local, s.Bound("local").Spec.Local)
	require.NotNil(t, s.Bound("new-local").Spec.Local)
	for name, proof := range map[string]string{"host-path": proofs[0], "new": proofs[2]} {
		pv := s.Bound(name)
		require.Equal(t, proof, pv.Spec.HostPath.Path+"/proof")
		require.Equal(t, provisioner, pv.Annotations["pv.kubernetes.io/provisioned-by"])
		require.Equal(t, corev1.PersistentVolumeReclaimDelete, pv.Spec.PersistentVolumeReclaimPolicy)
	}
	for _, proof := range proofs {
		require.FileExists(t, proof)
	}
	require.Empty(t, s.Kubectl(t, "get", "localpathvolumes", "-o", "name"))
}

func TestANodeThatIsTooOldIsNamedAndAskedForNothing(t *testing.T) {
	s, _, m, _ := startRancherMode(t)
	class := s.Class(nil, h.OfRancher)
	theirs := s.RancherPV("theirs", class, m.Pool+"/fast", s.Name)
	seed(t, theirs.Spec.HostPath.Path)
	h.Eventually(t, func(c *assert.CollectT) {
		_, err := s.CLI("adopt", theirs.Name, "--dry-run")
		assert.NoError(c, err)
	})

	m.Kill()
	s.Kubectl(t, "patch", "localpathnode", m.ID, "--subresource=status", "--type=merge", "-p", `{"status":{"protocol":null}}`)
	_, err := s.CLI("adopt", theirs.Name)
	require.ErrorContains(t, err, "the driver on node "+m.Node.Name+" is too old")
	s.Claim("new", class, "1Mi", h.On(m.Node.Name))
	s.Event("new", "NodeTooOld.*node "+m.Node.Name+" is too old.*upgrade daemonset/localpath-node")
	require.Empty(t, s.Kubectl(t, "get", "localpathvolumes", "-o", "name"))

	m.Start()
	require.Equal(t, hostPathDriver, s.Bound("new").Spec.CSI.Driver)
}

func TestAVolumeThatFormat1AdoptedIsGivenRanchersBehaviour(t *testing.T) {
	s, _, m, _ := startRancherMode(t)

	// Format 1 left a PV with the first driver name in a class of rancher's.
	class := s.Class(nil)
	s.Claim("data", class, "1Mi", h.On(m.Node.Name))
	pv := s.Bound("data")
	require.Equal(t, h.DriverName, pv.Spec.CSI.Driver)
	proof := seed(t, s.Volume(pv).Status.Path)
	s.Remove(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: class}})
	s.Class(nil, h.OfRancher, func(theirs *storagev1.StorageClass) { theirs.Name = class })

	s.Follow("docs/switch.md", "localpath adopt --keep-ownership", "local-path", class)
	pv = s.Bound("data")
	require.Equal(t, hostPathDriver, pv.Spec.CSI.Driver)
	require.FileExists(t, proof)

	s.Remove(&h.Claim{ObjectMeta: s.Meta("data")})
	s.AwaitGone(pv)
	require.NoFileExists(t, proof)
}
