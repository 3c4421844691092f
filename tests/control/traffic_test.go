package control_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

func TestANodeReceivesOnlyItsOwnObjectsAndAnIdleDriverIsSilent(t *testing.T) {
	h.Long(t)
	s, controller, other := start(t, h.GiB)
	node, traffic := s.AddWatchedMachine(s.Name+"-b", h.GiB)
	var pvs []string
	for i, machine := range []*h.Machine{node, other} {
		pvs = append(pvs, s.Bound(s.Claim(fmt.Sprint("data-", i), "localpath", "1Mi", h.On(machine.Node.Name)).Name).Name)
	}
	// This is longer than the time between a node's looks at its disks.
	h.AwaitQuiet(t, 12*time.Second, controller, node, traffic)

	require.Contains(t, traffic.Received(), pvs[0])
	require.NotContains(t, traffic.Received(), pvs[1])
	require.NotContains(t, traffic.Received(), other.Node.Name)
}
