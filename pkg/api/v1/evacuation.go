package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LocalPathEvacuation asks the controller to close a node or a pool to new volumes, and to move all that is there.
// Once it is deleted no further move begins. The node stays closed and cordoned until localpath evacuate --undo.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lpe,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.node`
// +kubebuilder:printcolumn:name=Pool,type=string,JSONPath=`.spec.pool`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type LocalPathEvacuation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:validation:XValidation:rule="self.node == oldSelf.node && (has(self.pool) ? self.pool : '') == (has(oldSelf.pool) ? oldSelf.pool : '')",message="the node and the pool cannot change: delete it and make another"
	Spec EvacuationSpec `json:"spec"`
	// +optional
	Status EvacuationStatus `json:"status,omitzero"`
}

// EvacuationSpec is what is asked. A larger MaxDowntime also reaches the moves that are running.
type EvacuationSpec struct {
	// Node is a Node's name, or its id.
	// +kubebuilder:validation:MinLength=1
	Node string `json:"node"`
	// Pool is the one pool to empty. Without it the whole node is emptied, and cordoned.
	// +optional
	Pool string `json:"pool,omitempty"`
	// Parallel is how many moves run at a time. Of a StatefulSet, one does.
	// +optional
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	Parallel int32 `json:"parallel,omitempty"`
	// ForDrain is set on the evacuation that a drain begins. It leaves the cordon to the drain, and leaves volumes that can be rebuilt.
	// +optional
	ForDrain bool `json:"forDrain,omitempty"`

	MoveOptions `json:",inline"`
}

// EvacuationStatus is the controller's plan, and how far that has come. Done means that the node or disk can be taken away.
type EvacuationStatus struct {
	Progress `json:",inline"`

	// NodeID is the id that the node had at the start. A later namesake is not evacuated.
	// +optional
	NodeID string `json:"nodeID,omitempty"`
	// Moves are those of the present plan, and those of earlier plans that did not end well.
	// +optional
	Moves []EvacuationMove `json:"moves,omitempty"`
	// Left says what is still there at the end, and what to do about it.
	// +optional
	Left []string `json:"left,omitempty"`
}

// EvacuationMove is one LocalPathMove that an evacuation needs.
type EvacuationMove struct {
	// Name is that of the LocalPathMove. UID is set once that exists.
	Name string `json:"name"`
	// +optional
	UID types.UID `json:"uid,omitempty"`
	// +optional
	Spec MoveSpec `json:"spec,omitzero"`
	// Subject names the data for a person. Handles are those of all the volumes and snapshots that go together.
	Subject string   `json:"subject"`
	Handles []string `json:"handles"`
	// StatefulSets are those whose pods are evicted.
	// +optional
	StatefulSets []ObjectReference `json:"statefulSets,omitempty"`
	// Serving are the claims that had a Ready pod at the start. The move is Done when each has one again.
	// +optional
	Serving []ObjectReference `json:"serving,omitempty"`

	Phase WorkPhase `json:"phase"`
	// Message says how the move ended.
	// +optional
	Message string `json:"message,omitempty"`
}

// Progress returns how far the request has come.
func (e *LocalPathEvacuation) Progress() *Progress { return &e.Status.Progress }

// LocalPathEvacuationList is a list of evacuations.
//
// +kubebuilder:object:root=true
type LocalPathEvacuationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathEvacuation `json:"items"`
}
