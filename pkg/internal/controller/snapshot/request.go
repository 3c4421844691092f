package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// errNotYet is no news for the user: what is missing has most likely just been made.
var errNotYet = errors.New("not seen yet")

// groupPatience is how long the members of a group may take to appear.
const groupPatience = time.Minute

func handleFor(snapshot types.UID) string { return "snapshot-" + string(snapshot) }

// objectFor returns the object that a content stands for, or what keeps it from having one.
func (r reconciler) objectFor(ctx context.Context, handle string, c *content) (*api.LocalPathSnapshot, error) {
	id := kube.NodeIDOf(c)
	switch {
	case isBackup(c):
		// Its upload has to go on, so the whole request is made again.
	case id != "":
		spec := api.DataSpec{Handle: handle, Stage: api.StageBound, PoolUUID: c.Annotations[poolUUIDAnnotation]}
		return r.newObject(ctx, id, api.SnapshotSpec{DataSpec: spec}), nil
	case isTaken(c):
		return nil, fmt.Errorf("no snapshot has the handle %q: correct it, or label the VolumeSnapshotContent with "+
			"%s=<the id of the node that holds it>", handle, api.NodeIDLabel)
	case isReleased(c):
		return nil, errors.New("it was deleted before it was taken")
	}

	source := ptr.Deref(c.Spec.Source.VolumeHandle, "")
	id, err := r.nodeOf(ctx, source)
	if err != nil {
		return nil, err
	}
	settings, err := r.settingsOf(ctx, ptr.Deref(c.Spec.VolumeSnapshotClassName, ""))
	if err != nil {
		return nil, err
	}
	group, err := r.namedGroupOf(ctx, c)
	if err != nil {
		return nil, err
	}
	return r.requestFor(ctx, id, request{
		handle: handle, source: source, name: c.Spec.VolumeSnapshotRef.Name, SnapshotParameters: settings, group: group,
		isTaken: isTaken(c), isForRollback: r.isForRollback(ctx, c),
	})
}

// isForRollback goes by the controller's own request, since anyone can write the label.
func (r reconciler) isForRollback(ctx context.Context, c *content) bool {
	ref := c.Spec.VolumeSnapshotRef
	own, _ := kube.Find[snapshotv1.VolumeSnapshot](ctx, r, ref.Namespace, ref.Name)
	if own == nil || own.Labels[volumesnapshot.RollbackLabel] == "" {
		return false
	}
	var requests api.LocalPathRollbackList
	return r.List(ctx, &requests) == nil && slices.ContainsFunc(requests.Items, func(request api.LocalPathRollback) bool {
		return string(request.UID) == own.Labels[volumesnapshot.RollbackLabel] && request.Status.Ended == nil
	})
}

// request is a snapshot that is yet to be taken.
type request struct {
	volume.SnapshotParameters
	handle, source string
	// name is that of its VolumeSnapshot, or "".
	name  string
	group *api.SnapshotGroup
	// isTaken is set for a backup whose instant has been reported. Its copy is never made again.
	isTaken, isForRollback bool
}

func (r reconciler) requestFor(ctx context.Context, nodeID string, req request) (*api.LocalPathSnapshot, error) {
	node := cluster.Peek[api.LocalPathNode](ctx, r.View, nodeID)
	if node == nil {
		return nil, fmt.Errorf("%w, since no node serves id %s, which holds the volume", errQueued, nodeID)
	}
	if err := protocol.Check(node); err != nil {
		return nil, fmt.Errorf("%w, since %w", errQueued, err)
	}

	spec := api.SnapshotSpec{
		DataSpec:     api.DataSpec{Handle: req.handle, Stage: api.StageRequested},
		SourceVolume: req.source, RequireAtomic: req.RequireAtomic, Group: req.group,
		ShortLived: req.Store != "" || req.isForRollback,
	}
	if req.isTaken {
		spec.Stage = api.StageBound
	}

	if req.Store != "" {
		var err error
		spec.Backup, err = r.backupFor(ctx, node, req)
		if err != nil {
			return nil, err
		}
	}
	return r.newObject(ctx, nodeID, spec), nil
}

func (r reconciler) newObject(ctx context.Context, nodeID string, spec api.SnapshotSpec) *api.LocalPathSnapshot {
	spec.NodeName = r.NodeNameOf(ctx, nodeID)
	meta := metav1.ObjectMeta{Name: topology.ObjectName(spec.Handle), Labels: map[string]string{api.NodeIDLabel: nodeID}}
	return &api.LocalPathSnapshot{ObjectMeta: meta, Spec: spec}
}

// ask creates the object that objectFor or memberFor has returned.
func (r reconciler) ask(ctx context.Context, object *api.LocalPathSnapshot) error {
	decision, why := "Asked for a snapshot", "its content is yet to be taken"
	if object.Spec.Stage != api.StageRequested {
		decision, why = "Rebuilt a snapshot's object", "its content was taken, and had no object"
	}
	return r.Logging(decision, why, "node", object.Spec.NodeName).Create(ctx, object)
}

