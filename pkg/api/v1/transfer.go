package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LocalPathTransfer is one node's end of a copy to another node or pool. A node sends or takes data only for such an
// object, and only with the peer that it names.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lpt,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Handle,type=string,JSONPath=`.spec.handle`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name=Step,type=string,JSONPath=`.spec.step`
// +kubebuilder:printcolumn:name=Stage,type=string,JSONPath=`.status.stage`
// +kubebuilder:printcolumn:name=Problem,type=string,JSONPath=`.status.problem.message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type LocalPathTransfer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec TransferSpec `json:"spec"`
	// +optional
	Status TransferStatus `json:"status,omitzero"`
}

// TransferEnd tells the two objects of a transfer apart.
type TransferEnd string

// The sender connects to the receiver.
const (
	TransferSender   TransferEnd = "sender"
	TransferReceiver TransferEnd = "receiver"
)

// TransferStep is what a node is to do.
type TransferStep string

const (
	// StepCopy sends or receives.
	StepCopy TransferStep = "Copy"
	// StepHold also has the sender refuse new mounts, and run the last pass once there are none.
	StepHold TransferStep = "Hold"
	// StepFence also has it fence its copy after that pass.
	StepFence TransferStep = "Fence"
	// StepServe has the receiver serve its copy. It is given only once the sender has reported its fence.
	StepServe TransferStep = "Serve"
	// StepStop ends the copying, and removes nothing.
	StepStop TransferStep = "Stop"
	// StepDiscard is the order to delete the sender's fenced copy, or the receiver's incoming one.
	StepDiscard TransferStep = "Discard"
)

// TransferSpec is what is wanted of one end.
type TransferSpec struct {
	// ID is the same at both ends.
	ID string `json:"id"`
	// +kubebuilder:validation:Enum=sender;receiver
	End  TransferEnd  `json:"end"`
	Step TransferStep `json:"step"`
	// NodeName is the present name of the node whose id is in the object's topology label.
	// +optional
	NodeName string       `json:"nodeName,omitempty"`
	Peer     TransferPeer `json:"peer"`

	// Handle is that of the volume or snapshot that is sent.
	Handle string `json:"handle"`
	// +optional
	Snapshot bool `json:"snapshot,omitempty"`

	// Exactly one of Move and Fills is set. Fills is the LocalPathVolume that is made from the data.
	// +optional
	Move *TransferMove `json:"move,omitempty"`
	// +optional
	Fills *LocalReference `json:"fills,omitempty"`
}

// TransferMove is what a transfer needs as part of a move.
type TransferMove struct {
	Request     LocalReference `json:"request"`
	Incarnation string         `json:"incarnation"`
	// PoolUUID is this end's pool.
	PoolUUID string `json:"poolUUID"`
	// KeepFor is how long the fenced copy is kept after ServedAt.
	// +optional
	KeepFor metav1.Duration `json:"keepFor,omitzero"`
	// ServedAt is when the receiver was first seen to serve.
	// +optional
	ServedAt *metav1.Time `json:"servedAt,omitempty"`
}

// TransferPeer is the node at the other end.
type TransferPeer struct {
	ID string `json:"id"`
	// +optional
	NodeName string `json:"nodeName,omitempty"`
	Endpoint `json:",inline"`
}

// Endpoint is how a node's driver is reached and recognised. It changes whenever that driver starts.
type Endpoint struct {
	// Address is a host and a port.
	// +optional
	Address string `json:"address,omitempty"`
	// Fingerprint is the SHA-256 of its public key.
	// +optional
	Fingerprint string `json:"fingerprint,omitempty"`
}

// TransferStage says what a node has.
type TransferStage string

const (
	// TransferWaiting means that no data flows.
	TransferWaiting TransferStage = "Waiting"
	// TransferCopying means that passes run.
	TransferCopying TransferStage = "Copying"
	// TransferCaughtUp means that what is left is small, or has stopped shrinking.
	TransferCaughtUp TransferStage = "CaughtUp"
	// TransferWhole means that the last pass is done and durable.
	TransferWhole TransferStage = "Whole"
	// TransferFenced means that the sender's copy can never be mounted again.
	TransferFenced TransferStage = "Fenced"
	// TransferServing means that this end has the copy that can be mounted. A sender says so only once it has stopped.
	TransferServing TransferStage = "Serving"
	// TransferEmpty means that this end has stopped, and has no copy.
	TransferEmpty TransferStage = "Empty"
)

// TransferStatus is what a node reports of its end.
type TransferStatus struct {
	// ObservedGeneration is that of the spec that the node has acted on.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +optional
	Stage TransferStage `json:"stage,omitempty"`
	// Bytes is how much of TotalBytes the sender's first pass has copied.
	// +optional
	Bytes int64 `json:"bytes,omitempty"`
	// +optional
	TotalBytes int64 `json:"totalBytes,omitempty"`
	// FirstPass is how long that took, until it was durable.
	// +optional
	FirstPass metav1.Duration `json:"firstPass,omitzero"`
	// Users are the UIDs of the pods that have the sender's copy mounted.
	// +optional
	Users []types.UID `json:"users,omitempty"`
	// BeingRead means that a snapshot, a clone or a restore is reading the sender's copy.
	// +optional
	BeingRead bool `json:"beingRead,omitempty"`
	// +optional
	Problem *TransferProblem `json:"problem,omitempty"`
}

// TransferProblem is why a transfer does not go on. The node keeps trying.
type TransferProblem struct {
	Reason  Reason      `json:"reason"`
	Message string      `json:"message"`
	Since   metav1.Time `json:"since"`
	// Lasting means that it will not pass by itself.
	// +optional
	Lasting bool `json:"lasting,omitempty"`
}

// LocalPathTransferList is a list of transfers.
//
// +kubebuilder:object:root=true
type LocalPathTransferList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathTransfer `json:"items"`
}
