package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// source is the data that a claim is to be filled from.
type source struct {
	volume.Source

	what string
	// of is the handle of a snapshot's volume, if that is known.
	of     string
	nodeID string
	status api.DataStatus
	// backup is set in place of nodeID.
	backup *api.Backup
}

// sourceOf returns the claim's data source under either of its two fields, or nil.
func sourceOf(claim *corev1.PersistentVolumeClaim) *corev1.TypedObjectReference {
	if old := claim.Spec.DataSource; old != nil && claim.Spec.DataSourceRef == nil {
		return &corev1.TypedObjectReference{APIGroup: old.APIGroup, Kind: old.Kind, Name: old.Name}
	}
	return claim.Spec.DataSourceRef
}

func isClaim(ref *corev1.TypedObjectReference) bool {
	return ref.Kind == "PersistentVolumeClaim" && ptr.Deref(ref.APIGroup, "") == ""
}

func isSnapshot(ref *corev1.TypedObjectReference) bool {
	return ref.Kind == "VolumeSnapshot" && ptr.Deref(ref.APIGroup, "") == snapshotv1.GroupName
}

// isPopulated reports whether filling the claim is a volume populator's work.
func (req *request) isPopulated() bool {
	ref := sourceOf(req.claim)
	return ref != nil && !isClaim(ref) && !isSnapshot(ref)
}

// findSource returns the zero source for a claim that has none.
func (r *reconciler) findSource(ctx context.Context, req *request) (found source, err error) {
	// A template's data source only seeds a new replica, so the backup of a lost one comes first.
	found, err = r.findBackupToRestore(ctx, req)
	if found.backup == nil && err == nil {
		found, err = r.findBackupOfLost(ctx, req)
	}
	ref := sourceOf(req.claim)
	if ref == nil || found.backup != nil || err != nil {
		return found, err
	}

	namespace := ptr.Deref(ref.Namespace, req.claim.Namespace)
	switch {
	case namespace != req.claim.Namespace:
		err = fmt.Errorf("is in namespace %s, but the claim is in %s: "+
			"have the cluster's admin run localpath clone, or import a snapshot of it under a VolumeSnapshotContent here", namespace, req.claim.Namespace)
	case isClaim(ref):
		found, err = r.findSourceClaim(ctx, namespace, ref.Name)
	default:
		found, err = r.findSourceSnapshot(ctx, namespace, ref.Name)
	}

	found.what = ref.Kind + " " + ref.Name
	if err == nil {
		err = cmp.Or(found.check(req.spec), r.followSourceForMover(ctx, req, found))
	}
	if err != nil {
		return source{}, fmt.Errorf("the data source, %s, %w", found.what, err)
	}
	return found, nil
}

func (s source) check(spec volume.Spec) error {
	block := s.status.Form == string(volume.Block)
	switch {
	case s.status.Phase != api.PhaseReady:
		return fmt.Errorf("is not ready on its node (%s %s)", s.status.Phase, s.status.Message)
	case block != spec.Block:
		return fmt.Errorf("has volume mode %s, but the claim asks for %s: ask for the same", volume.ModeName(block), volume.ModeName(spec.Block))
	case !spec.Holds(s.status.Size.Value()):
		return fmt.Errorf("has size %s, but the claim asks for %s: ask for at least as much", &s.status.Size, volume.FormatSize(spec.Size))
	}
	return nil
}

var errNoObject = errors.New("is not known to be on any node")

func (r *reconciler) findSourceClaim(ctx context.Context, namespace, name string) (source, error) {
	claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, namespace, name)
	if claim == nil || claim.DeletionTimestamp != nil {
		return source{}, errors.New("does not exist, or is being deleted")
	}
	pv := cluster.Peek[corev1.PersistentVolume](ctx, r.View, claim.Spec.VolumeName)
	switch {
	case pv == nil:
		return source{}, errors.New("is not ready: it is not bound yet")
	case pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID:
		return source{}, fmt.Errorf("names PV %s, which is not bound to that very claim (UID %s)", pv.Name, claim.UID)
	case kube.HandleOf(pv) == "":
		return source{}, fmt.Errorf("is of another driver than %s (class %q): copy its data with a pod", volume.DriverName, pv.Spec.StorageClassName)
	}
	object := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(kube.HandleOf(pv)))
	if object == nil && topology.IDOf(pv) != "" {
		// The lifecycle is about to rebuild it.
		return source{}, errStarting
	}
	if object == nil {
		return source{}, errNoObject
	}
	from := volume.Source{Volume: volume.ID(object.Spec.Handle)}
	return source{Source: from, nodeID: kube.NodeIDOf(object), status: object.Status.DataStatus}, nil
}

