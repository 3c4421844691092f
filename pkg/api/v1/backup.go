package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BackupRequest is what the cluster knows of a backup before it is taken.
type BackupRequest struct {
	// Store is the name of a Secret in localpath's namespace.
	Store string `json:"store"`
	// Name is that of the VolumeSnapshot.
	// +optional
	Name  string      `json:"name,omitempty"`
	Claim BackupClaim `json:"claim"`
	// Origin is the handle of the volume from whose backup this volume was made.
	// +optional
	Origin string `json:"origin,omitempty"`
}

// BackupClaim is enough to make a claim again in another cluster.
type BackupClaim struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// +optional
	Class string `json:"class,omitempty"`
	// +optional
	AccessModes []corev1.PersistentVolumeAccessMode `json:"accessModes,omitempty"`
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
	// Request is the size that the claim asks for, in bytes. Its volume may be larger.
	// +optional
	Request int64 `json:"request,omitempty"`
	// Source is the claim's own data source.
	// +optional
	Source *corev1.TypedLocalObjectReference `json:"source,omitempty"`
}

// Backup is a snapshot that is whole in a store. Sizes are in bytes.
type Backup struct {
	BackupRequest `json:",inline"`
	// Volume is the handle of the volume, which also names its repository. Snapshot is the handle of the local copy.
	Volume   string `json:"volume"`
	Snapshot string `json:"snapshot"`
	// Group is the same on the backups of one instant, of which there are Members.
	// +optional
	Group string `json:"group,omitempty"`
	// +optional
	Members int32 `json:"members,omitempty"`

	// ID is restic's.
	ID string `json:"id"`
	// Location is a digest of where the store was.
	Location string `json:"location"`
	// Taken is the instant that the backup shows.
	Taken metav1.MicroTime `json:"taken"`
	// Torn says why it shows no one instant.
	// +optional
	Torn string `json:"torn,omitempty"`
	// Damaged means that it could not be read whole, when that was last tried.
	// +optional
	Damaged bool `json:"damaged,omitempty"`
	// Checked is when it was last read back.
	// +optional
	Checked metav1.MicroTime `json:"checked,omitzero"`

	// Form is directory, image or block.
	Form string `json:"form"`
	Size int64  `json:"size"`
	// FSType, Journal and Growing are an image's.
	// +optional
	FSType string `json:"fsType,omitempty"`
	// +optional
	Journal int64 `json:"journal,omitempty"`
	// +optional
	Growing bool `json:"growing,omitempty"`
	// Used is what the data took on its disk.
	// +optional
	Used int64 `json:"used,omitempty"`
	// Files counts the regular files, and Bytes adds up their lengths.
	// +optional
	Files int64 `json:"files,omitempty"`
	// +optional
	Bytes int64 `json:"bytes,omitempty"`
	// Extras is the length of the file that carries what restic cannot, or 0 if there is none.
	// +optional
	Extras int64 `json:"extras,omitempty"`
	// Uploaded is what this backup added to the store.
	// +optional
	Uploaded int64 `json:"uploaded,omitempty"`
}
