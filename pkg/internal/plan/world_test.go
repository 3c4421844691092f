// Package plan_test puts the planners that read a whole cluster before one small cluster of plain objects.
package plan_test

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// world starts with the nodes n1, n2 and n3, which have 10, 20 and 30Gi of room.
// On n1, pod db-0 uses the claims data and wal, of 1Gi each. Its maps are by the name of the node, claim or snapshot.
type world struct {
	objects []client.Object

	nodes     map[string]*corev1.Node
	disks     map[string]*api.LocalPathNode
	volumes   map[string]*api.LocalPathVolume
	pvs       map[string]*corev1.PersistentVolume
	snapshots map[string]*api.LocalPathSnapshot
	class     *storagev1.StorageClass
	pod       *corev1.Pod
}

func newWorld() *world {
	w := &world{
		nodes: map[string]*corev1.Node{}, disks: map[string]*api.LocalPathNode{}, volumes: map[string]*api.LocalPathVolume{},
		pvs: map[string]*corev1.PersistentVolume{}, snapshots: map[string]*api.LocalPathSnapshot{},
	}
	w.class = add(w, &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "localpath"}, Provisioner: volume.DriverName})
	add(w, &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: volume.DriverName}})
	for i, name := range []string{"n1", "n2", "n3"} {
		w.addNode(name, int64(i+1)*10*volume.GiB)
	}
	w.addClaim("data", "n1")
	w.addClaim("wal", "n1")
	w.pod = w.addPod("db-0", "n1", "data", "wal")
	return w
}

func add[T client.Object](w *world, object T) T {
	w.objects = append(w.objects, object)
	return object
}

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name)}
}

func claimRef(name string) api.ObjectReference {
	return api.ObjectReference{Namespace: "shop", Name: name, UID: meta(name).UID}
}

func (w *world) addNode(name string, room int64) {
	id := "id-" + name
	w.nodes[name] = add(w, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{api.NodeIDLabel: id, corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("100")},
		},
	})
	add(w, &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: volume.DriverName, NodeID: id}}},
	})
	w.disks[name] = add(w, &api.LocalPathNode{
		ObjectMeta: metav1.ObjectMeta{Name: id}, Spec: api.NodeSpec{NodeName: name},
		Status: api.NodeStatus{OS: "linux", Protocol: api.Protocol, Transfers: api.Endpoint{Address: name + ":9809"}},
	})
	w.addPool(name, "default", room)
}

func (w *world) addPool(node, name string, room int64) {
	status := &w.disks[node].Status
	status.Pools = append(status.Pools, api.Pool{
		Name: name, UUID: node + "-" + name, Path: "/mnt/" + name, Disk: name, Condition: api.PoolOnline, Schedulable: true, Held: true,
		Total: room, Available: room, Reservable: room, Free: room,
	})
}

func readyOn(node, name string) api.DataStatus {
	return api.DataStatus{
		Phase: api.PhaseReady, Pool: "default", PoolUUID: node + "-default", Path: "/mnt/default/" + name, Form: "directory", Size: resource.MustParse("1Gi"),
	}
}

func (w *world) addClaim(name, node string) {
	handle := "pv-" + name
	add(w, &corev1.PersistentVolumeClaim{ObjectMeta: meta(name), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: handle}}).Status.Phase = corev1.ClaimBound

	object := add(w, convert.NewVolume(handle, w.disks[node], api.StageBound))
	object.Spec.Claim, object.Status.DataStatus = claimRef(name), readyOn(node, name)

	pv := add(w, convert.PVOf(object, volume.SubPath{}))
	pv.Name, pv.Spec.StorageClassName, pv.Status.Phase = handle, w.class.Name, corev1.VolumeBound
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: name, UID: meta(name).UID}
	pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	topology.IdentityOf(w.nodes[node]).Pin(pv, topology.Joined)
	w.volumes[name], w.pvs[name] = object, pv
}

// addPod adds a Ready replica of the StatefulSet db.
func (w *world) addPod(name, node string, claims ...string) *corev1.Pod {
	pod := add(w, &corev1.Pod{ObjectMeta: meta(name), Spec: corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{
		Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}})
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: "uid-db", Controller: new(true)}}
	for _, claim := range claims {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
	}
	return pod
}

func (w *world) addSnapshot(name, claim, node string) {
	handle := "snapshot-" + name
	add(w, &snapshotv1.VolumeSnapshot{
		ObjectMeta: meta(name), Status: &snapshotv1.VolumeSnapshotStatus{ReadyToUse: new(true), BoundVolumeSnapshotContentName: &handle},
	})
	content := add(w, &snapshotv1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: handle}, Status: &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: &handle, ReadyToUse: new(true)},
	})
	content.Spec.Driver = volume.DriverName
	content.Spec.VolumeSnapshotRef = corev1.ObjectReference{Namespace: "shop", Name: name, UID: meta(name).UID}

	object := add(w, &api.LocalPathSnapshot{ObjectMeta: metav1.ObjectMeta{Name: handle, Labels: map[string]string{api.NodeIDLabel: "id-" + node}}})
	object.Spec.DataSpec = api.DataSpec{Handle: handle, NodeName: node, Stage: api.StageBound}
	object.Spec.SourceVolume, object.Status.DataStatus = "pv-"+claim, readyOn(node, name)
	w.snapshots[name] = object
}

// addHostPathPod adds a pod that can write to claim data past the driver.
func (w *world) addHostPathPod() {
	source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/mnt/default/data/logs"}}
	w.addPod("sidedoor", "n1").Spec.Volumes = []corev1.Volume{{Name: "host", VolumeSource: source}}
}

func (w *world) client() client.Client {
	nodeOf := func(object client.Object) []string {
		pod, _ := object.(*corev1.Pod)
		return []string{pod.Spec.NodeName}
	}
	nameOf := func(object client.Object) []string { return []string{object.GetName()} }
	return fake.NewClientBuilder().WithScheme(kube.Scheme()).
		WithIndex(&corev1.Pod{}, "spec.nodeName", nodeOf).WithIndex(&storagev1.CSIDriver{}, "metadata.name", nameOf).
		WithObjects(w.objects...).Build()
}

// refusals are changes to a new world, each by the words with which a plan is then refused.
type refusals map[string]func(*world)

func (r refusals) check(t *testing.T, plan func(*world) error) {
	t.Helper()
	require.NoError(t, plan(newWorld()))
	for words, change := range r {
		w := newWorld()
		change(w)
		err := plan(w)
		require.ErrorContains(t, err, words)
		require.True(t, kube.IsRefusal(err), "it would be tried again: %v", err)
	}
}
