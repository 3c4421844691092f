package e2e_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestReadWriteManyBringsEveryPodToTheVolumesNode(t *testing.T) {
	s := parallel(t)
	class := s.Class(map[string]string{"readWriteMany": "true", "keepDeleted": "1h"})
	s.Claim("data", class, "8Mi", func(claim *h.Claim) { claim.Spec.AccessModes[0] = corev1.ReadWriteMany })
	s.Pod("first", h.Using("data"), h.Preferring(n1))
	first := s.Running("first")
	s.In("first", "echo kept >/data/proof")

	elsewhere := map[string]string{n1: n2, n2: n1}[first.Spec.NodeName]
	second := requireProof(s, "second", h.Preferring(elsewhere))
	require.Equal(t, first.Spec.NodeName, second.Spec.NodeName)
	s.In("second", "echo too >/data/more")
	require.Equal(t, "too", s.In("first", "cat /data/more"))

	t.Log("The claim comes back from the trash with its access mode.")
	pv := s.Bound("data")
	s.Kubectl(t, "-n", s.Name, "delete", "pods,pvc", "--all", "--timeout", h.Patience.String())
	s.AwaitGone(pv)
	s.Listed("data .*Trashed")
	s.Localpath("undelete", "-n", s.Name, "data")
	require.Equal(t, pv.Spec.AccessModes, s.Bound("data").Spec.AccessModes)

	shortName, _, _ := strings.Cut(elsewhere, ".")
	require.Contains(t, s.Localpath("move", "-n", s.Name, "data", "--to", shortName, "--dry-run"), "of node "+elsewhere)
}
