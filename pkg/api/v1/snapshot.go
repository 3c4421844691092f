package v1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocalPathSnapshot is a snapshot on one node. It is named after its handle.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lps,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Source,type=string,JSONPath=`.spec.sourceVolume`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name=Size,type=string,JSONPath=`.status.size`
// +kubebuilder:printcolumn:name=Atomic,type=boolean,JSONPath=`.status.atomic`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Progress,type=integer,JSONPath=`.status.progress`
// +kubebuilder:printcolumn:name=Problem,type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Paused,type=string,JSONPath=`.status.paused`,priority=1
// +kubebuilder:printcolumn:name=Path,type=string,JSONPath=`.status.path`,priority=1
type LocalPathSnapshot struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec SnapshotSpec `json:"spec"`
	// +optional
	Status SnapshotStatus `json:"status,omitzero"`
}

// SnapshotSpec is what is wanted of a snapshot.
type SnapshotSpec struct {
	DataSpec `json:",inline"`

	// SourceVolume is the handle of the volume to copy.
	// +optional
	SourceVolume string `json:"sourceVolume,omitempty"`
	// RequireAtomic refuses a snapshot that would not show its source at one instant.
	// +optional
	RequireAtomic bool `json:"requireAtomic,omitempty"`
	// ShortLived lets the snapshot borrow room that is promised to others, and still free.
	// +optional
	ShortLived bool `json:"shortLived,omitempty"`
	// Group is set on snapshots that are taken together.
	// +optional
	Group *SnapshotGroup `json:"group,omitempty"`
	// Backup has the node upload the snapshot. Once that is done, the controller orders the local copy deleted.
	// +optional
	Backup *BackupRequest `json:"backup,omitempty"`
}

// SnapshotGroup is the same on each of its members. The node begins once it has the objects of all.
type SnapshotGroup struct {
	Handle string `json:"handle"`
	// Members are the handles of its snapshots.
	// +kubebuilder:validation:MinItems=1
	Members []string `json:"members"`
}

// SnapshotStatus is what a node reports of a snapshot.
type SnapshotStatus struct {
	DataStatus `json:",inline"`

	// Conditions has Ready, which is true once the snapshot is whole, and a backup is in its store.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Taken is the instant that the snapshot shows.
	// +optional
	Taken *metav1.Time `json:"taken,omitempty"`
	// Used is the room that it takes, with the blocks that it may share.
	// +optional
	Used resource.Quantity `json:"used,omitzero"`
	// Backup is set once the snapshot is whole in its store.
	// +optional
	Backup *Backup `json:"backup,omitempty"`
}

// LocalPathSnapshotList is a list of snapshots.
//
// +kubebuilder:object:root=true
type LocalPathSnapshotList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathSnapshot `json:"items"`
}
