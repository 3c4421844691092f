package replicas

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func TestTheCopyThatAMoveHasLeftIsKeptUntilItIsChecked(t *testing.T) {
	moved := time.Now()
	decide := func(after time.Duration, status api.ReplicaStatus) Step {
		target := New("there", api.Replica{ID: "new", Handle: "v", PoolUUID: "b", Role: api.RoleServing, Epoch: 1})
		target.Status = api.ReplicaStatus{Role: api.RoleServing, Epoch: 1}
		old := New("here", api.Replica{ID: "old", Handle: "v", PoolUUID: "a", Role: api.RoleFenced, KeepFor: &metav1.Duration{}})
		old.Spec.RetiredAt, old.Status = &metav1.Time{Time: moved}, status

		data := &Data{NodeID: "there", Spec: api.DataSpec{PoolUUID: "b"}, Status: api.DataStatus{Phase: api.PhaseReady, PoolUUID: "b"}}
		return Decide(Facts{
			Now: moved.Add(after), Data: data, Replicas: []*api.LocalPathReplica{target, old},
			PVs: []PV{{Place: PlaceOf(target), Epoch: 1, HasMoved: true}}, Node: func(string) NodeState { return Ready },
		})
	}
	checked := api.ReplicaStatus{Role: api.RoleFenced, Instant: &metav1.Time{Time: moved}}
	unchecked, differing := checked, checked
	unchecked.Unchecked, differing.Diverged = true, true

	require.True(t, decide(0, checked).Replica.Spec.Discard)
	require.Equal(t, Wait, decide(time.Hour, unchecked).Action)
	require.Equal(t, Wait, decide(time.Hour, api.ReplicaStatus{}).Action)
	require.True(t, decide(volume.KeepIfUnsure, unchecked).Replica.Spec.Discard)

	step := decide(volume.KeepIfUnsure, differing)
	require.True(t, step.Replica.Spec.Diverged)
	require.False(t, step.Replica.Spec.Discard)
	require.Equal(t, "CopyDiffers", step.Notice.Reason)
}
