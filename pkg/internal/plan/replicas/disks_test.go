package replicas

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// The objects are from a backup of etcd, taken while the source fed its standby. The source has been fenced since.
func TestAFencedReplicaIsSucceededOnlyByTheFollowerThatItsDiskNames(t *testing.T) {
	instant := &metav1.Time{Time: time.Now()}
	follower := func(nodeID, group string, members int32) *api.LocalPathReplica {
		r := New(nodeID, api.Replica{ID: group, Handle: "v", PoolUUID: nodeID, Role: api.RoleFollowing, Group: group, Members: members})
		r.Status = api.ReplicaStatus{Role: api.RoleFollowing, Instant: instant}
		return r
	}
	standby, moved := follower("b", "standby", 1), follower("c", "move", 0)

	successor := func(groupOnDisk string, followers ...*api.LocalPathReplica) *api.LocalPathReplica {
		source := New("a", api.Replica{ID: "old", Handle: "v", PoolUUID: "a", Role: api.RoleServing, Group: "standby"})
		source.Status = api.ReplicaStatus{Role: api.RoleFenced, Group: groupOnDisk, Instant: instant}
		f := Facts{Replicas: slices.Concat([]*api.LocalPathReplica{source}, followers), Node: func(string) NodeState { return Ready }}

		step := Decide(f)
		require.Equal(t, Update, step.Action)
		f.Replicas[0] = step.Replica
		return f.choose().target
	}

	require.Same(t, moved, successor("move", standby, moved))
	require.Nil(t, successor("move", standby), "the standby lacks what was written during the move")
	require.Nil(t, successor("", standby), "the source has handed over to nobody")
	require.Same(t, standby, successor("standby", standby, moved))
}
