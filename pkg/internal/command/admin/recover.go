package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/inventory"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// recovery is one volume on its way back to a claim.
type recovery struct {
	Admin

	volume inventory.Volume
	key    client.ObjectKey
	// pvName is the name that the PV will have.
	pvName string
	// former is the claim that a deleted volume had, if that is known.
	former backup.Manifest
}

// Recover gives a volume that is Unowned or Trashed a PV and a claim. The claim's name may differ from its old one.
// A claim that names this very volume and has lost its PV is bound again.
func (a Admin) Recover(ctx context.Context, v inventory.Volume, claim client.ObjectKey) error {
	host, err := replacement.HostOf(ctx, a, v.NodeID)
	if err != nil {
		return err
	}
	if err := protocol.Check(host.Disks); err != nil {
		return err
	}

	r := &recovery{Admin: a, volume: v, key: claim, pvName: topology.ObjectName(v.Name)}
	if err := r.check(ctx, host.Node); err != nil {
		return err
	}

	a.Say("%s: %s on node %s gets claim %s", v.Name, v.Path, host.Node.Name, claim)
	if a.DryRun {
		return nil
	}

	object, err := r.awaitObject(ctx, host.Disks)
	if err != nil {
		return err
	}

	pv, err := r.pvFor(ctx, object)
	if err != nil {
		return err
	}

	topology.IdentityOf(host.Node).Pin(pv, a.Affinity)
	r.former, _ = backup.ParseManifest(object.Status.Recipe.ClaimManifest)
	if policy, err := volume.PolicyOf(r.former.Policy); err == nil && len(r.former.Policy) > 0 {
		pv.Annotations = policy.WriteTo(pv.Annotations)
	}
	if len(r.former.AccessModes) > 0 {
		pv.Spec.AccessModes = r.former.AccessModes
	}
	return r.bind(ctx, pv)
}

// awaitObject has the node report the volume, out of the trash if need be.
func (r *recovery) awaitObject(ctx context.Context, node *api.LocalPathNode) (object *api.LocalPathVolume, err error) {
	wanted := convert.NewVolume(r.volume.Name, node, api.StageBound)
	wanted.Spec.Claim = api.ObjectReference{Namespace: r.volume.Namespace, Name: r.volume.Claim}

	undelete := wanted.DeepCopy()
	undelete.Spec.Stage = api.StageRequested
	undelete.Spec.Request = convert.RequestOf(volume.Spec{Layout: volume.DefaultLayout(), Undelete: r.volume.Incarnation})

	inTrash := r.volume.State == inventory.Trashed
	forNode := Waiting("the driver on node %s", node.Spec.NodeName)
	err = r.Until(ctx, func() error {
		object, err = kube.Find[api.LocalPathVolume](ctx, r, "", wanted.Name)
		switch {
		case err != nil:
			return err
		case object == nil && inTrash:
			return cmp.Or(r.Create(ctx, undelete.DeepCopy()), forNode)
		case object == nil:
			return cmp.Or(r.Create(ctx, wanted.DeepCopy()), forNode)
		case kube.NodeIDOf(object) != node.Name && object.Spec.Orphaned && object.Status.Reason == api.ReasonDataMissing:
			// It is from before a move.
			return cmp.Or(kube.Remove(ctx, r, object), forNode)
		case object.Spec.Order != nil || object.Status.Phase == "":
			return forNode
		case object.Status.Phase == api.PhaseRefused:
			refusal := fmt.Errorf("node %s refused: %s", object.Spec.NodeName, object.Status.Message)
			return errors.Join(refusal, kube.Remove(ctx, r, object))
		case object.Status.Phase != api.PhaseReady:
			return Waiting("node %s: %s", object.Spec.NodeName, object.Status.Message)
		case object.Status.Recipe == nil:
			return Waiting("the controller to confirm that no PV names the volume")
		}
		return nil
	})
	return object, err
}

// pvFor takes its policies from the volume's class. Without that class, the PV is Retain.
func (r *recovery) pvFor(ctx context.Context, object *api.LocalPathVolume) (*corev1.PersistentVolume, error) {
	recipe := *object.Status.Recipe
	class, err := kube.Find[storagev1.StorageClass](ctx, r, "", recipe.Class)
	if err != nil {
		return nil, err
	}

	pv := convert.PVOf(object, convert.SubPathOf(recipe))
	pv.Name = r.pvName
	pv.Spec.StorageClassName = recipe.Class
	pv.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: r.key.Namespace, Name: r.key.Name}

	ours := placement.ParseClass(class)
	if ours != nil && ours.Invalid == nil {
		pv.Annotations = ours.Settings.Policy.Annotations()
		pv.Spec.MountOptions = class.MountOptions
		pv.Spec.PersistentVolumeReclaimPolicy = ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
	}
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, volumehelpers.AnnDynamicallyProvisioned, volume.DriverName)

	// A volume that has never had fsGroup is not given it now. A record of format 1 does not say, but its class does.
	if recipe.KeepOwnership || rancher.GetsFSGroupWrongly(pv, class) {
		pv.Spec.CSI.Driver = volume.HostPathDriverName
		rancher.HostPath.Record(pv)
	}
	return pv, nil
}

// bind makes the claim first: it names its PV, so it waits, and a StatefulSet cannot put an empty one in its place.
func (r *recovery) bind(ctx context.Context, pv *corev1.PersistentVolume) error {
	err := r.Create(ctx, r.claimFor(pv))
	if client.IgnoreAlreadyExists(err) != nil {
		return err
	}

	claim, err := r.ownClaim(ctx)
	if claim == nil {
		return cmp.Or(err, fmt.Errorf("claim %s was deleted meanwhile: run the same command again", r.key))
	}

	// Kubernetes binds a Lost claim again only to a PV that has its UID, and any claim only to a PV that suits it.
	pv.Spec.ClaimRef.UID = claim.UID
	pv.Spec.StorageClassName = volumehelpers.GetPersistentVolumeClaimClass(claim)
	pv.Spec.AccessModes = claim.Spec.AccessModes
	if err := r.Create(ctx, pv); err != nil {
		return err
	}
	return r.Until(ctx, func() error { return r.checkBound(ctx) })
}

func (r *recovery) claimFor(pv *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.key.Namespace, Name: r.key.Name, Labels: r.former.Labels, Annotations: r.former.Annotations},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName:       r.pvName,
			StorageClassName: &pv.Spec.StorageClassName,
			VolumeMode:       pv.Spec.VolumeMode,
			AccessModes:      pv.Spec.AccessModes,
			Resources:        corev1.VolumeResourceRequirements{Requests: pv.Spec.Capacity},
		},
	}
}

func (r *recovery) checkBound(ctx context.Context) error {
	pv, pvErr := kube.Find[corev1.PersistentVolume](ctx, r, "", r.pvName)
	claim, claimErr := kube.Find[corev1.PersistentVolumeClaim](ctx, r, r.key.Namespace, r.key.Name)
	if pv == nil || claim == nil {
		return cmp.Or(pvErr, claimErr, fmt.Errorf("PV %s or claim %s was deleted before they were bound", r.pvName, r.key))
	}

	if kube.AreBound(pv, claim) {
		return nil
	}
	return cmp.Or(kube.Poke(ctx, r, claim), Waiting("claim %s to be Bound", r.key))
}
