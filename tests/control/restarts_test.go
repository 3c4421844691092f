package control_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAControllerThatIsStartingDoesNotAskForCRDsThatAreThere(t *testing.T) {
	s, controller, _ := startWithSnapshots(t)
	snapshot := s.Snapshot("s", "data", "required")
	s.Taken("s")

	// The claims are seen long before the snapshots can be.
	controller.Kill()
	s.Claim("restored", "localpath", "1Mi", h.From("VolumeSnapshot", "s"))
	reached, release := controller.Hold("GET .*/volumesnapshots$")
	controller.Start()
	reached()
	// Silence is the subject. No Event can be awaited, since the reconciler of claims may itself be waiting for the held list.
	time.Sleep(3 * time.Second)
	release()

	s.Bound("restored")
	require.NotContains(t, s.Kubectl(t, "-n", s.Name, "get", "events"), "install the VolumeSnapshot CRDs")
	s.Remove(snapshot)
}

func TestACloneThatCannotFitIsRefusedOnce(t *testing.T) {
	s, controller, m := start(t, 200*h.MiB)
	pv, proof := seeded(t, s, m, "source")
	require.NoError(t, os.WriteFile(proof, make([]byte, 40*h.MiB), 0o600))

	claim := s.Claim("clone", "localpath-strict", "16Mi", h.From("PersistentVolumeClaim", "source"))
	s.Event("clone", `refused the volume: .*40(\.\d+)?Mi.*16Mi`)
	var refused api.LocalPathVolume
	s.Read(t, objectOf(claim).Name, &refused)
	require.Equal(t, api.ReasonTooSmall, refused.Status.Reason)

	// A new controller finds the same refusal, and says it again in place of trying again.
	controller.Kill()
	s.Kubectl(t, "-n", s.Name, "delete", "events", "--all")
	controller.Start()
	s.Event("clone", "refused the volume")
	require.Len(t, controller.Requests("POST .*/localpathvolumes$"), 2, "one for %s, and one for the clone", pv.Name)
}
