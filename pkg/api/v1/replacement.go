package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LocalPathReplacement asks the controller to replace a PV under its claim, since a PV's source and affinity cannot be edited.
// It is named after the PV, so there is one at a time. Deleting it cancels the work only while the old PV is untouched.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lpr,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Operation,type=string,JSONPath=`.spec.operation`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type LocalPathReplacement struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a request cannot change: delete it and make another"
	Spec ReplacementSpec `json:"spec"`
	// +optional
	Status ReplacementStatus `json:"status,omitzero"`
}

// Operation is a reason to replace a PV.
type Operation string

const (
	// OperationAdopt turns a hostPath or local PV into one of localpath's.
	OperationAdopt Operation = "adopt"
	// OperationRepin writes a PV again for its node's present name.
	OperationRepin Operation = "repin"
	// OperationEject turns a directory volume into a local or hostPath PV with the policy Retain.
	OperationEject Operation = "eject"
	// OperationUndo turns a directory volume into a PV of rancher's provisioner.
	OperationUndo Operation = "undo"
	// OperationKeepOwnership writes a PV again so that kubelet applies no fsGroup to it.
	OperationKeepOwnership Operation = "keep-ownership"
	// OperationMove points a PV to the other end of a LocalPathMove. It cannot be asked for by itself.
	OperationMove Operation = "move"
)

// ReplacementSpec is what is asked.
type ReplacementSpec struct {
	// +kubebuilder:validation:Enum=adopt;repin;eject;undo;keep-ownership
	Operation Operation `json:"operation"`
	// UID, if set, must be that of the PV, so that the request cannot hit a namesake.
	// +optional
	UID types.UID `json:"uid,omitempty"`
	// RestartPods lets the controller delete the pods that use the volume, for their owners to make again.
	// +optional
	RestartPods bool `json:"restartPods,omitempty"`
	// Reserve sets an adopted volume's size aside in its pool.
	// +optional
	Reserve bool `json:"reserve,omitempty"`
	// HostnameAffinity is how the new PV names a node whose hostname label differs from its name. The default is the controller's.
	// +optional
	// +kubebuilder:validation:Enum=joined;split
	HostnameAffinity string `json:"hostnameAffinity,omitempty"`
}

// ReplacementPhase says how far a replacement has come.
type ReplacementPhase string

const (
	// ReplacementPreparing means that the old PV is untouched.
	ReplacementPreparing ReplacementPhase = "Preparing"
	// ReplacementReplacing means that the plan is stored, and the PV may be absent.
	ReplacementReplacing ReplacementPhase = "Replacing"
	// ReplacementFinishing means that the new PV is in place, and the node is yet to let go of the directory.
	ReplacementFinishing ReplacementPhase = "Finishing"
	// ReplacementDone means that the PV is as asked.
	ReplacementDone ReplacementPhase = "Done"
	// ReplacementRefused means that the PV was not replaced, and will not be for this request.
	ReplacementRefused ReplacementPhase = "Refused"
)

// ReplacementStatus is what the controller reports.
type ReplacementStatus struct {
	// Conditions has Ready, which is true once the phase is Done.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// +optional
	Phase ReplacementPhase `json:"phase,omitempty"`
	// Message says what the work waits for, or how it ended.
	// +optional
	Message string `json:"message,omitempty"`
	// Ended is when the phase became Done or Refused. The controller deletes the object an hour later.
	// +optional
	Ended *metav1.Time `json:"ended,omitempty"`
}

// LocalPathReplacementList is a list of replacements.
//
// +kubebuilder:object:root=true
type LocalPathReplacementList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathReplacement `json:"items"`
}
