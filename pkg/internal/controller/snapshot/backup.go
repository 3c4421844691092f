package snapshot

import (
	"context"
	"errors"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/controller/stores"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/series"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// A backup begins as a snapshot whose node also uploads it. Then its description is written on the content, and the
// local copy is deleted. From there on the content alone stands for it.

// errQueued marks a snapshot that has only to wait.
var errQueued = errors.New("it waits")

func phaseOf(problem error) api.Phase {
	if errors.Is(problem, errQueued) {
		return api.PhaseUnavailable
	}
	return api.PhaseRefused
}

// publicHandle is the one that the content gets.
func publicHandle(object *api.LocalPathSnapshot) string {
	if object.Spec.Backup != nil {
		return backup.HandleFor(object).String()
	}
	return object.Spec.Handle
}

func isBackup(c *content) bool {
	_, is := backup.ParseHandle(kube.GivenHandle(c))
	return is
}

func needsNoCopy(c *content) bool {
	return c.Spec.Source.SnapshotHandle != nil || backup.In(c) != nil
}

// backupFor refuses what is known to fail, before any pod is paused for it.
func (r reconciler) backupFor(ctx context.Context, node *api.LocalPathNode, req request) (*api.BackupRequest, error) {
	if err := protocol.CheckBackups(node); err != nil {
		return nil, err
	}
	if _, err := backup.ReadStore(ctx, r.Server, r.Namespace, req.Store); err != nil {
		return nil, err
	}
	if err := r.checkNoneUploads(ctx, node.Name, req); err != nil {
		return nil, err
	}

	source := cluster.Peek[api.LocalPathVolume](ctx, r.View, topology.ObjectName(req.source))
	if source == nil {
		return nil, errNotYet
	}
	ref := source.Spec.Claim
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, r, ref.Namespace, ref.Name)
	if claim == nil {
		return nil, errors.Join(err, fmt.Errorf("volume %s has no claim, under whose name its backup could be found again", req.source))
	}
	asked := &api.BackupRequest{Store: req.Store, Name: req.name, Claim: backup.ClaimOf(claim)}
	if pv := cluster.Peek[corev1.PersistentVolume](ctx, r.View, claim.Spec.VolumeName); pv != nil {
		asked.Origin = backup.OriginOf(pv).Volume
	}
	return asked, nil
}

// checkNoneUploads keeps a store that is away from filling a pool with local copies.
func (r reconciler) checkNoneUploads(ctx context.Context, nodeID string, req request) error {
	for _, other := range r.SnapshotsOn(ctx, nodeID) {
		isAlike := other.Spec.Backup != nil && other.Spec.Backup.Store == req.Store && other.Spec.SourceVolume == req.source
		isUnderWay := other.Status.Phase == api.PhaseCopying || other.Status.Phase == api.PhaseUnavailable
		if other.Spec.Handle != req.handle && isAlike && isUnderWay && other.Spec.Order == nil && other.Status.Backup == nil {
			return fmt.Errorf("%w for an earlier backup of its claim to reach store %s: see kubectl get localpathsnapshot %s -o yaml",
				errQueued, req.Store, other.Name)
		}
	}
	return nil
}

// tendBackup asks for the tasks that an upload depends on, or leaves behind.
func (r reconciler) tendBackup(ctx context.Context, object *api.LocalPathSnapshot, contents []content, facts []lifecycle.Content) error {
	switch {
	case object.Spec.Backup == nil:
		return nil
	case len(contents) == 0 && len(facts) > 0 && facts[0].Released && facts[0].Deletes && object.Spec.Order == nil:
		writer := r.Logging("Asked to delete a backup", "its group was deleted before it had a content of its own")
		return stores.Forget(ctx, writer, backup.HandleFor(object))
	case object.Status.Reason == api.ReasonStoreNew && object.Spec.Order == nil:
		if refusal, err := r.whyNotNew(ctx, object); refusal != "" || err != nil {
			return err
		}
		return stores.Init(ctx, r.Logging("Asked to set up a store", "it has no catalogue, and no backup is known in it"), object)
	}
	return nil
}

// whyNotNew is "" unless a store with no catalogue is known to have had one.
func (r reconciler) whyNotNew(ctx context.Context, object *api.LocalPathSnapshot) (string, error) {
	store, err := backup.ReadStore(ctx, r.Server, r.Namespace, object.Spec.Backup.Store)
	if err != nil {
		return "", err
	}
	var contents snapshotv1.VolumeSnapshotContentList
	if err := r.List(ctx, &contents, client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	}

	for _, held := range backup.Ready(contents.Items) {
		if held.Location == store.Location() {
			return fmt.Sprintf("Node %s finds store %s empty, but VolumeSnapshotContent %s is of a backup there, so nothing is written: "+
				"mount the store on that node. If it has been wiped, its backups are lost: delete them, or use another prefix",
				object.Spec.NodeName, store, held.Content.Name), nil
		}
	}
	return "", nil
}

