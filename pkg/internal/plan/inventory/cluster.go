// Package inventory says what volumes, snapshots and pools there are, and what state each is really in. A node's last
// report outlives the node, so every report is weighed against what Kubernetes knows. It only reads.
package inventory

import (
	"cmp"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Objects are what was read from a cluster.
type Objects struct {
	// NoCRDs means that the cluster does not know localpath's kinds.
	NoCRDs bool
	// NoCSIDriver means that localpath's CSIDriver is known to be absent, as it is after an uninstall.
	NoCSIDriver bool

	LocalNodes     []api.LocalPathNode
	LocalVolumes   []api.LocalPathVolume
	LocalSnapshots []api.LocalPathSnapshot
	Replicas       []api.LocalPathReplica
	Moves          api.LocalPathMoveList

	Nodes           []corev1.Node
	CSINodes        []storagev1.CSINode
	DriverPods      []corev1.Pod
	PVs             []corev1.PersistentVolume
	VolumeSnapshots []snapshotv1.VolumeSnapshot
	Contents        []snapshotv1.VolumeSnapshotContent

	// Forbidden lists the resources that the user may not read.
	Forbidden []Resource
}

// Cluster answers questions about objects.
type Cluster struct {
	Objects

	nodes          map[string]*corev1.Node
	csiNodes       map[string]*storagev1.CSINode
	localNodes     map[string]*api.LocalPathNode
	localVolumes   map[string]*api.LocalPathVolume
	localSnapshots map[string]*api.LocalPathSnapshot
	pvs            map[string]*corev1.PersistentVolume
	contents       map[string]*snapshotv1.VolumeSnapshotContent

	driverPodsByNode map[string][]*corev1.Pod
	pvsByHandle      map[string][]*corev1.PersistentVolume
	rollbacks        map[string]string
	replicasByKey    map[string][]*api.LocalPathReplica
	replicasByGroup  map[string][]*api.LocalPathReplica
}

// New indexes the objects, which must not change afterwards.
func New(objects Objects) *Cluster {
	return &Cluster{
		Objects:        objects,
		nodes:          ByName(objects.Nodes),
		csiNodes:       ByName(objects.CSINodes),
		localNodes:     ByName(objects.LocalNodes),
		localVolumes:   ByName(objects.LocalVolumes),
		localSnapshots: ByName(objects.LocalSnapshots),
		pvs:            ByName(objects.PVs),
		contents:       ByName(objects.Contents),

		driverPodsByNode: GroupBy(objects.DriverPods, func(pod *corev1.Pod) string { return pod.Spec.NodeName }),
		pvsByHandle:      GroupBy(objects.PVs, kube.HandleOf),
		replicasByKey:    GroupBy(objects.Replicas, func(r *api.LocalPathReplica) string { return r.Labels[replicas.DataLabel] }),
		replicasByGroup:  GroupBy(objects.Replicas, func(r *api.LocalPathReplica) string { return r.Spec.Group }),
		rollbacks:        rollbacksByHandle(objects.LocalVolumes),
	}
}

func rollbacksByHandle(volumes []api.LocalPathVolume) map[string]string {
	rollbacks := map[string]string{}
	for i := range volumes {
		asked := ptr.Deref(volumes[i].Spec.Rollback, api.VolumeRollback{})
		for _, member := range asked.Members {
			rollbacks[member.Volume] = asked.Request.Name
		}
	}
	return rollbacks
}

// RollbackOf returns the name of the LocalPathRollback that holds a volume, or "".
func (c *Cluster) RollbackOf(handle string) string { return c.rollbacks[handle] }

// ByName indexes objects that have no namespace.
func ByName[T any, P kube.Object[T]](objects []T) map[string]*T {
	index := make(map[string]*T, len(objects))
	for i := range objects {
		index[P(&objects[i]).GetName()] = &objects[i]
	}
	return index
}

// GroupBy indexes objects by a key that several may have.
func GroupBy[T any, K comparable](objects []T, keyOf func(*T) K) map[K][]*T {
	groups := map[K][]*T{}
	for i := range objects {
		key := keyOf(&objects[i])
		groups[key] = append(groups[key], &objects[i])
	}
	return groups
}

// Installed reports whether localpath's CRDs and CSIDriver are both there.
func (c *Cluster) Installed() bool { return !c.NoCRDs && !c.NoCSIDriver }

// Node returns the Node with a name, or nil.
func (c *Cluster) Node(name string) *corev1.Node { return c.nodes[name] }

// PV returns the PV with a name, or nil.
func (c *Cluster) PV(name string) *corev1.PersistentVolume { return c.pvs[name] }

// PVsOf returns the PVs that have a handle.
func (c *Cluster) PVsOf(handle string) []*corev1.PersistentVolume { return c.pvsByHandle[handle] }

// LocalVolume returns the object of a volume, or nil.
func (c *Cluster) LocalVolume(handle string) *api.LocalPathVolume {
	return c.localVolumes[topology.ObjectName(handle)]
}

// ContentOf returns the content that a VolumeSnapshot is bound to or names, or nil.
func (c *Cluster) ContentOf(snapshot *snapshotv1.VolumeSnapshot) *snapshotv1.VolumeSnapshotContent {
	status := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{})
	name := cmp.Or(status.BoundVolumeSnapshotContentName, snapshot.Spec.Source.VolumeSnapshotContentName)
	return c.contents[ptr.Deref(name, "snapcontent-"+string(snapshot.UID))]
}

// LocalSnapshotOf returns the object behind a content, or nil.
func (c *Cluster) LocalSnapshotOf(content *snapshotv1.VolumeSnapshotContent) *api.LocalPathSnapshot {
	if content == nil {
		return nil
	}

	handle := cmp.Or(backup.LocalHandle(kube.GivenHandle(content)), "snapshot-"+string(content.Spec.VolumeSnapshotRef.UID))
	return c.localSnapshots[topology.ObjectName(handle)]
}
