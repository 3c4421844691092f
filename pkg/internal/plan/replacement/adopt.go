package replacement

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/convert"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/protocol"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

func (p Planner) planAdopt(ctx context.Context, plan *Plan, reserve bool) error {
	old := plan.Old
	if kube.HandleOf(old) != "" {
		plan.say("is localpath's already")
		return nil
	}

	host, err := rancher.Locate(ctx, p.Cache, old)
	if err != nil {
		return err
	}
	if p.Foresee != nil {
		host, err = p.Foresee(host)
		if err != nil {
			return err
		}
	}

	if err := checkAdoptable(old, host); err != nil {
		return err
	}

	plan.Adoption, err = rancher.Adoption(host, old)
	if err != nil {
		return err
	}
	if reserve {
		plan.Adoption.Spec.Request.SizeLimit = string(volume.LimitPreferred)
	}

	volumeType := rancher.TypeOf(old)
	if volumeType.KeepsOwnership() {
		plan.Adoption.Spec.Request.Recipe.KeepOwnership = true
	}

	plan.start()
	plan.New.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{
		CSI: &corev1.CSIPersistentVolumeSource{Driver: volumeType.Driver(), VolumeHandle: plan.Adoption.Spec.Handle},
	}
	volumeType.Record(plan.New)
	metav1.SetMetaDataAnnotation(&plan.New.ObjectMeta, volumehelpers.AnnDynamicallyProvisioned, volume.DriverName)
	topology.IdentityOf(host.Node).Pin(plan.New, p.Affinity)

	plan.say("takes %s on node %s as it is", kube.HostPathOf(old), host.Node.Name)
	return nil
}

func checkAdoptable(pv *corev1.PersistentVolume, host topology.Host) error {
	for _, mode := range pv.Spec.AccessModes {
		if mode != corev1.ReadWriteOnce && mode != corev1.ReadWriteOncePod {
			return kube.Refuse("it has access mode %s, and may be used from several nodes: localpath adopts only ReadWriteOnce and ReadWriteOncePod", mode)
		}
	}

	if _, err := volume.ParseMountOptions(pv.Spec.MountOptions); err != nil {
		return kube.Refuse("%w", err)
	}

	if err := protocol.Check(host.Disks); err != nil {
		return kube.Refuse("%w", err)
	}
	return nil
}

// SetVolume completes an adoption's PV from its node's report.
func (p *Plan) SetVolume(object *api.LocalPathVolume) error {
	sameNode := kube.NodeIDOf(object) == kube.NodeIDOf(p.Adoption)
	if !sameNode || object.Status.Path != kube.HostPathOf(p.Old) {
		return kube.Refuse("a volume of this name exists at %s on node %s", object.Status.Path, object.Spec.NodeName)
	}

	p.New.Spec.CSI.VolumeAttributes = convert.PVOf(object, volume.SubPath{}).Spec.CSI.VolumeAttributes
	return nil
}

func (p Planner) planKeepOwnership(ctx context.Context, plan *Plan) error {
	host, err := p.hostOfOurs(ctx, plan.Old)
	if err != nil {
		return err
	}

	if plan.Old.Spec.CSI.Driver == volume.HostPathDriverName {
		plan.say("keeps its owners and modes already")
		return nil
	}
	if kube.IsBlock(plan.Old.Spec.VolumeMode) {
		plan.say("is a block volume, which has no files to keep the owners of")
		return nil
	}

	volumeType, err := p.formerType(ctx, plan.Old)
	if err != nil {
		return err
	}
	if volumeType == rancher.Local {
		plan.say("is of rancher's type local, which has always been given fsGroup, so it stays as it is")
		return nil
	}

	if err := protocol.Check(host.Disks); err != nil {
		return kube.Refuse("%w", err)
	}

	plan.start()
	plan.New.Spec.CSI.Driver = volume.HostPathDriverName
	rancher.HostPath.Record(plan.New)
	plan.say("is no longer given fsGroup; modes that kubelet has changed already stay changed")
	return nil
}

// formerType returns the type that a PV of ours had, or would have had, under rancher's provisioner.
func (p Planner) formerType(ctx context.Context, pv *corev1.PersistentVolume) (rancher.VolumeType, error) {
	recorded := rancher.RecordedType(pv)
	if recorded != "" {
		return recorded, nil
	}

	// Format 1 recorded it only in the journal of the adoption.
	stored, err := kube.Find[corev1.ConfigMap](ctx, p.Server, p.Namespace, JournalName(api.OperationAdopt, pv.Name))
	if err != nil {
		return "", err
	}
	if stored != nil {
		journal := ReadJournal(stored)
		if journal.Damage == nil {
			return rancher.TypeOf(journal.Old), nil
		}
	}

	class, err := kube.Find[storagev1.StorageClass](ctx, p.Cache, "", pv.Spec.StorageClassName)
	if class == nil {
		return rancher.HostPath, err
	}
	return rancher.TypeFor(class, nil), nil
}
