package v1

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Stage says how far the controller has gone in handing data to its user.
type Stage string

const (
	// StageRequested is the only stage at which a node makes data.
	StageRequested Stage = "Requested"
	// StageCommitted means that a PV is being written, so the volume can no longer be withdrawn.
	StageCommitted Stage = "Committed"
	// StageBound means that the data has had a PV or a VolumeSnapshotContent. It is never made again, nor abandoned.
	StageBound Stage = "Bound"
)

// Action is what an order tells a node to do.
type Action string

const (
	// ActionDelete deletes the data.
	ActionDelete Action = "Delete"
	// ActionAbandon deletes the data only if localpath made it and no pod has used it.
	ActionAbandon Action = "Abandon"
	// ActionDisown has the node forget the volume, and leave its directory as it is.
	ActionDisown Action = "Disown"
)

// Order is the only thing that makes a node delete data.
type Order struct {
	// +kubebuilder:validation:Enum=Delete;Abandon;Disown
	Action Action `json:"action"`
	// Incarnation must be that of the data on disk, so that a stale order cannot hit data that was brought back.
	// +optional
	Incarnation string `json:"incarnation,omitempty"`
	// KeepFor is how long the deleted data can be brought back.
	// +optional
	KeepFor metav1.Duration `json:"keepFor,omitzero"`
	// WhileAway means that the data's node or disk has been away since the order was given, so KeepFor is some days at least.
	// +optional
	WhileAway bool `json:"whileAway,omitempty"`
	// ClaimManifest is kept with the deleted data, to make its claim again.
	// +optional
	ClaimManifest string `json:"claimManifest,omitempty"`
}

// DataSpec is what is wanted of a volume or a snapshot alike.
type DataSpec struct {
	// Handle is the CSI handle.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="handle cannot change"
	// +kubebuilder:validation:MaxLength=128
	Handle string `json:"handle"`
	// NodeName is the present name of the node whose id is in the object's topology label.
	// +optional
	NodeName string `json:"nodeName,omitempty"`
	// Stage says how far the data has gone towards its user: Requested, Committed or Bound.
	Stage Stage `json:"stage"`
	// PoolUUID is the pool that holds the data, once there is any.
	// +optional
	PoolUUID string `json:"poolUUID,omitempty"`
	// Order tells the node to delete the data.
	// +optional
	Order *Order `json:"order,omitempty"`
	// Cutover means that another replica may be taking over, so it is not settled where the data is. No order is given meanwhile.
	// +optional
	Cutover bool `json:"cutover,omitempty"`
}

// Phase sums up what a node has found or done.
type Phase string

const (
	// PhaseCopying means that the data is being copied from its source.
	PhaseCopying Phase = "Copying"
	// PhaseReady means that the data is on disk and can be served.
	PhaseReady Phase = "Ready"
	// PhaseRefused means that the node keeps nothing, and does not try again for this object.
	PhaseRefused Phase = "Refused"
	// PhaseUnavailable means that the node cannot serve the data, or carry out the order, for now.
	PhaseUnavailable Phase = "Unavailable"
	// PhaseDeleted means that the order is carried out.
	PhaseDeleted Phase = "Deleted"
)

// Reason names a problem.
type Reason string

// The problems that a node reports.
const (
	ReasonNoRoom      Reason = "NoRoom"
	ReasonInvalid     Reason = "Invalid"
	ReasonUnsupported Reason = "Unsupported"
	ReasonMismatch    Reason = "Mismatch"
	ReasonPoolOffline Reason = "PoolOffline"
	ReasonDataMissing Reason = "DataMissing"
	ReasonDamaged     Reason = "RecordDamaged"
	ReasonInUse       Reason = "InUse"
	ReasonOverSize    Reason = "OverSize"
	ReasonFailed      Reason = "Failed"
	// ReasonStopped means that a volume's pods are frozen, since it is over its size and would take room promised to others.
	ReasonStopped Reason = "StoppedOverSize"
	// ReasonTooSmall means that a copy's source holds more than the claim asks for.
	ReasonTooSmall Reason = "TooSmall"
	// ReasonNotAtomic means that a snapshot must show one instant, and cannot.
	ReasonNotAtomic Reason = "NotAtomic"
	// ReasonMoved means that the node has only a following or a fenced replica.
	ReasonMoved Reason = "Moved"
	// ReasonPeerUnreachable means that the other node of a transfer cannot be reached, or has hung up.
	ReasonPeerUnreachable Reason = "PeerUnreachable"
	// ReasonStoreUnusable means that a backup store cannot be reached, opened or written.
	ReasonStoreUnusable Reason = "StoreUnusable"
	// ReasonStoreNew means that a backup store answers, and has no catalogue.
	ReasonStoreNew Reason = "StoreNew"
	// ReasonBackupDamaged means that a backup is missing from its store, or cannot be read whole.
	ReasonBackupDamaged Reason = "BackupDamaged"
)

// DataStatus is what a node reports of a volume or a snapshot alike.
type DataStatus struct {
	// Phase is Copying, Ready, Refused, Unavailable or Deleted.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// Reason names the present problem, if there is one.
	// +optional
	Reason Reason `json:"reason,omitempty"`
	// Message says what is wrong and what to do.
	// +optional
	Message string `json:"message,omitempty"`
	// Progress is the percentage of a running copy that is done.
	// +optional
	Progress int32 `json:"progress,omitempty"`
	// Incarnation tells this data from any other that had the same handle.
	// +optional
	Incarnation string `json:"incarnation,omitempty"`
	// Epoch rises each time that another replica takes over.
	// +optional
	Epoch int64 `json:"epoch,omitempty"`
	// +optional
	Pool string `json:"pool,omitempty"`
	// +optional
	PoolUUID string `json:"poolUUID,omitempty"`
	// Path is the data's directory on the node.
	// +optional
	Path string `json:"path,omitempty"`
	// Form is directory, image or block.
	// +optional
	Form string `json:"form,omitempty"`
	// Size is the size of the volume, or of a snapshot's source.
	// +optional
	Size resource.Quantity `json:"size,omitzero"`
	// Atomic is set on a copy, and says whether it shows its source at one instant.
	// +optional
	Atomic *bool `json:"atomic,omitempty"`
	// Torn says why a copy is not atomic.
	// +optional
	Torn string `json:"torn,omitempty"`
	// Paused is how long the writers of a copy's source were held still.
	// +optional
	Paused metav1.Duration `json:"paused,omitzero"`
}

// MayPass reports whether a node's refusal may be lifted without the request being changed, so that asking again makes sense.
// It counts on room coming free.
func (r Reason) MayPass() bool {
	return slices.Contains([]Reason{
		ReasonNoRoom, ReasonInUse, ReasonPoolOffline, ReasonPeerUnreachable, ReasonStoreUnusable, ReasonStoreNew,
	}, r)
}
