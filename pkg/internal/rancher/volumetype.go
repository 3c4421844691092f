package rancher

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// VolumeType is the kind of PV that rancher's provisioner writes. Kubelet applies fsGroup to one of the two.
type VolumeType string

// The values of rancher's volumeType.
const (
	HostPath VolumeType = "hostPath"
	Local    VolumeType = "local"
)

// typeAnnotation is on a PV of ours that stands in for one of rancher's.
const typeAnnotation = "localpath.io/adopted-from"

// TypeOf returns the type of a plain PV.
func TypeOf(pv *corev1.PersistentVolume) VolumeType {
	if pv.Spec.Local != nil {
		return Local
	}
	return HostPath
}

// TypeFor returns the type that rancher would give a claim with these annotations.
func TypeFor(class *storagev1.StorageClass, claimAnnotations map[string]string) VolumeType {
	named := cmp.Or(claimAnnotations["volumeType"], class.Annotations["defaultVolumeType"])
	if strings.EqualFold(named, string(Local)) {
		return Local
	}
	return HostPath
}

// RecordedType returns the type that a PV of ours stands in for, or "".
func RecordedType(pv *corev1.PersistentVolume) VolumeType {
	recorded := VolumeType(pv.Annotations[typeAnnotation])
	if recorded != HostPath && recorded != Local {
		return ""
	}
	return recorded
}

// Record notes the type on a PV of ours.
func (t VolumeType) Record(pv *corev1.PersistentVolume) {
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, typeAnnotation, string(t))
}

// KeepsOwnership reports whether kubelet leaves the owners and modes of such a volume alone.
func (t VolumeType) KeepsOwnership() bool { return t == HostPath }

// Driver returns the name of ours under which kubelet treats a volume as it treats this type.
func (t VolumeType) Driver() string { return volume.DriverFor(t.KeepsOwnership()) }

// SourceAt returns the source of a plain PV of this type.
func (t VolumeType) SourceAt(dir string) corev1.PersistentVolumeSource {
	if t == Local {
		return corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: dir}}
	}
	// Rancher writes DirectoryOrCreate, which would show a pod an empty directory if the disk did not mount.
	return corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir, Type: new(corev1.HostPathDirectory)}}
}

// HandBack makes a PV one of rancher's, of this type.
func (t VolumeType) HandBack(pv *corev1.PersistentVolume, provisioner, nodeName, dir string) {
	pv.Spec.PersistentVolumeSource = t.SourceAt(dir)
	delete(pv.Annotations, typeAnnotation)
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, volumehelpers.AnnDynamicallyProvisioned, provisioner)
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, nodeAnnotation, nodeName)
}

// GetsFSGroupWrongly reports whether kubelet applies fsGroup to a PV of ours that rancher would have made a hostPath.
// The class may be nil.
func GetsFSGroupWrongly(pv *corev1.PersistentVolume, class *storagev1.StorageClass) bool {
	if pv.Spec.CSI == nil || pv.Spec.CSI.Driver != volume.DriverName || kube.IsBlock(pv.Spec.VolumeMode) {
		return false
	}
	if class == nil || class.Provisioner == volume.DriverName {
		return false
	}
	return cmp.Or(RecordedType(pv), TypeFor(class, nil)).KeepsOwnership()
}
