package moves_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestAnEjectedVolumeLeavesNoCopyBehind(t *testing.T) {
	s, a, b := start(t)
	s.Claim("moved", "localpath", "32Mi", h.On(a.name))
	s.Claim("warm", "localpath", "32Mi", h.On(a.name))
	moved, warm := s.Bound("moved").Name, s.Bound("warm").Name

	s.run("move", "moved", "--to", b.name)
	s.refused("first run localpath purge --replicas "+moved, "eject", moved)
	s.run("purge", "--replicas", moved)
	s.run("eject", moved)

	s.run("standby", "warm")
	s.refused("first run localpath standby --off -n "+s.Name+" warm", "eject", warm)
	s.run("standby", "--off", "warm")
	s.run("eject", warm)

	require.NotNil(t, s.Bound("moved").Spec.Local)
	require.NotNil(t, s.Bound("warm").Spec.Local)
	s.awaitNothingLeft()
}
