package replica

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster/clustertest"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

func TestAStandbyLeavesANodeOnlyForALastingReason(t *testing.T) {
	const grace = time.Hour
	type place struct {
		node    *corev1.Node
		disks   *api.LocalPathNode
		standby *api.LocalPathReplica
	}
	ago := func(d time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(-d)) }
	downFor := func(d time.Duration) func(place) {
		return func(p place) {
			p.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: ago(d)}}
		}
	}
	unfitFor := func(d time.Duration) func(place) {
		return func(p place) {
			p.standby.Status.Problem = &api.ReplicaProblem{Message: "the pool is full"}
			p.standby.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionFalse, LastTransitionTime: ago(d)}}
		}
	}

	for name, c := range map[string]struct {
		change func(place)
		leaves bool
	}{
		"all is well":            {func(place) {}, false},
		"a reboot":               {downFor(time.Minute), false},
		"a node that stays down": {downFor(2 * grace), true},
		"a drain":                {func(p place) { p.disks.Spec.Draining = true }, true},
		"its pool is closed":     {func(p place) { p.disks.Spec.ClosedPools = []string{"own"} }, true},
		"another pool is closed": {func(p place) { p.disks.Spec.ClosedPools = []string{"other"} }, false},
		"a new problem":          {unfitFor(time.Minute), false},
		"a lasting problem":      {unfitFor(2 * grace), true},
		"its pool is gone": {func(p place) {
			unfitFor(time.Minute)(p)
			p.disks.Status.Pools = nil
		}, true},
	} {
		p := place{standby: replicas.New("n2", api.Replica{PoolUUID: "own-uuid"})}
		p.node, p.disks = clustertest.Host("n2")
		p.disks.Status.Pools = []api.Pool{{Name: "other", UUID: "other-uuid"}, {Name: "own", UUID: "own-uuid"}}
		c.change(p)

		r := reconciler{View: clustertest.View(p.node, p.disks)}
		assert.Equal(t, c.leaves, r.shouldLeave(t.Context(), p.standby, grace), name)
	}
}

func TestAPolicyThatCannotBeReadGivesNoStandbyUp(t *testing.T) {
	annotated := func(value string) world {
		pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"localpath.io/standby": value}}}
		return world{pvs: []*corev1.PersistentVolume{pv}}
	}
	policy, isKnown := policyOf(annotated("true"))
	assert.True(t, isKnown)
	assert.True(t, policy.WantsStandby())

	_, isKnown = policyOf(annotated("ture"))
	assert.False(t, isKnown, "a misspelt annotation")

	object := &api.LocalPathVolume{}
	_, isKnown = policyOf(world{data: object})
	assert.False(t, isKnown, "a PV that is being replaced")

	object.Spec.Orphaned = true
	policy, isKnown = policyOf(world{data: object})
	assert.True(t, isKnown, "a PV that is gone for good")
	assert.False(t, policy.WantsStandby())
}
