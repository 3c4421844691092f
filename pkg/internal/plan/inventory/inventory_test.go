package inventory_test

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

type objects = inventory.Objects

// healthy has node n1, whose one pool holds a volume and a snapshot of it.
func healthy() objects {
	labels := func() map[string]string { return map[string]string{api.NodeIDLabel: "id"} }
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", Labels: labels()}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}

	local := api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: "id"}, Spec: api.NodeSpec{NodeName: "n1"}}
	local.Status.Pools = []api.Pool{{Name: "default", Schedulable: true, Condition: api.PoolOnline}}

	ready := api.DataStatus{Phase: api.PhaseReady, Pool: "default"}
	object := convert.NewVolume("v", &local, api.StageBound)
	object.Spec.Claim, object.Status.DataStatus = api.ObjectReference{Namespace: "shop", Name: "data"}, ready

	snapshot := api.LocalPathSnapshot{ObjectMeta: metav1.ObjectMeta{Name: "s", Labels: labels()}}
	snapshot.Spec.Handle, snapshot.Spec.SourceVolume, snapshot.Status.DataStatus = "s", "v", ready
	content := snapshotv1.VolumeSnapshotContent{ObjectMeta: metav1.ObjectMeta{Name: "content"}}
	content.Spec.Source.SnapshotHandle = new("s")
	owner := snapshotv1.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "nightly"}}
	owner.Spec.Source.VolumeSnapshotContentName = new("content")

	return objects{
		Nodes: []corev1.Node{node}, LocalNodes: []api.LocalPathNode{local}, LocalVolumes: []api.LocalPathVolume{*object},
		PVs: []corev1.PersistentVolume{*convert.PVOf(object, volume.SubPath{})}, LocalSnapshots: []api.LocalPathSnapshot{snapshot},
		Contents: []snapshotv1.VolumeSnapshotContent{content}, VolumeSnapshots: []snapshotv1.VolumeSnapshot{owner},
	}
}

func TestStates(t *testing.T) {
	pool := func(condition api.PoolCondition, removed bool) func(*objects) {
		return func(o *objects) {
			o.LocalNodes[0].Status.Pools[0] = api.Pool{Name: "default", Offline: "why", Condition: condition, Removed: removed}
		}
	}
	all := func(state string) [3]string { return [3]string{state, state, state} }

	for name, c := range map[string]struct {
		change func(o *objects)
		// want holds the states of the pool, the volume and the snapshot.
		want [3]string
	}{
		"healthy":     {func(*objects) {}, [3]string{"Online", "Ready", "Ready"}},
		"powered off": {func(o *objects) { o.Nodes[0].Status.Conditions = nil }, all("NodeNotReady")},
		"deleted":     {func(o *objects) { o.Nodes = nil }, all("NodeGone")},
		"renamed":     {func(o *objects) { o.Nodes[0].Name = "n2" }, all("NodeRenamed")},
		"uninstalled": {func(o *objects) { o.NoCSIDriver = true }, all("NoDriver")},
		"unregistered": {func(o *objects) {
			o.CSINodes = []storagev1.CSINode{{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}}
		}, all("NoDriver")},
		"crashing": {func(o *objects) { o.DriverPods = []corev1.Pod{{Spec: corev1.PodSpec{NodeName: "n1"}}} }, all("NoDriver")},
		"taken by a namesake": {func(o *objects) {
			o.LocalNodes[0].Spec.GoneSince, o.Nodes[0].Labels[api.NodeIDLabel] = new(metav1.Now()), "other"
		}, all("NodeGone")},
		"back, unseen by the controller": {func(o *objects) {
			o.LocalNodes[0].Spec.GoneSince = new(metav1.Now())
		}, [3]string{"Online", "Ready", "Ready"}},
		"not to be seen": {func(o *objects) {
			o.Nodes, o.VolumeSnapshots = nil, nil
			o.Forbidden = []inventory.Resource{inventory.Nodes, inventory.VolumeSnapshots}
		}, [3]string{"Online", "Ready", "Ready"}},

		"stalled": {pool(api.PoolStalled, false), [3]string{"Stalled", "PoolStalled", "PoolStalled"}},
		"copied":  {pool(api.PoolFilesystemChanged, false), [3]string{"FilesystemChanged", "PoolOffline", "PoolOffline"}},
		"removed": {pool(api.PoolDiskMissing, true), [3]string{"Removed", "PoolOffline", "PoolOffline"}},
		"failing": {func(o *objects) {
			o.LocalNodes[0].Status.Failures = []api.Failure{{Pool: "default"}}
		}, [3]string{"Degraded", "Ready", "Ready"}},

		"released": {func(o *objects) {
			o.PVs[0].Status.Phase, o.VolumeSnapshots = corev1.VolumeReleased, nil
		}, [3]string{"Online", "Released", "Released"}},
		"released, but bound under another PV": {func(o *objects) {
			o.PVs = append(o.PVs, o.PVs[0])
			o.PVs[0].Status.Phase = corev1.VolumeReleased
		}, [3]string{"Online", "Ready", "Ready"}},
		"unowned on a node that is down": {func(o *objects) {
			o.LocalVolumes[0].Spec.Orphaned, o.Nodes = true, nil
		}, [3]string{"NodeGone", "Unowned", "NodeGone"}},
		"trashed on a node that is down": {func(o *objects) {
			o.LocalVolumes, o.Nodes = nil, nil
			o.LocalNodes[0].Status.Strays = []api.Stray{{Handle: "v", KeptUntil: new(metav1.Now())}}
		}, [3]string{"NodeGone", "Trashed", "NodeGone"}},
	} {
		o := healthy()
		c.change(&o)
		cluster := inventory.New(o)
		assert.Equal(t, c.want, [3]string{cluster.Pools()[0].State, cluster.Volumes()[0].State, cluster.Snapshots()[0].State}, name)
	}
}

func TestASnapshotHasItsUsersNames(t *testing.T) {
	cluster := inventory.New(healthy())
	snapshot := cluster.Snapshots()[0]
	assert.Equal(t, []string{"shop", "nightly", "data", ""}, []string{snapshot.Namespace, snapshot.Snapshot, snapshot.Source, snapshot.Claim})
	assert.EqualValues(t, 1, cluster.Pools()[0].Snapshots)
}
