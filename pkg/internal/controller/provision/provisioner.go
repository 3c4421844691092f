package provision

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	lib "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

// pvPatience is how long a PV may take to reach the cache before it is written again.
const pvPatience = 5 * time.Second

// provisioner is what the library calls. It only writes the PV of a volume that is there, and lets go of one that is gone.
type provisioner struct {
	*reconciler

	guard *guardedClient
}

func (*provisioner) SupportsBlock(context.Context) bool { return true }

// ready returns a claim's request and object if its PV can be written now.
func (p *provisioner) ready(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*request, *api.LocalPathVolume) {
	req, err := p.parse(ctx, claim)
	_, justWritten := p.written.Get(claim.UID)
	if req == nil || err != nil || justWritten {
		return nil, nil
	}
	object := p.objectOf(ctx, req)
	if object == nil || !lifecycle.MayCommit(object) {
		return nil, nil
	}
	if lifecycle.IsCommitted(object) {
		return req, object
	}

	group := p.group(ctx, req, p.WaitingPod(ctx, claim))
	if object.Spec.NodeName != kube.SelectedNode(claim) || !p.groupIsReady(ctx, group, kube.NodeIDOf(object)) {
		return nil, nil
	}
	return req, object
}

func (p *provisioner) ShouldProvision(ctx context.Context, claim *corev1.PersistentVolumeClaim) bool {
	req, _ := p.ready(ctx, claim)
	return req != nil
}

func (p *provisioner) Provision(ctx context.Context, options lib.ProvisionOptions) (*corev1.PersistentVolume, lib.ProvisioningState, error) {
	req, object := p.ready(ctx, options.PVC)
	if req == nil {
		return nil, lib.ProvisioningFinished, &lib.IgnoredError{Reason: "the volume is not ready"}
	}

	policy, err := p.policyFor(ctx, req)
	if err != nil {
		return nil, lib.ProvisioningFinished, err
	}

	err = lifecycle.Commit(ctx, p.View, object)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil, lib.ProvisioningFinished, &lib.IgnoredError{Reason: "the volume has changed"}
	}
	if err != nil {
		return nil, lib.ProvisioningFinished, err
	}
	p.DeferredWrites.NoteBinding()
	if !ptr.Deref(object.Status.Enforced, true) {
		p.DeferredWrites.Later(func() { p.noteNotEnforced(req.claim, object) })
	}
	if !ptr.Deref(object.Status.Atomic, true) {
		if err := p.markTorn(ctx, req.claim, object.Status.Torn); err != nil {
			return nil, lib.ProvisioningFinished, err
		}
	}
	// A copy of the claim, as a backup tool makes, must not be filled from this backup too.
	filled := req.claim.DeepCopy()
	if err := kube.Change(ctx, p.View, filled, func() { delete(filled.Annotations, volumesnapshot.RestoreAnnotation) }); err != nil {
		return nil, lib.ProvisioningFinished, err
	}
	p.written.Set(req.claim.UID, true, pvPatience/2)
	pv := p.pvOf(ctx, req, object, policy)
	if request := object.Spec.Request; request != nil && request.SourceBackup != nil {
		p.noteRestore(req.claim, pv, request.SourceBackup)
	}
	return pv, lib.ProvisioningFinished, nil
}

func (p *provisioner) noteNotEnforced(claim *corev1.PersistentVolumeClaim, object *api.LocalPathVolume) {
	size := object.Status.Size
	p.Events.Note(claim, "SizeNotEnforced", "Nothing holds this volume to its size of %s, as it is a directory with no project quota in pool %s. "+
		"For a limit, use sizeLimit: preferred on a disk mounted with prjquota, or sizeLimit: required", &size, object.Status.Pool)
}

// markTorn also annotates the claim, since an Event is gone after an hour.
func (p *provisioner) markTorn(ctx context.Context, claim *corev1.PersistentVolumeClaim, why string) error {
	p.Events.Warn(claim, "CopyNotAtomic", "The copy of the data source is torn, so a database may not recover from it: %s",
		cmp.Or(why, "the source was in use while it was copied"))

	marked := claim.DeepCopy()
	return kube.Change(ctx, p.View, marked, func() { metav1.SetMetaDataAnnotation(&marked.ObjectMeta, volumesnapshot.AtomicAnnotation, "false") })
}

func (p *provisioner) pvOf(ctx context.Context, req *request, object *api.LocalPathVolume, policy volume.Policy) *corev1.PersistentVolume {
	subPath := req.subPath
	if request := object.Spec.Request; request != nil && request.SourceSnapshot != "" {
		subPath = convert.SubPathOf(request.Recipe)
	}
	pv := convert.PVOf(object, subPath)
	pv.ObjectMeta = metav1.ObjectMeta{Name: req.spec.Name, Annotations: policy.Annotations()}
	pv.Spec.AccessModes = req.claim.Spec.AccessModes
	if hasMetadata(req.claim) || policy != req.class.Settings.Policy {
		backup.NoteManifest(pv, req.claim)
	}
	if !req.class.IsRanchers() {
		pv.Spec.MountOptions = req.class.MountOptions
	}

	volumeType := req.class.VolumeType(req.claim)
	if volumeType != "" {
		volumeType.Record(pv)
	}
	if request := object.Spec.Request; request != nil {
		pv.Spec.CSI.Driver = volume.DriverFor(request.Recipe.KeepOwnership)
	}

	pv.Spec.PersistentVolumeReclaimPolicy = ptr.Deref(req.class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
	identity := topology.Identity{ID: kube.NodeIDOf(object), Name: object.Spec.NodeName}
	if host, err := p.HostOf(ctx, identity.ID); err == nil {
		identity = topology.IdentityOf(host.Node)
	}
	identity.Pin(pv, p.Affinity)
	return pv
}

func (p *provisioner) ShouldDelete(ctx context.Context, pv *corev1.PersistentVolume) bool {
	return lifecycle.MayDropPV(ctx, p.View, pv)
}

func (p *provisioner) Delete(ctx context.Context, pv *corev1.PersistentVolume) error {
	if !p.ShouldDelete(ctx, pv) {
		return &lib.IgnoredError{Reason: "the node has not deleted the data"}
	}
	p.guard.reclaimed.Store(pv.Name, pv.UID)
	return nil
}
