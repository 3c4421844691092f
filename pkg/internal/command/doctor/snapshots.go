package doctor

import (
	"cmp"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// snapshotPatience is how long a snapshot-controller that runs may take to touch a new snapshot.
const snapshotPatience = time.Minute

func (e *exam) examineSnapshots(wanted func(name string) bool) {
	for i := range e.Snapshots {
		snapshot := &e.Snapshots[i]
		if wanted(snapshot.Name) && e.mayBeOurs(snapshot) {
			e.say(subjectOf(Snapshot, snapshot), e.judgeSnapshot(snapshot)...)
			e.count(Snapshot, subjectOf(Snapshot, snapshot))
		}
	}
}

// mayBeOurs is false only for a snapshot that is known to be another driver's.
func (e *exam) mayBeOurs(snapshot *snapshotv1.VolumeSnapshot) bool {
	content := e.ContentOf(snapshot)
	source := e.claimNamed(snapshot.Namespace, ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, ""))
	if source != nil && e.isOurs(source) {
		return true
	}
	if content != nil {
		return volume.IsDriver(content.Spec.Driver) || e.LocalSnapshotOf(content) != nil
	}

	for _, class := range e.SnapshotClasses {
		if class.Name == ptr.Deref(snapshot.Spec.VolumeSnapshotClassName, "") {
			return volume.IsDriver(class.Driver)
		}
	}
	return source == nil
}

func (e *exam) judgeSnapshot(snapshot *snapshotv1.VolumeSnapshot) []verdict {
	content := e.ContentOf(snapshot)
	if b := backup.In(content); b != nil && volumesnapshot.IsReady(snapshot) {
		return e.judgeBackup(b)
	}
	object := e.LocalSnapshotOf(content)
	if object != nil {
		verdicts := e.judgeSnapshotData(object)
		if len(verdicts) > 0 {
			return verdicts
		}
	}

	status := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{})
	ready := ptr.Deref(status.ReadyToUse, false)
	failure := status.Error
	if failure == nil && content != nil && content.Status != nil {
		failure = content.Status.Error
	}

	switch {
	case snapshot.DeletionTimestamp != nil:
		return e.underWay("it is being deleted")
	case ready && object != nil:
		return nil
	case failure != nil:
		return blocks("it has failed: %s", ptr.Deref(failure.Message, "no reason is given")).
			fixedBy("do what that says").alone()
	case content == nil && !ready && e.Now.Sub(snapshot.CreationTimestamp.Time) > snapshotPatience:
		return blocks("no snapshot-controller has made a VolumeSnapshotContent for it").
			fixedBy("run Kubernetes' snapshot-controller, which is no part of localpath").alone()
	case ready:
		return e.underWay("no node has been asked about its data yet")
	}
	return e.underWay("it is not taken yet")
}

// judgeSnapshotData returns nothing for a snapshot that its node serves, or has not reported on.
func (e *exam) judgeSnapshotData(object *api.LocalPathSnapshot) []verdict {
	host := e.Host(kube.NodeIDOf(object), object.Spec.NodeName)
	if host.State == inventory.NodeGone {
		// Releasing the node does nothing for a snapshot.
		return blocks("node %s, which holds its data, is gone", host.Name).
			fixedBy("bring the node back, under any name").alone()
	}
	if host.State != inventory.Serving {
		return e.judgeHost(host, holdsData)
	}

	status := object.Status.DataStatus
	pool := host.PoolOf(object.Spec.DataSpec, status)
	switch {
	case pool != nil && pool.Offline != "":
		return e.judgePool(host, pool)
	case status.Reason == api.ReasonDataMissing && object.Spec.Stage != api.StageRequested:
		return blocks("its data is missing from node %s, so it cannot be restored", host.Name).
			fixedBy("take a new snapshot; the state that this one held is lost").alone()
	case status.Reason == api.ReasonDataMissing:
		return blocks("it has failed, since its source's data is missing from node %s", host.Name).
			fixedBy("mend the source's claim; localpath doctor on that says how").alone()
	case status.Phase == api.PhaseRefused && object.Spec.Group != nil:
		return blocks("its group has failed on node %s: %s", host.Name, status.Message).
			fixedBy("correct what the node names; then delete the group's snapshots and take it again, as it is not tried again").alone()
	case status.Phase == api.PhaseRefused && !status.Reason.MayPass():
		return blocks("it has failed on node %s: %s", host.Name, status.Message).
			fixedBy("correct what the node names; then delete this snapshot and take another, as it is not tried again").alone()
	case status.Reason == api.ReasonStoreNew:
		return nil // Its content tells whether that is a fault.
	case status.Reason != "":
		return e.judgeReason(host, status).alone()
	case !ptr.Deref(status.Atomic, true):
		return open("it is torn, so a database may not recover from it: %s", cmp.Or(status.Torn, "its volume was in use")).alone()
	case status.Phase == api.PhaseCopying && object.Spec.Backup != nil && object.Status.Taken != nil:
		return open("it is being uploaded: %d%% is done", status.Progress).alone()
	case status.Phase == api.PhaseCopying:
		return open("it is being copied: %d%% is done", status.Progress).alone()
	}
	return nil
}
