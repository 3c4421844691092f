package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/evacuation"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

func (w *world) evacuation(t *testing.T, node string) evacuation.Evacuation {
	t.Helper()
	e, err := evacuation.Find(t.Context(), w.client(), node, api.EvacuationSpec{Node: node})
	require.NoError(t, err)
	return e
}

func TestAnEvacuationMovesEachThingOnceAndWhatIsDownFirst(t *testing.T) {
	w := newWorld()
	w.addSnapshot("nightly", "data", "n1")
	w.addClaim("idle", "n1")
	w.addClaim("elsewhere", "n2")
	w.addSnapshot("left", "elsewhere", "n1")
	moves, err := w.evacuation(t, "n1").Plan(t.Context(), w.planner(), nil)
	require.NoError(t, err)

	var handles [][]string
	for _, move := range moves {
		handles = append(handles, move.Handles)
	}
	require.Equal(t, [][]string{{"pv-idle"}, {"snapshot-left"}, {"pv-data", "pv-wal", "snapshot-nightly"}}, handles)
	assert.Equal(t, "n2", moves[1].Spec.Node, "a snapshot follows its volume")
}

func TestANodeCanGoOnlyIfNothingWouldBeLostWithIt(t *testing.T) {
	fencedCopy := func(w *world) {
		replica := api.Replica{ID: "old", Handle: "pv-data", Role: api.RoleFenced}
		w.disks["n2"].Status.Replicas = []api.ReplicaOnDisk{{Replica: replica, Claim: claimRef("data"), Pool: "default"}}
	}
	divergedCopy := func(role api.Role) func(*world) {
		return func(w *world) {
			fencedCopy(w)
			onDisk := &w.disks["n2"].Status.Replicas[0]
			onDisk.Role = role
			add(w, replicas.New("id-n2", onDisk.Replica)).Spec.Diverged = true
		}
	}
	for name, c := range map[string]struct {
		change  func(*world)
		blocker string
	}{
		"nothing":                            {func(*world) {}, ""},
		"an outdated copy":                   {fencedCopy, ""},
		"a volume":                           {func(w *world) { w.addClaim("late", "n2") }, "shop/late is still here"},
		"a snapshot":                         {func(w *world) { w.addSnapshot("left", "data", "n2") }, "left is still here"},
		"a pool that is away":                {func(w *world) { w.disks["n2"].Status.Pools[0].Offline = "no disk" }, "is not known"},
		"a silent node":                      {func(w *world) { w.nodes["n2"].Status.Conditions = nil }, "no longer serves"},
		"a fenced copy that has diverged":    {divergedCopy(api.RoleFenced), "may have writes which the volume lacks"},
		"a following copy that has diverged": {divergedCopy(api.RoleFollowing), "may have writes which the volume lacks"},
		"the last copy": {func(w *world) {
			fencedCopy(w)
			w.nodes["n1"].Status.Conditions = nil
		}, "no other that is Ready"},
	} {
		w := newWorld()
		c.change(w)
		verdict, err := w.evacuation(t, "n2").Judge(t.Context(), nil, false)
		require.NoError(t, err)
		blockers := strings.Join(verdict.Blockers, "\n")
		assert.Equal(t, c.blocker == "", blockers == "", "%s: %s", name, blockers)
		assert.Contains(t, blockers, c.blocker, name)
	}
}

func TestAnEvacuationLiftsOnlyItsOwnCordon(t *testing.T) {
	for _, wasCordoned := range []bool{false, true} {
		w := newWorld()
		w.nodes["n1"].Spec.Unschedulable = wasCordoned
		e := w.evacuation(t, "n1")
		isCordoned := func() bool {
			var node corev1.Node
			require.NoError(t, e.Get(t.Context(), client.ObjectKey{Name: "n1"}, &node))
			return node.Spec.Unschedulable
		}
		require.NoError(t, e.Cordon(t.Context()))
		require.True(t, isCordoned())
		require.NoError(t, e.Reopen(t.Context()))
		assert.Equal(t, wasCordoned, isCordoned())
	}
}
