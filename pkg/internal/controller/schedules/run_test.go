package schedules

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster/clustertest"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/plan/schedule"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

func jobOf(name string) *schedule.Job {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	claim.Spec.VolumeName = "pv-" + name
	return &schedule.Job{Unit: schedule.Unit{Claims: []*corev1.PersistentVolumeClaim{claim}}}
}

func TestACopyWaitsForItsVolumeAndSaysWhy(t *testing.T) {
	type place struct {
		node   *corev1.Node
		disks  *api.LocalPathNode
		object *api.LocalPathVolume
		pv     *corev1.PersistentVolume
	}
	for name, c := range map[string]struct {
		change   func(place)
		obstacle string
		isLost   bool
	}{
		"all is well":    {func(place) {}, "", false},
		"no PV":          {func(p place) { p.pv.Name = "other" }, "has no PV", false},
		"a node is down": {func(p place) { p.node.Status.Conditions = nil }, "node n1 is down", false},
		"a node is gone": {func(p place) { p.disks.Spec.GoneSince = new(metav1.Now()) }, "node n1 is down", true},
		"a cutover":      {func(p place) { p.object.Spec.Cutover = true }, "is being moved", false},
		"missing data":   {func(p place) { p.object.Status.Phase = api.PhaseRefused }, "is not ready", false},
	} {
		var p place
		p.node, p.disks = clustertest.Host("n1")
		p.object = convert.NewVolume("pv-data", p.disks, api.StageBound)
		p.object.Status.Phase = api.PhaseReady
		p.pv = convert.PVOf(p.object, volume.SubPath{})
		p.pv.Name = "pv-data"
		c.change(p)

		found := reconciler{View: clustertest.View(p.node, p.disks, p.object, p.pv)}.placeOf(t.Context(), jobOf("data"))
		assert.Equal(t, c.obstacle == "", found.Obstacle == "", "%s: %s", name, found.Obstacle)
		assert.Contains(t, found.Obstacle, c.obstacle, name)
		assert.Equal(t, c.isLost, found.IsLost, name)
	}
}

func TestAllMissedClaimsAreCountedAndTheFirstAreNamed(t *testing.T) {
	run := &schedule.Run{Jobs: []*schedule.Job{jobOf("on-time")}}
	for i := range 2 * maxMissed {
		late := jobOf(strconv.Itoa(i))
		late.Problem = "its node is down"
		run.Jobs = append(run.Jobs, late)
	}

	first, count := missedIn(run)
	assert.EqualValues(t, 2*maxMissed, count)
	require.Len(t, first, maxMissed)
	assert.Equal(t, api.MissedClaim{Namespace: "shop", Name: "0", Message: "its node is down"}, first[0])
}