func (r reconciler) settingsOf(ctx context.Context, className string) (settings volume.SnapshotParameters, err error) {
	class := cluster.Peek[snapshotv1.VolumeSnapshotClass](ctx, r.View, className)
	if class == nil {
		return settings, fmt.Errorf("VolumeSnapshotClass %q does not exist: create it", className)
	}
	settings, err = volume.ParseSnapshotParameters(class.Parameters)
	if err != nil {
		return settings, fmt.Errorf("VolumeSnapshotClass %s: %w", className, err)
	}
	return settings, nil
}

// nodeOf returns the id of the one node that all the volumes are on.
func (r reconciler) nodeOf(ctx context.Context, handles ...string) (string, error) {
	var first *api.LocalPathVolume
	for _, handle := range handles {
		source := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(handle))
		switch {
		case source == nil:
			return "", fmt.Errorf("no volume has the handle %q", handle)
		case first == nil:
			first = source
		case kube.NodeIDOf(source) != kube.NodeIDOf(first):
			return "", fmt.Errorf("a group's volumes share one instant only on one node, but claim %s is on node %s and claim %s "+
				"on node %s: make a group of each node's claims, as localpath snapshot statefulset/NAME does",
				first.Spec.Claim.Name, first.Spec.NodeName, source.Spec.Claim.Name, source.Spec.NodeName)
		}
	}
	return kube.NodeIDOf(first), nil
}

// namedGroupOf returns the group that the content's VolumeSnapshot names in its annotation, or nil.
func (r reconciler) namedGroupOf(ctx context.Context, c *content) (*api.SnapshotGroup, error) {
	ref := c.Spec.VolumeSnapshotRef
	own, _ := kube.FindByUID[snapshotv1.VolumeSnapshot](ctx, r, ref.Namespace, ref.Name, ref.UID)
	if own == nil {
		if time.Since(c.CreationTimestamp.Time) < groupPatience {
			return nil, errNotYet
		}
		return nil, fmt.Errorf("its VolumeSnapshot %s/%s does not exist", ref.Namespace, ref.Name)
	}
	names := volumesnapshot.GroupNamedBy(own)
	if len(names) == 0 {
		return nil, nil
	}
	if !slices.Contains(names, own.Name) {
		return nil, fmt.Errorf("its annotation %s does not name it: list all members on each", volumesnapshot.GroupAnnotation)
	}

	var members, sources []string
	for _, name := range names {
		member, err := r.memberNamed(ctx, own, name)
		if err != nil {
			return nil, err
		}
		source, err := r.sourceOf(ctx, member)
		if err != nil {
			return nil, err
		}
		members, sources = append(members, handleFor(member.UID)), append(sources, source)
	}

	group := &api.SnapshotGroup{Handle: "group-" + kube.Digest(members...), Members: members}
	for i, handle := range members {
		other := cluster.Peek[api.LocalPathSnapshot](ctx, r.View, handle)
		if other != nil && (other.Spec.Group == nil || other.Spec.Group.Handle != group.Handle) {
			return nil, fmt.Errorf("VolumeSnapshot %s of its group was taken without it: make the whole group anew", names[i])
		}
	}
	_, err := r.nodeOf(ctx, sources...)
	return group, err
}

func (r reconciler) memberNamed(ctx context.Context, own *snapshotv1.VolumeSnapshot, name string) (*snapshotv1.VolumeSnapshot, error) {
	member, _ := kube.Find[snapshotv1.VolumeSnapshot](ctx, r, own.Namespace, name)
	class := own.Spec.VolumeSnapshotClassName
	switch {
	case member == nil && time.Since(own.CreationTimestamp.Time) < groupPatience:
		return nil, errNotYet
	case member == nil || member.DeletionTimestamp != nil:
		return nil, fmt.Errorf("VolumeSnapshot %s of its group does not exist: make the whole group anew", name)
	case !slices.Equal(volumesnapshot.GroupNamedBy(member), volumesnapshot.GroupNamedBy(own)):
		return nil, fmt.Errorf("VolumeSnapshot %s has the group %v, and this one %v: give all the same annotation %s",
			name, volumesnapshot.GroupNamedBy(member), volumesnapshot.GroupNamedBy(own), volumesnapshot.GroupAnnotation)
	case class != nil && ptr.Deref(member.Spec.VolumeSnapshotClassName, *class) != *class:
		return nil, fmt.Errorf("VolumeSnapshot %s of its group has another class than %s: give all the same", name, *class)
	}
	return member, nil
}

// sourceOf returns the handle of the volume that a VolumeSnapshot is to be of.
func (r reconciler) sourceOf(ctx context.Context, snapshot *snapshotv1.VolumeSnapshot) (string, error) {
	name := ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, "")
	claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, snapshot.Namespace, name)

	var handle string
	if claim != nil {
		handle = kube.HandleOf(cluster.Peek[corev1.PersistentVolume](ctx, r.View, claim.Spec.VolumeName))
	}
	if handle == "" {
		return "", fmt.Errorf("claim %q of its group is not bound to a volume of %s: leave that claim out", name, volume.DriverName)
	}
	return handle, nil
}
