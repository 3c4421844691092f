package control_test

import (
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestASubPathExprIsNeverReadFromANamesake(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	s.Claim("data", s.Class(map[string]string{"subPathExpr": "$(POD_NAME)"}), "1Mi", h.On(m.Node.Name))
	pv := s.Bound("data")
	pod := s.Pod("pod", h.Using("data"), h.Needing("never", "scheduled"))
	values := pv.Spec.CSI.VolumeAttributes
	values["csi.storage.k8s.io/pod.namespace"], values["csi.storage.k8s.io/pod.name"], values["csi.storage.k8s.io/pod.uid"] = s.Name, "pod", "earlier"
	_, err := m.Driver().NodePublishVolume(t.Context(), &csi.NodePublishVolumeRequest{
		VolumeId: pv.Name, VolumeContext: values, VolumeCapability: h.Kind{}.Capability(), TargetPath: filepath.Join(m.Dir, "pods", "earlier", pv.Name, "mount"),
	})
	h.RequireCode(t, err, codes.InvalidArgument, "with UID earlier, but the pod of that name has UID "+string(pod.UID))
	require.Empty(t, h.Run(t, "ls", "-A", s.Volume(pv).Status.Path))
}
