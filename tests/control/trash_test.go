package control_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAStoppedVolumeAndAFullTrashAreNamedWithTheirCures(t *testing.T) {
	s, cgroups, disk := newSpace(t), h.NewCgroups(t, 2), h.NewDisk(t, "ext4", 512*h.MiB)
	s.StartController()
	m := s.NewMachine(h.MiB)
	m.Join(s.Name, nil, "--pool", "default="+disk.Path, cgroups.Flag())
	d, pod := m.Driver(), cgroups.Pod()
	claim := s.Claim("data", s.Class(map[string]string{"keepDeleted": "1d"}), "16Mi", h.On(s.Name), h.Annotated("team", "shop"))
	pv := s.Bound("data")
	s.Merge(claim, `{"metadata":{"labels":{"added":"later"}}}`)

	target := d.Publish(h.VolumeOf(pv), pod.Mounting)
	writer := pod.Command("sh", "-c", `for n in $(seq 105); do head -c 4M /dev/zero; sleep 0.01; done >"$0/file"`, target)
	require.NoError(t, writer.Start())
	t.Cleanup(pod.End)
	s.Event("data", "StoppedOverSize: .*its pods are STOPPED.*grow its claim")
	s.Diagnosis("STOPPED.*raise the claim's", "-n", s.Name, "pvc/data")
	s.Listed("data .*StoppedOverSize")
	s.Merge(claim, `{"spec":{"resources":{"requests":{"storage":"425Mi"}}}}`)
	require.NoError(t, writer.Wait())
	d.Unpublish(h.VolumeOf(pv), target)

	trash := func() {
		s.Kubectl(t, "-n", s.Name, "delete", "pvc", "data")
		s.Diagnosis("in its trash, of which the deleted claim " + s.Name + "/data .*localpath purge " + pv.Name)
	}
	trash()
	s.Localpath("undelete", "-n", s.Name, "data")
	var back h.Claim
	s.Read(t, "data", &back)
	require.Equal(t, []string{"later", "shop"}, []string{back.Labels["added"], back.Annotations["team"]})

	h.Eventually(t, func(c *assert.CollectT) {
		output, _ := s.CLI("ls")
		assert.NotContains(c, output, "Trashed")
	})
	trash()
	s.Localpath("purge", pv.Name)
	h.Eventually(t, func(c *assert.CollectT) {
		_, available := h.Statfs(t, disk.Path)
		assert.Greater(c, available, 400*h.MiB)
	})
}
