package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LocalPathRollback asks the controller to put snapshots' data back under their claims.
// Deleting it cancels the work, unless the node has begun to swap the data: then all claims are rolled back.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lprb,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Namespace,type=string,JSONPath=`.spec.namespace`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type LocalPathRollback struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a request cannot change: delete it and make another"
	Spec RollbackSpec `json:"spec"`
	// +optional
	Status RollbackStatus `json:"status,omitzero"`
}

// RollbackSpec is what is asked.
type RollbackSpec struct {
	// Namespace is that of the claims and the VolumeSnapshots.
	Namespace string `json:"namespace"`
	// Members are rolled back together. They must be all of a group, if any is of one.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	Members []RollbackMember `json:"members"`
	// RestartPods lets the controller evict the pods that use the claims. Their successors wait until the rollback has ended.
	// +optional
	RestartPods bool `json:"restartPods,omitempty"`
	// StartWithin is how long the claims' pods may go on writing before the request lapses. The default is an hour.
	// +optional
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$`
	// +kubebuilder:validation:Type=string
	StartWithin *metav1.Duration `json:"startWithin,omitempty"`
}

// RollbackMember is a claim, and a VolumeSnapshot that was taken of it.
type RollbackMember struct {
	Claim    LocalReference `json:"claim"`
	Snapshot LocalReference `json:"snapshot"`
}

// LocalReference names one object of a known namespace for good.
type LocalReference struct {
	// +kubebuilder:validation:MaxLength=253
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
}

// RollbackPhase says how far a rollback has come.
type RollbackPhase string

const (
	// RollbackCopying means that the snapshots are being copied beside the volumes. Pods go on, and new ones wait.
	RollbackCopying RollbackPhase = "Copying"
	// RollbackEvicting means that pods still have a volume mounted.
	RollbackEvicting RollbackPhase = "Evicting"
	// RollbackKeeping means that the present data is being snapshotted.
	RollbackKeeping RollbackPhase = "Keeping"
	// RollbackSwapping means that the node has been told to swap the data.
	RollbackSwapping RollbackPhase = "Swapping"
	// RollbackDone means that the claims hold their snapshots' data.
	RollbackDone RollbackPhase = "Done"
	// RollbackRefused means that no claim's data has changed, or will for this request.
	RollbackRefused RollbackPhase = "Refused"
)

// RollbackStatus is what the controller reports.
type RollbackStatus struct {
	// Conditions has Ready, which is true once the phase is Done.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// +optional
	Phase RollbackPhase `json:"phase,omitempty"`
	// Message says what the work waits for, or how it ended.
	// +optional
	Message string `json:"message,omitempty"`
	// Volume is the LocalPathVolume through which the node has been asked.
	// +optional
	Volume string `json:"volume,omitempty"`
	// Begun means that no pod was left running on the claims, in time. The request then no longer lapses.
	// +optional
	Begun bool `json:"begun,omitempty"`
	// Kept names, for each member, the VolumeSnapshot of its data from before the rollback.
	// +optional
	Kept []string `json:"kept,omitempty"`
	// Ended is when the phase became Done or Refused. The controller deletes the object an hour later.
	// +optional
	Ended *metav1.Time `json:"ended,omitempty"`
}

// LocalPathRollbackList is a list of rollbacks.
//
// +kubebuilder:object:root=true
type LocalPathRollbackList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathRollback `json:"items"`
}

// VolumeRollback is what a LocalPathRollback asks of a node. Its volumes take no new mounts for as long as it is set.
type VolumeRollback struct {
	Request LocalReference `json:"request"`
	// +kubebuilder:validation:MinItems=1
	Members []VolumeRollbackMember `json:"members"`
}

// VolumeRollbackMember has the handles of one volume and its snapshots.
type VolumeRollbackMember struct {
	Volume   string `json:"volume"`
	Snapshot string `json:"snapshot"`
	// Backup is set if the snapshot lies in a store.
	// +optional
	Backup *Backup `json:"backup,omitempty"`
	// Kept holds the volume's present data. The node swaps nothing until every member has one.
	// +optional
	Kept string `json:"kept,omitempty"`
}

// VolumeRollbackStage says how far a node has come.
type VolumeRollbackStage string

const (
	// VolumeRollbackWorking means that the node is copying or swapping, or waits to.
	VolumeRollbackWorking VolumeRollbackStage = "Working"
	// VolumeRollbackStaged means that the copies are whole.
	VolumeRollbackStaged VolumeRollbackStage = "Staged"
	// VolumeRollbackSwapped means that the copies are the volumes' data.
	VolumeRollbackSwapped VolumeRollbackStage = "Swapped"
	// VolumeRollbackFailed means that nothing was swapped, or will be.
	VolumeRollbackFailed VolumeRollbackStage = "Failed"
)

// VolumeRollbackStatus is what a node reports of a rollback.
type VolumeRollbackStatus struct {
	// RequestUID is that of the LocalPathRollback.
	RequestUID types.UID           `json:"requestUID"`
	Stage      VolumeRollbackStage `json:"stage"`
	// Progress is the percentage of a running copy that is done.
	// +optional
	Progress int32 `json:"progress,omitempty"`
	// Users are the UIDs of the pods that have one of the volumes mounted.
	// +optional
	Users []types.UID `json:"users,omitempty"`
	// Message says what the node waits for, or why it has failed.
	// +optional
	Message string `json:"message,omitempty"`
}