// errStarting is no news for the user: the controller has yet to read something that is there.
var errStarting = errors.New("cannot be read until the controller has started")

func (r *reconciler) explainNoSnapshotAPI(ctx context.Context) error {
	installed, err := kube.HasCRDs(ctx, r, cluster.SnapshotCRDs...)
	if installed || err != nil {
		return errStarting
	}
	return errors.New("cannot be read: install the VolumeSnapshot CRDs and the snapshot-controller")
}

func (r *reconciler) findSourceSnapshot(ctx context.Context, namespace, name string) (source, error) {
	if !r.HasSnapshotAPI.Load() {
		return source{}, r.explainNoSnapshotAPI(ctx)
	}
	snapshot, _ := kube.Find[snapshotv1.VolumeSnapshot](ctx, r, namespace, name)
	// One that is being deleted stays until the claims that name it are filled.
	if snapshot == nil {
		return source{}, errors.New("does not exist")
	}
	status := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{})
	content := cluster.Peek[snapshotv1.VolumeSnapshotContent](ctx, r.View, ptr.Deref(status.BoundVolumeSnapshotContentName, ""))
	switch {
	case content != nil && !volume.IsDriver(content.Spec.Driver):
		return source{}, fmt.Errorf("is of another driver, %s, and not of %s: use a class of that driver", content.Spec.Driver, volume.DriverName)
	case content != nil && content.Spec.VolumeSnapshotRef.UID != snapshot.UID:
		return source{}, fmt.Errorf("names VolumeSnapshotContent %s, which is not bound to that very snapshot (UID %s, not %s)",
			content.Name, content.Spec.VolumeSnapshotRef.UID, snapshot.UID)
	case content != nil && content.DeletionTimestamp != nil:
		return source{}, errors.New("is being deleted")
	case content == nil || content.Status == nil || content.Status.SnapshotHandle == nil || !ptr.Deref(status.ReadyToUse, false):
		return source{}, errors.New("is not ready yet")
	}
	if b := backup.In(content); b != nil {
		return sourceOfBackup(b), nil
	}
	if _, isBackup := backup.ParseHandle(kube.GivenHandle(content)); isBackup {
		return source{}, errStarting
	}
	object := cluster.Peek[api.LocalPathSnapshot](ctx, r.View, topology.ObjectName(*content.Status.SnapshotHandle))
	if object == nil {
		return source{}, errNoObject
	}
	from := volume.Source{Snapshot: volume.ID(object.Spec.Handle)}
	return source{Source: from, of: object.Spec.SourceVolume, nodeID: kube.NodeIDOf(object), status: object.Status.DataStatus}, nil
}

// warnIfStranded tells a copy's pod that it cannot run where the copy has to lie.
func (r *reconciler) warnIfStranded(ctx context.Context, claim *corev1.PersistentVolumeClaim) {
	if claim == nil || sourceOf(claim) == nil {
		return
	}
	object := cluster.Peek[api.LocalPathVolume](ctx, r.View, handleOf(claim))
	pod := r.WaitingPod(ctx, claim)
	if object == nil || pod == nil {
		return
	}
	host, err := r.HostOf(ctx, kube.NodeIDOf(object))
	if err != nil {
		return
	}
	bar := placement.Bars(host.Node, pod)
	if bar == "" {
		return
	}

	const message = "Claim %s is copied from its data source on node %s, but pod %s cannot run there: %s. " +
		"Let the pod run on that node; or, with transfers on, move the claim with localpath move"
	r.Events.Warn(claim, "PodCannotReachSource", message, claim.Name, host.Node.Name, pod.Name, bar)
	r.Events.Warn(pod, "PodCannotReachSource", message, claim.Name, host.Node.Name, pod.Name, bar)
}

// warnIfSourcesPart reports whether the pod has another claim whose source cannot reach this node. It goes by the
// sources, since the scheduler may have selected one node for both claims for a moment.
func (a attempt) warnIfSourcesPart(ctx context.Context, host topology.Host) bool {
	if sourceOf(a.claim) == nil {
		return false
	}
	for _, req := range a.group[1:] {
		other, _ := a.findSource(ctx, req)
		if other.nodeID != "" && other.nodeID != host.ID() && !a.CanTransfer(ctx, other.nodeID, host.ID()) {
			a.Events.Warn(a.claim, "PodCannotReachSource", "This claim's data source is on node %s, "+
				"but that of claim %s, which pod %s also uses, is on node %s: turn transfers on at both, or use the two in separate pods",
				host.Node.Name, req.claim.Name, a.pod.Name, a.NodeNameOf(ctx, other.nodeID))
			return true
		}
	}
	return false
}
