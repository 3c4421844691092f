package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/plan/standby"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func (w *world) planner() *moving.Planner {
	c := w.client()
	return &moving.Planner{Cache: c, Server: c, Namespace: "localpath-system"}
}

func moveOf(claim, node string) api.MoveSpec {
	return api.MoveSpec{Claims: []api.ObjectReference{claimRef(claim)}, Node: node}
}

func handlesOf(members []api.MoveMember) (handles []string) {
	for _, member := range members {
		handles = append(handles, member.Handle)
	}
	return handles
}

func TestAMoveTakesAlongThePodsOtherClaimsAndTheirSnapshots(t *testing.T) {
	w := newWorld()
	w.addSnapshot("nightly", "wal", "n1")
	w.addClaim("unrelated", "n1")
	plan, err := w.planner().Plan(t.Context(), moveOf("data", ""))
	require.NoError(t, err)
	assert.Equal(t, []string{"pv-data", "pv-wal", "snapshot-nightly"}, handlesOf(plan.Members))
	assert.Equal(t, "n3", plan.To.Name, "it has the most room")
	assert.Len(t, plan.Pods, 1)
}

func TestAMoveKeepsApartFromSiblingReplicas(t *testing.T) {
	w := newWorld()
	w.addPod("db-1", "n3")
	plan, err := w.planner().Plan(t.Context(), moveOf("data", ""))
	require.NoError(t, err)
	assert.Equal(t, "n2", plan.To.Name)
}

func TestTwoMovesDoNotCountOnTheSameRoom(t *testing.T) {
	w := newWorld()
	w.addClaim("other", "n1")
	w.disks["n2"].Status.Pools[0].Reservable = 5 * volume.GiB / 2
	planner := w.planner()
	_, err := planner.Plan(t.Context(), moveOf("data", "n2"))
	require.NoError(t, err)
	_, err = planner.Plan(t.Context(), moveOf("other", "n2"))
	require.ErrorContains(t, err, "no room")
}

func TestAMoveToAnotherPoolTakesOnlyTheNamedClaim(t *testing.T) {
	w := newWorld()
	w.addPool("n1", "fast", 10*volume.GiB)
	spec := moveOf("data", "")
	spec.Pool = "fast"
	plan, err := w.planner().Plan(t.Context(), spec)
	require.NoError(t, err)
	assert.Equal(t, []string{"pv-data"}, handlesOf(plan.Members))
	assert.Equal(t, "fast", plan.Members[0].To.Name)
}

func TestAMoveThatCannotEndWellIsRefused(t *testing.T) {
	taint := corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}
	refusals{
		"no room":                     func(w *world) { w.disks["n2"].Status.Pools[0].Reservable = 3 * volume.GiB / 2 },
		"is cordoned":                 func(w *world) { w.nodes["n2"].Spec.Unschedulable = true },
		"is being drained":            func(w *world) { w.disks["n2"].Spec.Draining = true },
		"runs Windows":                func(w *world) { w.disks["n2"].Status.OS = "windows" },
		"too old":                     func(w *world) { w.disks["n2"].Status.Protocol-- },
		"cannot run on node n2":       func(w *world) { w.nodes["n2"].Spec.Taints = []corev1.Taint{taint} },
		"has no pool secure":          func(w *world) { w.class.Parameters = map[string]string{"pool": "secure"} },
		"nothing would make it again": func(w *world) { w.pod.OwnerReferences = nil },
		"is taking over":              func(w *world) { w.volumes["wal"].Spec.Cutover = true },
		"PV sidedoor leads into": func(w *world) {
			pv := add(w, &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{NodeAffinity: topology.ByHostname("n1")}})
			pv.Name, pv.Spec.Local = "sidedoor", &corev1.LocalVolumeSource{Path: "/mnt/default/wal"}
		},
		"has a hostPath": (*world).addHostPathPod,
	}.check(t, func(w *world) error {
		_, err := w.planner().Plan(t.Context(), moveOf("data", "n2"))
		return err
	})
}

func TestAMoveWaitsOnlyForAReplacementThatCanEnd(t *testing.T) {
	const namespace = "localpath-system"
	w := newWorld()
	server := w.client()
	plan := func() error {
		planner := moving.Planner{Cache: server, Server: server, Namespace: namespace}
		_, err := planner.Plan(t.Context(), moveOf("data", "n2"))
		return err
	}
	entry := replacement.Entry{Old: w.pvs["data"], New: w.pvs["data"]}
	require.NoError(t, replacement.Begin(t.Context(), server, namespace, api.OperationRepin, entry))
	require.ErrorIs(t, plan(), moving.ErrUnsettled)

	journal, err := replacement.UnfinishedOf(t.Context(), server, namespace, "pv-data")
	require.NoError(t, err)
	journal.Stored.Data["replacement.json"] = "{"
	require.NoError(t, server.Update(t.Context(), journal.Stored))
	require.ErrorContains(t, plan(), "is damaged")
	assert.NotErrorIs(t, plan(), moving.ErrUnsettled)
}

func (w *world) placeStandby(t *testing.T) standby.Placement {
	t.Helper()
	companions, err := w.planner().CompanionsOf(t.Context(), []string{"pv-data"})
	require.NoError(t, err)
	placed, err := companions.Place(t.Context(), standby.Search{Handles: companions.Handles(), NotOn: []string{"id-n1"}})
	require.NoError(t, err)
	return placed
}

func TestAStandbyPrefersAnotherZoneToMoreRoom(t *testing.T) {
	w := newWorld()
	for node, zone := range map[string]string{"n1": "a", "n2": "b", "n3": "a"} {
		w.nodes[node].Labels[corev1.LabelTopologyZone] = zone
	}
	assert.Equal(t, standby.Placement{NodeID: "id-n2", Pools: map[string]string{"pv-data": "n2-default", "pv-wal": "n2-default"}}, w.placeStandby(t))
}

func TestAStandbyKeepsApartFromSiblingReplicas(t *testing.T) {
	w := newWorld()
	w.addPod("db-1", "n3")
	assert.Equal(t, "id-n2", w.placeStandby(t).NodeID)
}
