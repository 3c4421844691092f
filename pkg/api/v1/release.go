package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// LocalPathRelease asks the controller to give up lost volumes: their claims are replaced, and their pods start again
// elsewhere. What is left of the data stays on its node. Deleting the request stops the work where it is, and the same
// request, made again, goes on from there.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type LocalPathRelease struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a request cannot change: delete it and make another"
	Spec ReleaseSpec `json:"spec"`
	// +optional
	Status ReleaseStatus `json:"status,omitzero"`
}

// ReleaseSpec is what is asked.
//
// +kubebuilder:validation:XValidation:rule="has(self.node) != has(self.claim)",message="give either a node or a claim"
type ReleaseSpec struct {
	// Node is the name or id of a node that is gone, or Ready and cordoned. All of its claims are replaced.
	// +optional
	// +kubebuilder:validation:MinLength=1
	Node string `json:"node,omitempty"`
	// Claim is one whose data or node is gone. Its pod's other claims on that node are replaced with it.
	// +optional
	Claim ObjectReference `json:"claim,omitzero"`
	// Empty starts the new claims empty, even where there is a backup.
	// +optional
	Empty bool `json:"empty,omitempty"`
}

// ReleaseStatus is the controller's plan, and how far that has come.
type ReleaseStatus struct {
	Progress `json:",inline"`

	// +optional
	Claims []ReleasedClaim `json:"claims,omitempty"`
}

// ReleasedClaim is one claim that a release replaces.
type ReleasedClaim struct {
	// PV is the name of the claim's old PV.
	PV string `json:"pv"`
	// FromBackup means that the new claim must not start empty.
	// +optional
	FromBackup bool `json:"fromBackup,omitempty"`
	// NodeGone means that the claim is given up only while its node stays gone.
	// +optional
	NodeGone bool `json:"nodeGone,omitempty"`

	Phase WorkPhase `json:"phase"`
	// Message says what becomes of the claim, or why it is not replaced.
	Message string `json:"message"`
}

// Progress returns how far the request has come.
func (r *LocalPathRelease) Progress() *Progress { return &r.Status.Progress }

// LocalPathReleaseList is a list of releases.
//
// +kubebuilder:object:root=true
type LocalPathReleaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathRelease `json:"items"`
}
