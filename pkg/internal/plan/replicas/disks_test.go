package replicas

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// The objects are from a backup of etcd, taken while the source fed its standby. The source has been fenced since.
func TestAFencedReplicaIsSucceededOnlyByTheFollowerThatItsDiskNames(t *testing.T) {
	standby, moved := standbyOn("b", 0, 10), standbyOn("c", 0, 20)
	moved.Spec.Members = 0

	successor := func(groupOnDisk string, followers ...*api.LocalPathReplica) *api.LocalPathReplica {
		source := copyOn("a", api.RoleServing, 0)
		source.Spec.Group = standby.Spec.Group
		source.Status = api.ReplicaStatus{Role: api.RoleFenced, Group: groupOnDisk, Instant: atSecond(20)}
		f := Facts{Replicas: slices.Concat([]*api.LocalPathReplica{source}, followers), Node: func(string) NodeState { return Ready }}

		step := Decide(f)
		require.Equal(t, Update, step.Action)
		f.Replicas[0] = step.Replica
		return f.choose().target
	}

	require.Same(t, moved, successor("of c", standby, moved))
	require.Nil(t, successor("of c", standby), "the standby lacks what was written during the move")
	require.Nil(t, successor("", standby), "the source has handed over to nobody")
	require.Nil(t, successor("a", standby), "the disk does not know")
	require.Same(t, standby, successor("of b", standby, moved))
}

func TestAFenceOnAFullDiskKeepsTheGroupThatItWasOrderedWith(t *testing.T) {
	source := copyOn("a", api.RoleFenced, 0)
	source.Spec.Held, source.Spec.Group, source.Status.Group = true, "of b", source.Spec.ID
	require.Equal(t, "of b", followDisk(source).Replica.Spec.Group)
}

func TestAFailoverThatOnlyTheDiskKnowsOfIsNoHandOver(t *testing.T) {
	source := copyOn("a", api.RoleServing, 0)
	source.Status = api.ReplicaStatus{Role: api.RoleFenced, Group: "of b", Diverged: true}
	require.True(t, followDisk(source).Replica.Spec.Diverged)
}
