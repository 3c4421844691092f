package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocalPathQuery asks the controller about one namespace's data, for a user who may read nothing outside it.
// It changes nothing, so Kubernetes' role view may create one. The controller deletes it after a minute.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type LocalPathQuery struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a query cannot change: make another"
	Spec QuerySpec `json:"spec"`
	// +optional
	Status QueryStatus `json:"status,omitzero"`
}

// Topic is what a query is about.
type Topic string

// The topics are what ls, backups and doctor show, and the snapshot classes that name a store.
const (
	TopicVolumes       Topic = "Volumes"
	TopicBackups       Topic = "Backups"
	TopicFindings      Topic = "Findings"
	TopicBackupClasses Topic = "BackupClasses"
)

// QuerySpec is what is asked.
type QuerySpec struct {
	// +kubebuilder:validation:Enum=Volumes;Backups;Findings;BackupClasses
	Topic Topic `json:"topic"`
	// Kind and Name narrow the findings to one object.
	// +optional
	// +kubebuilder:validation:Enum=Pod;PersistentVolumeClaim;ClaimOrPod;StatefulSet;VolumeSnapshot;VolumeGroupSnapshot
	Kind string `json:"kind,omitempty"`
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name,omitempty"`
}

// QueryStatus is the controller's answer.
type QueryStatus struct {
	Progress `json:",inline"`

	// Answer is JSON, compressed with gzip. Its form is the command line's own, and may change with any release.
	// +optional
	Answer []byte `json:"answer,omitempty"`
}

// Progress returns how far the query has come.
func (q *LocalPathQuery) Progress() *Progress { return &q.Status.Progress }

// LocalPathQueryList is a list of queries.
//
// +kubebuilder:object:root=true
type LocalPathQueryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathQuery `json:"items"`
}

// LocalPathRequest has the controller do one job on the data of the request's own namespace, and on no other.
// Kubernetes' roles edit and admin may create one. Deleting it stops the job.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type LocalPathRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a request cannot change: delete it and make another"
	Spec RequestSpec `json:"spec"`
	// +optional
	Status RequestStatus `json:"status,omitzero"`
}

// RequestSpec is what is asked.
//
// +kubebuilder:validation:XValidation:rule="[has(self.check), has(self.rollback), has(self.undelete), has(self.restore)].exists_one(given, given)",message="give one of check, rollback, undelete and restore"
type RequestSpec struct {
	// +optional
	Check *CheckJob `json:"check,omitempty"`
	// +optional
	Rollback *RollbackJob `json:"rollback,omitempty"`
	// +optional
	Undelete *UndeleteJob `json:"undelete,omitempty"`
	// +optional
	Restore *RestoreJob `json:"restore,omitempty"`
	// DryRun only says what would be done.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`
	// Timeout bounds each wait of the job. The default is an hour.
	// +optional
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$`
	// +kubebuilder:validation:Type=string
	Timeout *metav1.Duration `json:"timeout,omitempty"`
}

// CheckJob reads backups back from their store.
type CheckJob struct {
	// Backups are the names of their VolumeSnapshots.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	Backups []string `json:"backups"`
}

// RollbackJob puts a snapshot's data back under a claim, and under those that were snapshotted with it.
type RollbackJob struct {
	Claim string `json:"claim"`
	// Snapshot is the name of a VolumeSnapshot or a VolumeGroupSnapshot.
	Snapshot string `json:"snapshot"`
	// +optional
	RestartPods bool `json:"restartPods,omitempty"`
}

// UndeleteJob brings deleted claims back from the trash.
type UndeleteJob struct {
	// Names are those of claims or volumes.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	Names []string `json:"names"`
	// Claim is another name for the one claim that is brought back.
	// +optional
	Claim string `json:"claim,omitempty"`
}

// RestoreJob makes claims again from the backups that the cluster knows of them.
type RestoreJob struct {
	Store string `json:"store"`
	// Claims is empty for all of the namespace's.
	// +optional
	// +kubebuilder:validation:MaxItems=100
	Claims []string `json:"claims,omitempty"`
	// +optional
	Before metav1.Time `json:"before,omitzero"`
	// Class is a StorageClass to use in place of each claim's own.
	// +optional
	Class string `json:"class,omitempty"`
}

// RequestStatus is what the controller reports.
type RequestStatus struct {
	Progress `json:",inline"`

	// Output is what the job has said so far, line by line.
	// +optional
	Output []string `json:"output,omitempty"`
}

// Progress returns how far the request has come.
func (r *LocalPathRequest) Progress() *Progress { return &r.Status.Progress }

// LocalPathRequestList is a list of requests.
//
// +kubebuilder:object:root=true
type LocalPathRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathRequest `json:"items"`
}
