package capacity

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const gib = volume.GiB

func classOn(pool string) *placement.Class {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "any"}, Provisioner: volume.DriverName}
	if pool != "" {
		class.Name, class.Parameters = pool, map[string]string{"pool": pool}
	}
	return placement.ParseClass(class)
}

// twoDisks has 3Gi left of pool fast's 10Gi, and 5Gi of pool bulk's 20Gi.
func twoDisks() topology.Host {
	node := &api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: "id"}}
	node.Status.Pools = []api.Pool{
		{Name: "fast", Disk: "1", Schedulable: true, Capacity: 10 * gib, Reservable: 3 * gib, Free: 3 * gib},
		{Name: "bulk", Disk: "2", Schedulable: true, Capacity: 20 * gib, Reservable: 5 * gib, Free: 5 * gib},
	}
	return topology.Host{Node: &corev1.Node{}, Disks: node}
}

func newReconciler() *Reconciler {
	return &Reconciler{refused: cache.NewExpiring(), asked: cache.NewExpiring()}
}

func TestANodeShowsItsRoomAndHoldsBackASizeForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReconciler()
		classes := []*placement.Class{classOn(""), classOn("fast"), classOn("elsewhere")}
		free := []room{{class: "any", total: 8 * gib, largest: 5 * gib}, {class: "fast", total: 3 * gib, largest: 3 * gib}}
		require.Equal(t, free, r.roomsOn(twoDisks(), classes))
		require.Zero(t, untilFirstExpiry(free))

		r.HoldBack("id", "any", 2*gib)
		r.HoldBack("other", "fast", gib)
		held := r.roomsOn(twoDisks(), classes)
		require.Equal(t, 2*gib-1, held[0].largest)
		require.Equal(t, free[1], held[1])
		require.Equal(t, holdBackTime, untilFirstExpiry(held))

		time.Sleep(holdBackTime + time.Second)
		require.Equal(t, free, r.roomsOn(twoDisks(), classes))
	})
}

func TestATemplateHasRoomOnlyWhileClaimsAskForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReconciler()
		hosts := slices.Values([]topology.Host{twoDisks()})
		classes := []*placement.Class{classOn(""), classOn("fast"), classOn("elsewhere")}
		sizes := func() (sizes []int64) {
			for _, room := range r.roomsOfNewNode(hosts, classes) {
				sizes = append(sizes, room.largest)
			}
			return sizes
		}
		require.Empty(t, sizes())

		for _, class := range classes {
			r.asked.Set(class.Name, time.Now().Add(templateLinger), templateLinger)
		}
		require.Equal(t, []int64{20 * gib, 10 * gib, volume.MaxSize}, sizes())

		r.templateRoom = gib
		require.Equal(t, []int64{gib, gib, gib}, sizes())
		time.Sleep(templateLinger + time.Second)
		require.Empty(t, sizes())
	})
}

func TestOnlyTheFirstWaitingClaimOfAClassWakesTheTemplate(t *testing.T) {
	r := newReconciler()
	waiting := &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("fast")}}
	bound, placed := waiting.DeepCopy(), waiting.DeepCopy()
	bound.Spec.VolumeName = "pv"
	placed.Annotations = map[string]string{volumehelpers.AnnSelectedNode: "n1"}

	require.Equal(t, templateKey, r.keyOfClaim(waiting))
	require.Empty(t, r.keyOfClaim(bound))
	require.Empty(t, r.keyOfClaim(placed))

	r.asked.Set("fast", time.Now().Add(time.Hour), time.Hour)
	require.Empty(t, r.keyOfClaim(waiting))
}
