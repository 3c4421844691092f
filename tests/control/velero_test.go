package control_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// Velero itself does not run. The test writes the claims and pods that its data mover does.
func TestVeleroAndTheDriversSubPath(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	d := m.Driver()

	s.Claim("nightly", s.Class(map[string]string{"subPathExpr": "$(POD_NAME)"}), "1Mi", h.On(m.Node.Name))
	pv := s.Bound("nightly")
	root := s.Volume(pv).Status.Path
	require.NoError(t, os.Mkdir(filepath.Join(root, "db-0"), 0o777))
	listing := func(name string, owners ...metav1.OwnerReference) string {
		pod := s.Pod(name, h.Using("nightly"), h.Needing("never", "scheduled"), func(pod *h.Pod) { pod.OwnerReferences = owners })
		v := h.Volume{Volume: &csi.Volume{VolumeId: pv.Name, VolumeContext: pv.Spec.CSI.VolumeAttributes}}
		target := d.Publish(v, func(request *csi.NodePublishVolumeRequest) {
			request.TargetPath = filepath.Join(m.Dir, "pods", string(pod.UID), pv.Name, "mount")
			request.VolumeContext["csi.storage.k8s.io/pod.namespace"] = s.Name
			request.VolumeContext["csi.storage.k8s.io/pod.name"] = name
			request.VolumeContext["csi.storage.k8s.io/pod.uid"] = string(pod.UID)
		})
		defer d.Unpublish(v, target)
		return h.Run(t, "ls", "-A", target)
	}

	t.Log("The mover sees every pod's directory, and any other pod only its own.")
	upload := metav1.OwnerReference{APIVersion: "velero.io/v2alpha1", Kind: "DataUpload", Name: "nightly", UID: "1", Controller: new(true)}
	require.Equal(t, "db-0", listing("nightly", upload))
	require.Empty(t, listing("db-1"))

	t.Log("A restore binds the user's claim to a PV that was made for a claim with no annotations.")
	restore := s.Claim("restore", s.Class(nil, h.Retain), "1Mi", h.On(m.Node.Name))
	restored := s.Bound("restore")
	s.Remove(restore)
	s.Claim("data", restored.Spec.StorageClassName, "1Mi", h.Annotated("localpath.io/sub-path", "pgdata"),
		func(claim *h.Claim) { claim.Spec.VolumeName = restored.Name })
	s.Merge(restored, `{"spec":{"claimRef":{"name":"data","uid":null,"resourceVersion":null}}}`)
	s.Event("data", `SubPathNotApplied: .*asks for subPath "pgdata", but pods get that of PV `+restored.Name+`, ""`)
}

func TestVelerosMoverReadsTheDirectoryThatThePodsSee(t *testing.T) {
	s, _, m := start(t, 10*h.MiB)
	s.StartSnapshotController(t)
	t.Cleanup(func() { s.Kubectl(t, "-n", s.Name, "delete", "pvc,volumesnapshots", "--all", "--timeout=3m") })
	class := s.Class(map[string]string{"subPath": "usual"})
	movers := func(claim *h.Claim) {
		claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "velero.io/v2alpha1", Kind: "DataUpload", Name: "nightly", UID: "1", Controller: new(true)}}
	}
	for name, annotation := range map[string]string{"fixed": "localpath.io/sub-path", "varying": "localpath.io/sub-path-expr"} {
		s.Claim(name, class, "1Mi", h.On(m.Node.Name), h.Annotated(annotation, "own"))
		s.Bound(name)
		s.Snapshot(name, name, "required")
		s.Claim(name+"-mover", class, "1Mi", h.On(m.Node.Name), h.From("VolumeSnapshot", name), movers)
	}
	require.Equal(t, "own", s.Bound("fixed-mover").Spec.CSI.VolumeAttributes["subPath"])
	s.Event("varying-mover", "Velero would back up the wrong directory")
}
