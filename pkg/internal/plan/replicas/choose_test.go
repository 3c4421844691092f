package replicas

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// copyOn returns a replica of volume v whose node has answered. Its pool is named like its node.
func copyOn(nodeID string, role api.Role, epoch int64) *api.LocalPathReplica {
	r := New(nodeID, api.Replica{ID: nodeID, Handle: "v", PoolUUID: nodeID, Role: role, Epoch: epoch})
	r.Spec.NodeName, r.Status = nodeID, api.ReplicaStatus{Role: role, Epoch: epoch}
	return r
}

func atSecond(second int64) *metav1.Time { return &metav1.Time{Time: time.Unix(second, 0)} }

// standbyOn is in a group that is named like its node.
func standbyOn(nodeID string, epoch, second int64) *api.LocalPathReplica {
	r := copyOn(nodeID, api.RoleFollowing, epoch)
	r.Spec.Group, r.Spec.Members, r.Status.Instant = "of "+nodeID, 1, atSecond(second)
	return r
}

// servedFromA has a volume that was last served on node a. The nodes that are not listed are Ready.
func servedFromA(epoch int64, nodes map[string]NodeState, all ...*api.LocalPathReplica) Facts {
	data := &Data{NodeID: "a", Spec: api.DataSpec{PoolUUID: "a"}, Status: api.DataStatus{Phase: api.PhaseReady, PoolUUID: "a", Epoch: epoch}}
	return Facts{Data: data, Replicas: all, PVs: []PV{{Place: data.place(), Epoch: epoch}}, Node: func(id string) NodeState { return nodes[id] }}
}

// A standby's node can come back after another has been given its place.
func TestOfTwoStandbysEachVolumeOfAPodTakesTheSame(t *testing.T) {
	chosen := func(sibling *api.LocalPathReplica, one, other *api.LocalPathReplica) string {
		var targets []string
		for _, pair := range [][]*api.LocalPathReplica{{one, other}, {other, one}} {
			f := servedFromA(0, map[string]NodeState{"a": Gone}, copyOn("a", api.RoleServing, 0), pair[0], pair[1])
			if sibling != nil {
				f.Siblings = append(f.Siblings, sibling)
			}
			targets = append(targets, f.choose().target.Spec.NodeName)
		}
		require.Equal(t, targets[0], targets[1], "the order of their names has decided")
		return targets[0]
	}
	require.Equal(t, "b", chosen(nil, standbyOn("b", 0, 20), standbyOn("c", 0, 10)))
	require.Equal(t, "c", chosen(nil, standbyOn("b", 0, 10), standbyOn("c", 0, 10)))

	superseded := copyOn("a", api.RoleFenced, 0)
	superseded.Spec.Handle, superseded.Spec.Group, superseded.Spec.Diverged = "other", "of c", true
	require.Equal(t, "c", chosen(superseded, standbyOn("b", 0, 20), standbyOn("c", 0, 10)), "the other volume has gone there already")
}

func TestWhatASilentNodeOnceSaidLetsNoReplicaTakeOver(t *testing.T) {
	// The objects are from a backup of etcd. Node a has been promoted since, as the epoch of its follower shows.
	stale, follower := standbyOn("a", 0, 10), copyOn("b", api.RoleFollowing, 1)
	follower.Status.Instant = atSecond(20)
	whyNot := func(state NodeState, request api.ReplicaRequest) string {
		f := servedFromA(1, map[string]NodeState{"a": state}, stale, follower)
		f.Data.Status.Phase, f.Data.Status.Reason = api.PhaseUnavailable, api.ReasonPoolOffline
		return f.WhyNot(follower, request)
	}
	require.Contains(t, whyNot(NotReady, api.RequestPromote), "may still be written to")
	require.Empty(t, whyNot(NotReady, api.RequestForcePromote))
	require.Empty(t, whyNot(OutOfService, api.RequestPromote))
	require.Empty(t, whyNot(Ready, api.RequestPromote))
}

func TestAnAdminsFailoverKeepsAPodsVolumesOnOneNode(t *testing.T) {
	moved, fellow := standbyOn("c", 0, 20), standbyOn("c", 0, 20)
	moved.Spec.Members, fellow.Spec.Members, fellow.Spec.ID, fellow.Spec.Handle = 0, 0, "fellow", "other"
	f := servedFromA(0, map[string]NodeState{"a": NotReady}, copyOn("a", api.RoleServing, 0), standbyOn("b", 0, 10), moved)
	f.Siblings = []*api.LocalPathReplica{fellow}
	require.Equal(t, "c", f.Best().Spec.NodeName)

	fellow.Status.Instant = nil
	require.Equal(t, "b", f.Best().Spec.NodeName, "the other volume's last pass had not ended")
}
