package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// LocalPathStoreTask is work on a backup store that needs no particular node. The controller chooses one.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lpst,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Store,type=string,JSONPath=`.spec.store`
// +kubebuilder:printcolumn:name=Action,type=string,JSONPath=`.spec.action`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type LocalPathStoreTask struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec StoreTaskSpec `json:"spec"`
	// +optional
	Status StoreTaskStatus `json:"status,omitzero"`
}

// StoreAction is what to do in a store.
type StoreAction string

const (
	// StoreInit makes a new store's catalogue.
	StoreInit StoreAction = "Init"
	// StoreTest sees whether the store can be read and written.
	StoreTest StoreAction = "Test"
	// StoreList finds backups.
	StoreList StoreAction = "List"
	// StoreCheck reads one backup's data.
	StoreCheck StoreAction = "Check"
	// StoreForget deletes one backup, and frees its room. It alone is tried again after a failure that may pass.
	StoreForget StoreAction = "Forget"
)

// StoreTaskSpec is what is asked.
//
// +kubebuilder:validation:XValidation:rule="!(self.action in ['Check', 'Forget']) || (has(self.volume) && has(self.snapshot))",message="this action needs a volume and a snapshot"
type StoreTaskSpec struct {
	// Store is the name of a Secret in localpath's namespace.
	// +kubebuilder:validation:MinLength=1
	Store string `json:"store"`
	// +kubebuilder:validation:Enum=Init;Test;List;Check;Forget
	Action StoreAction `json:"action"`
	// Volume and Snapshot name one backup.
	// +optional
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_.]{0,127}$`
	Volume string `json:"volume,omitempty"`
	// +optional
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_.]{0,127}$`
	Snapshot string `json:"snapshot,omitempty"`
	// Namespace and Before narrow a list.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// +optional
	Before *metav1.Time `json:"before,omitempty"`

	// NodeName is the node that the controller has chosen, and Assigned when it did.
	// +optional
	NodeName string `json:"nodeName,omitempty"`
	// +optional
	Assigned metav1.Time `json:"assigned,omitzero"`
}

// StoreTaskPhase says how far a task has come.
type StoreTaskPhase string

const (
	// TaskWorking means that the node has begun.
	TaskWorking StoreTaskPhase = "Working"
	// TaskRetrying means that the last try has failed, and that there will be another.
	TaskRetrying StoreTaskPhase = "Retrying"
	// TaskDone means that the work is done.
	TaskDone StoreTaskPhase = "Done"
	// TaskFailed means that the work is not tried again.
	TaskFailed StoreTaskPhase = "Failed"
)

// StoreTaskStatus is what a node reports.
type StoreTaskStatus struct {
	// Conditions has Ready, which is true once the phase is Done.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// NodeName is the node that reports.
	// +optional
	NodeName string `json:"nodeName,omitempty"`
	// +optional
	Phase StoreTaskPhase `json:"phase,omitempty"`
	// +optional
	Reason Reason `json:"reason,omitempty"`
	// Message says what is wrong and what to do.
	// +optional
	Message string `json:"message,omitempty"`
	// Ended is when the phase became Done or Failed. The controller deletes the object a little later.
	// +optional
	Ended *metav1.Time `json:"ended,omitempty"`

	// Backups are those that a list has found. More counts the oldest, which did not fit in this object.
	// +optional
	Backups []Backup `json:"backups,omitempty"`
	// +optional
	More int32 `json:"more,omitempty"`
	// Unreadable are the repositories that a list could not read.
	// +optional
	Unreadable []UnreadableRepository `json:"unreadable,omitempty"`
}

// UnreadableRepository may hold backups of a claim.
type UnreadableRepository struct {
	Volume  string          `json:"volume"`
	Claim   ObjectReference `json:"claim"`
	Message string          `json:"message"`
}

// LocalPathStoreTaskList is a list of tasks.
//
// +kubebuilder:object:root=true
type LocalPathStoreTaskList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathStoreTask `json:"items"`
}
