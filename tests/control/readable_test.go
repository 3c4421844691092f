package control_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func awaitReady(s *h.Space, value string, objects ...string) {
	s.T.Helper()
	s.Kubectl(s.T, append([]string{"wait", "--for=condition=Ready=" + value, "--timeout=" + h.Patience.String()}, objects...)...)
}

func TestKubectlWaitsForObjectsToBeReady(t *testing.T) {
	d := startDatabase(t, false)
	d.write("old")
	snapshot := d.snapshot("pod/db")[0]
	_, object := d.Taken(snapshot)
	volume := "localpathvolume/" + d.volumes[0].Name
	awaitReady(d.Space, "True", "localpathnode/"+d.machine.ID, volume, "localpathsnapshot/"+object.Name)

	d.Localpath("rollback", "-n", d.Name, "data", "--to", snapshot, "--wait=false")
	awaitReady(d.Space, "True", "localpathrollback/"+d.Name+".data-rollback")

	d.machine.Kill()
	h.Run(t, "rm", "-r", d.volumes[0].Status.Path)
	d.machine.Start()
	awaitReady(d.Space, "False", volume)
	require.Equal(t, "DataMissing", d.Kubectl(t, "get", volume, "-o", "jsonpath={.status.conditions[0].reason}"))
}

func TestTheControllerLogsEachDecisionOnceWithItsReason(t *testing.T) {
	s, controller, m := start(t, 10*h.MiB)
	claim := s.Claim("data", "localpath", "1Mi", h.On(m.Node.Name))
	pv := s.Bound("data")
	s.Merge(claim, `{"spec":{"resources":{"requests":{"storage":"2Mi"}}}}`)
	s.Event("data", "VolumeResizeSuccessful")

	h.Eventually(t, func(c *assert.CollectT) {
		for decision, object := range map[string]string{
			"Bound an id to a Node":  m.ID,
			"Asked for a volume":     pv.Name,
			"Asked for a new size":   pv.Name,
			"Raised a PV's capacity": pv.Name,
			"VolumeResizeSuccessful": s.Name + "/data",
		} {
			line := regexp.MustCompile(`msg="?` + decision + `.* object=` + object + ` reason="\w`)
			assert.Len(c, line.FindAllString(controller.Log(), -1), 1, decision)
		}
	})
}