func (r reconciler) reportBackup(ctx context.Context, c *content, object *api.LocalPathSnapshot) error {
	status := object.Status
	_, gone := r.lostAt(ctx, object)
	switch {
	case isReleased(c) && object.Spec.Backup != nil && !isBackup(c):
		return r.releaseBackup(ctx, c, backup.HandleFor(object))
	case !isReleased(c) && c.Spec.Source.SnapshotHandle == nil && backup.In(c) == nil && status.Backup != nil:
		return r.reportStored(ctx, c, status.Backup)
	case isReleased(c) || needsNoCopy(c):
		_, err := r.withoutCopy(ctx, []content{*c})
		return err
	}

	if err := r.reportInstant(ctx, c, object); err != nil {
		return err
	}
	switch {
	case gone:
		return r.reportError(ctx, c, api.PhaseUnavailable, fmt.Sprintf("Node %s is gone, and had not finished the upload: "+
			"if it will not return, delete this backup", object.Spec.NodeName))
	case status.Reason == api.ReasonStoreNew:
		return r.reportNewStore(ctx, c, object)
	case status.Phase == api.PhaseRefused || status.Phase == api.PhaseUnavailable:
		return r.reportError(ctx, c, status.Phase, problemOf(object))
	}
	return r.reportCopying(ctx, c, object)
}

// reportInstant does not wait for the upload: some operators keep their database frozen until they see the handle and the time.
func (r reconciler) reportInstant(ctx context.Context, c *content, object *api.LocalPathSnapshot) error {
	if object.Status.Taken == nil {
		return nil
	}
	return r.changeStatus(ctx, c, func(next *snapshotv1.VolumeSnapshotContentStatus) {
		next.SnapshotHandle, next.CreationTime = new(publicHandle(object)), new(object.Status.Taken.UnixNano())
	})
}

// reportNewStore is silent while the catalogue is being made.
func (r reconciler) reportNewStore(ctx context.Context, c *content, object *api.LocalPathSnapshot) error {
	problem, err := r.whyNotNew(ctx, object)
	if err != nil {
		return err
	}
	if task := cluster.Peek[api.LocalPathStoreTask](ctx, r.View, stores.InitName(object.Spec.Backup.Store)); task != nil && problem == "" {
		problem = task.Status.Message
	}
	if problem == "" {
		return nil
	}
	return r.reportError(ctx, c, api.PhaseUnavailable, problem)
}

// reportStored describes the backup before it calls it ready, since the description is what a restore goes by.
func (r reconciler) reportStored(ctx context.Context, c *content, b *api.Backup) error {
	handle := backup.HandleOf(b).String()
	if err := r.changeStatus(ctx, c, func(next *snapshotv1.VolumeSnapshotContentStatus) { next.SnapshotHandle = &handle }); err != nil {
		return err
	}

	if backup.In(c) == nil && b.Torn != "" {
		r.warnIfTorn(snapshotOf(c), api.DataStatus{Atomic: new(false), Torn: b.Torn})
	}
	ref := c.Spec.VolumeSnapshotRef
	snapshot, err := kube.Find[snapshotv1.VolumeSnapshot](ctx, r, ref.Namespace, ref.Name)
	if err != nil {
		return err
	}
	err = kube.Change(ctx, r, c, func() {
		if snapshot != nil && snapshot.UID == ref.UID {
			series.CopyMarks(&c.ObjectMeta, snapshot)
		}
		backup.Note(&c.ObjectMeta, b)
		metav1.SetMetaDataLabel(&c.ObjectMeta, backup.HandleLabel, backup.LabelFor(b.Snapshot))
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, volumesnapshot.AtomicAnnotation, fmt.Sprint(b.Torn == ""))
	})
	if err != nil {
		return err
	}
	if err := r.tell(ctx, c, volumesnapshot.News{Phase: api.PhaseReady, Torn: b.Torn != "", Message: b.Torn}); err != nil {
		return err
	}

	return r.changeStatus(ctx, c, func(next *snapshotv1.VolumeSnapshotContentStatus) {
		next.ReadyToUse, next.Error, next.RestoreSize, next.CreationTime = new(true), nil, &b.Size, new(b.Taken.UnixNano())
	})
}

// withoutCopy serves the contents of a backup that no node is uploading.
func (r reconciler) withoutCopy(ctx context.Context, contents []content) (again time.Duration, err error) {
	for i := range contents {
		c := &contents[i]
		handle, isBackup := backup.ParseHandle(kube.GivenHandle(c))
		switch {
		case !isBackup:
		case isReleased(c):
			err = errors.Join(err, r.releaseBackup(ctx, c, handle))
		case backup.In(c) != nil:
			err = errors.Join(err, r.reportStored(ctx, c, backup.In(c)))
		default:
			again, err = time.Second, errors.Join(err, r.find(ctx, c, handle))
		}
	}
	return again, err
}

// find looks in the store for the backup of a content that an admin has written.
func (r reconciler) find(ctx context.Context, c *content, handle backup.Handle) error {
	task, err := stores.Find(ctx, r.Logging("Asked to look a backup up", "its content has no description"), handle)
	switch {
	case task == nil || task.Status.Ended == nil:
		return err
	case len(task.Status.Backups) > 0 && backup.HandleOf(&task.Status.Backups[0]) == handle:
		return r.reportStored(ctx, c, &task.Status.Backups[0])
	case task.Status.Message != "":
		return r.reportError(ctx, c, api.PhaseUnavailable, fmt.Sprintf("Node %s: %s", task.Status.NodeName, task.Status.Message))
	}
	return r.reportError(ctx, c, api.PhaseUnavailable, fmt.Sprintf("Store %[1]s has no whole backup with the handle %[2]s: "+
		"see localpath backups --store %[1]s -o wide", handle.Store, handle))
}
