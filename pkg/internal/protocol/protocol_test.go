package protocol_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
)

func TestANodeIsGivenOnlyWorkThatItCanDo(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*api.NodeStatus)
		// Each is part of that check's error, or "" if the check passes.
		protocol, transfers, backups string
	}{
		"able":          {func(*api.NodeStatus) {}, "", "", ""},
		"old":           {func(s *api.NodeStatus) { s.Protocol = 0 }, "n1 is too old", "n1 is too old", "n1 is too old"},
		"newer":         {func(s *api.NodeStatus) { s.Protocol++ }, "later release", "later release", "later release"},
		"windows":       {func(s *api.NodeStatus) { s.OS = "windows" }, "", "runs Windows", "runs Windows"},
		"transfers off": {func(s *api.NodeStatus) { s.Transfers.Address = "" }, "", "transfers.enabled", ""},
		"no restic":     {func(s *api.NodeStatus) { s.HasRestic = false }, "", "", "has no restic"},
	} {
		t.Run(name, func(t *testing.T) {
			node := &api.LocalPathNode{Spec: api.NodeSpec{NodeName: "n1"}}
			node.Status = api.NodeStatus{OS: "linux", Protocol: api.Protocol, HasRestic: true}
			node.Status.Transfers.Address = "192.0.2.1:9809"
			c.change(&node.Status)

			requireOutcome(t, c.protocol, protocol.Check(node))
			requireOutcome(t, c.transfers, protocol.CheckTransfers(node))
			requireOutcome(t, c.backups, protocol.CheckBackups(node))
		})
	}
}

func requireOutcome(t *testing.T, want string, err error) {
	t.Helper()
	if want == "" {
		require.NoError(t, err)
		return
	}
	require.ErrorContains(t, err, want)
}
