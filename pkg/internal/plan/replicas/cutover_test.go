package replicas

import (
	"testing"

	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func TestWhatAnEarlierFailoverHasLeftStaysOutOfASwitchover(t *testing.T) {
	source, standby := copyOn("a", api.RoleServing, 1), standbyOn("b", 1, 10)
	dead := copyOn("c", api.RoleServing, 0)
	dead.Spec.Role, dead.Spec.Held, dead.Spec.Diverged, dead.Spec.Group = api.RoleFenced, true, true, "of a"
	fence := func(old *api.LocalPathReplica) Step {
		f := servedFromA(1, map[string]NodeState{"c": NotReady}, source, standby, old)
		return cutover{Facts: f, choice: choice{source: source, target: standby, epoch: 2}}.fenceOthers()
	}
	require.Zero(t, fence(dead))

	returned := fence(copyOn("c", api.RoleServing, 0)).Replica
	require.Equal(t, api.RoleFenced, returned.Spec.Role)
	require.Empty(t, returned.Spec.Group)
}

func TestAFailoverKeepsACopyThatIsLaterThanTheStandby(t *testing.T) {
	stepFor := func(second int64) Step {
		lost := copyOn("a", api.RoleServing, 1)
		lost.Spec.Role, lost.Spec.Held, lost.Spec.Diverged, lost.Spec.Group = api.RoleFenced, true, true, "of b"
		leftByMove := copyOn("c", api.RoleFenced, 0)
		leftByMove.Status.Instant = atSecond(second)

		f := servedFromA(1, map[string]NodeState{"a": Gone}, lost, standbyOn("b", 1, 10), leftByMove)
		return cutover{Facts: f, choice: f.choose()}.fenceOthers()
	}
	require.Zero(t, stepFor(9))

	kept := stepFor(11).Replica
	require.Equal(t, "c", kept.Spec.NodeName)
	require.True(t, kept.Spec.Diverged)
}
