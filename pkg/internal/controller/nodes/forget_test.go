package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func TestWhenAGoneNodeMayBeForgotten(t *testing.T) {
	gone := metav1.Now()
	evacuated := api.NodeSpec{GoneSince: &gone, Closed: true}
	for name, c := range map[string]struct {
		node api.LocalPathNode
		want time.Time
	}{
		"evacuated, but there": {api.LocalPathNode{Spec: api.NodeSpec{Closed: true}}, time.Time{}},
		"evacuated":            {api.LocalPathNode{Spec: evacuated}, gone.Time},
		"not evacuated":        {api.LocalPathNode{Spec: api.NodeSpec{GoneSince: &gone}}, gone.Add(time.Hour)},
		"with a stray":         {api.LocalPathNode{Spec: evacuated, Status: api.NodeStatus{Strays: []api.Stray{{}}}}, time.Time{}},
		"with a spare copy":    {api.LocalPathNode{Spec: evacuated, Status: api.NodeStatus{Replicas: []api.ReplicaOnDisk{{}}}}, gone.Time},
	} {
		at, _ := forgettableAt(&c.node)
		assert.Equal(t, c.want, at, name)
	}
}

func TestANodeThatAnythingNamesIsKept(t *testing.T) {
	meta := metav1.ObjectMeta{Name: "object", Labels: map[string]string{api.NodeIDLabel: "id"}}
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}}
	pv.Spec.NodeAffinity = topology.ByHostname("id")
	pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Key = api.NodeIDLabel
	move := &api.LocalPathMove{ObjectMeta: metav1.ObjectMeta{Name: "move"}, Status: api.MoveStatus{To: api.MoveNode{ID: "id"}}}

	for _, object := range []client.Object{
		pv, move, &api.LocalPathVolume{ObjectMeta: meta}, &api.LocalPathSnapshot{ObjectMeta: meta}, &api.LocalPathReplica{ObjectMeta: meta},
	} {
		r := &reconciler{View: &cluster.View{Server: fake.NewClientBuilder().WithScheme(kube.Scheme()).WithObjects(object).Build()}}
		for id, want := range map[string]bool{"id": true, "other": false} {
			isNamed, err := r.isNamed(t.Context(), id)
			require.NoError(t, err)
			assert.Equal(t, want, isNamed, "%T, %s", object, id)
		}
	}
}
