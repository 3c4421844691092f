package v1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LocalPathVolume is a volume on one node. It is named after its handle.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lpv,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Namespace,type=string,JSONPath=`.spec.claim.namespace`
// +kubebuilder:printcolumn:name=Claim,type=string,JSONPath=`.spec.claim.name`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name=Size,type=string,JSONPath=`.status.size`
// +kubebuilder:printcolumn:name=Enforced,type=boolean,JSONPath=`.status.enforced`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Problem,type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Pool,type=string,JSONPath=`.status.pool`,priority=1
// +kubebuilder:printcolumn:name=Path,type=string,JSONPath=`.status.path`,priority=1
type LocalPathVolume struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec VolumeSpec `json:"spec"`
	// +optional
	Status VolumeStatus `json:"status,omitzero"`
}

// VolumeSpec is what is wanted of a volume.
type VolumeSpec struct {
	DataSpec `json:",inline"`

	// Claim is the claim that the volume is for.
	// +optional
	Claim ObjectReference `json:"claim,omitzero"`
	// Size is the size wanted. Raising it grows the volume.
	// +optional
	Size resource.Quantity `json:"size,omitzero"`
	// Request says how to make the volume. An object that was rebuilt from a PV has none.
	// +optional
	Request *VolumeRequest `json:"request,omitempty"`
	// Orphaned means that the volume's PV has been deleted, and its data kept.
	// +optional
	Orphaned bool `json:"orphaned,omitempty"`
	// Rollback is set on the first volume of a rollback, for all of them.
	// +optional
	Rollback *VolumeRollback `json:"rollback,omitempty"`
}

// ObjectReference names one object for good: a namesake has another UID.
type ObjectReference struct {
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// +optional
	Name string `json:"name,omitempty"`
	// +optional
	UID types.UID `json:"uid,omitempty"`
}

// VolumeRequest is a claim and its class, parsed.
type VolumeRequest struct {
	// +optional
	Pools     []string `json:"pools,omitempty"`
	SizeLimit string   `json:"sizeLimit"`
	FSType    string   `json:"fsType"`
	// +optional
	Block bool `json:"block,omitempty"`
	// +kubebuilder:validation:Minimum=0
	UID int32 `json:"uid"`
	// +kubebuilder:validation:Minimum=0
	GID int32 `json:"gid"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4095
	Mode int32 `json:"mode"`
	// SourceVolume is the handle of a volume to clone.
	// +optional
	SourceVolume string `json:"sourceVolume,omitempty"`
	// SourceSnapshot is the handle of a snapshot to restore.
	// +optional
	SourceSnapshot string `json:"sourceSnapshot,omitempty"`
	// SourceBackup is a backup to restore.
	// +optional
	SourceBackup *Backup `json:"sourceBackup,omitempty"`
	// SourceAfar means that the source is on another node, which sends it through a LocalPathReplica.
	// +optional
	SourceAfar bool `json:"sourceAfar,omitempty"`
	// Path leads from the pool to the volume's directory, if that is not to have the default name.
	// +optional
	Path string `json:"path,omitempty"`
	// Reuse says what to do about a directory that is there already.
	// +optional
	Reuse Reuse `json:"reuse,omitempty"`
	// Undelete is the incarnation of deleted data to bring back.
	// +optional
	Undelete string `json:"undelete,omitempty"`
	// +optional
	Recipe Recipe `json:"recipe,omitzero"`
	// Companions are the handles of the same pod's other new volumes. All are admitted, or none.
	// +optional
	Companions []string `json:"companions,omitempty"`
}

// Reuse says what to do about a directory that no volume owns. Empty means to refuse it.
type Reuse string

const (
	// ReuseIfThere takes the directory as it is, and makes one if there is none.
	ReuseIfThere Reuse = "IfThere"
	// ReuseOnly takes the directory as it is, and never makes one.
	ReuseOnly Reuse = "Only"
	// ReuseBarred refuses the directory although the class reuses, since it may be another namespace's.
	ReuseBarred Reuse = "Barred"
)

// Recipe is what a PV needs besides the data. The node keeps it, for a cluster that has forgotten the volume.
type Recipe struct {
	// +optional
	Class string `json:"class,omitempty"`
	// +optional
	SubPath string `json:"subPath,omitempty"`
	// +optional
	SubPathExpr string `json:"subPathExpr,omitempty"`
	// +optional
	PathRules string `json:"pathRules,omitempty"`
	// KeepOwnership means that kubelet is to apply no fsGroup to the volume.
	// +optional
	KeepOwnership bool `json:"keepOwnership,omitempty"`
	// ClaimManifest is reported of data that has been in the trash.
	// +optional
	ClaimManifest string `json:"claimManifest,omitempty"`
}

// VolumeStatus is what a node reports of a volume.
type VolumeStatus struct {
	DataStatus `json:",inline"`

	// Conditions has Ready, which is true if the node last found the volume fit for use.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Enforced says whether anything holds the volume to its size.
	// +optional
	Enforced *bool `json:"enforced,omitempty"`
	// Used is the volume's last sampled use, reported when it has changed by a twentieth.
	// +optional
	Used resource.Quantity `json:"used,omitzero"`
	// Recipe is reported of a volume that has no PV.
	// +optional
	Recipe *Recipe `json:"recipe,omitempty"`
	// Growing means that the size is reserved, but the filesystem has not grown to it yet.
	// +optional
	Growing bool `json:"growing,omitempty"`
	// GrowthProblem says why the volume does not have the size wanted.
	// +optional
	GrowthProblem string `json:"growthProblem,omitempty"`
	// Rollback answers the spec's.
	// +optional
	Rollback *VolumeRollbackStatus `json:"rollback,omitempty"`
}

// LocalPathVolumeList is a list of volumes.
//
// +kubebuilder:object:root=true
type LocalPathVolumeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathVolume `json:"items"`
}
