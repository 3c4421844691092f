package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocalPathNode is a set of disks with one id, which names it. The id outlives any Node's name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lpn,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name=Pools,type=string,JSONPath=`.status.summary`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type LocalPathNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +optional
	Spec NodeSpec `json:"spec,omitzero"`
	// +optional
	Status NodeStatus `json:"status,omitzero"`
}

// NodeSpec is what the controller and the admin have decided for an id.
type NodeSpec struct {
	// NodeName is the one Node that may serve this id.
	// +optional
	NodeName string `json:"nodeName,omitempty"`
	// GoneSince is when that Node was first found deleted, or taken by another machine. NotReady is not gone.
	// +optional
	GoneSince *metav1.Time `json:"goneSince,omitempty"`
	// AcceptedOutages are the pools' outages in which an admin has given the disk up for lost.
	// +optional
	AcceptedOutages []string `json:"acceptedOutages,omitempty"`
	// AcceptedFilesystems are the filesystem changes in which an admin has accepted a pool with its volumes.
	// +optional
	AcceptedFilesystems []string `json:"acceptedFilesystems,omitempty"`
	// ForgottenPools are the pools' removals in which an admin has told the node to forget the pool.
	// +optional
	ForgottenPools []string `json:"forgottenPools,omitempty"`
	// Purged are the incarnations of the deleted volumes that an admin has told the node to keep no longer.
	// +optional
	Purged []string `json:"purged,omitempty"`
	// Closed keeps new volumes off the node, and ClosedPools out of some of its pools. Evacuating sets them.
	// +optional
	Closed bool `json:"closed,omitempty"`
	// +optional
	ClosedPools []string `json:"closedPools,omitempty"`
	// Draining is set from the first eviction of a node that is to go, until it is uncordoned. Its data is moved away meanwhile.
	// +optional
	Draining bool `json:"draining,omitempty"`
}

// IsClosed reports whether the node takes no new volumes.
func (s NodeSpec) IsClosed() bool { return s.Closed || s.Draining }

// NodeStatus is what the nodes that hold this id report.
type NodeStatus struct {
	// Conditions has Ready, which is true if the node last reported pools that are all online.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Applicants are the Nodes that have found this id on their disks. Each writes only its own entry.
	// +optional
	// +listType=map
	// +listMapKey=nodeName
	// +kubebuilder:validation:MaxItems=64
	Applicants []Applicant `json:"applicants,omitempty"`
	// OS is linux or windows.
	// +optional
	OS string `json:"os,omitempty"`
	// Protocol is the one that the node's driver speaks. New work waits for a node that speaks another than the controller.
	// +optional
	Protocol int32 `json:"protocol,omitempty"`
	// HasRestic means that the node can write and read backups.
	// +optional
	HasRestic bool `json:"hasRestic,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=name
	Pools []Pool `json:"pools,omitempty"`
	// Summary is the pools' room in a few words.
	// +optional
	Summary string `json:"summary,omitempty"`
	// Strays are the first volumes on the node's disks that have no object, and the deleted ones that can be brought back.
	// +optional
	Strays []Stray `json:"strays,omitempty"`
	// ConfigError says why the node still runs with an earlier configuration.
	// +optional
	ConfigError string `json:"configError,omitempty"`
	// ConfigErrorIn is the name of the ConfigMap that ConfigError is about.
	// +optional
	ConfigErrorIn string `json:"configErrorIn,omitempty"`
	// Failures is the background work that keeps failing.
	// +optional
	Failures []Failure `json:"failures,omitempty"`
	// FilesystemChanges are the pools that are found on another filesystem, or have just been accepted on one.
	// +optional
	FilesystemChanges []FilesystemChange `json:"filesystemChanges,omitempty"`
	// Transfers is where the node takes data from other nodes. It is empty if they are off.
	// +optional
	Transfers Endpoint `json:"transfers,omitzero"`
	// Replicas are the first of the copies that no volume's or snapshot's object describes: the following and the fenced ones,
	// and those that serve where no object expects them. The controller makes their LocalPathReplicas from this list.
	// +optional
	Replicas []ReplicaOnDisk `json:"replicas,omitempty"`
	// InlineVolumes counts those that live and die with a pod.
	// +optional
	InlineVolumes int32 `json:"inlineVolumes,omitempty"`
}

// ReplicaOnDisk is a copy that a node has found.
type ReplicaOnDisk struct {
	Replica `json:",inline"`
	// +optional
	Claim ObjectReference `json:"claim,omitzero"`
	Pool  string          `json:"pool"`
	Path  string          `json:"path"`
	// Size is in bytes.
	Size int64 `json:"size"`
}

// FilesystemChange is what a node can see of a pool on another filesystem, with no original to compare it to.
type FilesystemChange struct {
	Pool string `json:"pool"`
	// Name names this spell. It ends when the filesystem leaves or the driver restarts.
	Name string `json:"name"`
	// Accepted means that the pool has come online there. The figures are then those of that moment.
	// +optional
	Accepted bool `json:"accepted,omitempty"`
	// Found counts the volumes and snapshots whose record and directory are there.
	// +optional
	Found int32 `json:"found,omitempty"`
	// Compared counts those of them whose size could be held against what is remembered of it.
	// +optional
	Compared int32 `json:"compared,omitempty"`
	// Doubts are the first of the things that are missing or smaller than they were, and MoreDoubts counts the rest.
	// +optional
	Doubts []string `json:"doubts,omitempty"`
	// +optional
	MoreDoubts int32 `json:"moreDoubts,omitempty"`
}

// PoolContents counts what a node knows a pool to hold.
type PoolContents struct {
	// +optional
	Volumes int32 `json:"volumes,omitempty"`
	// +optional
	Snapshots int32 `json:"snapshots,omitempty"`
	// Trash is deleted data that is kept, or is not yet removed.
	// +optional
	Trash int32 `json:"trash,omitempty"`
}

// Failure is background work in a pool that keeps failing.
type Failure struct {
	Pool string `json:"pool"`
	// Work says what fails, in a few words.
	Work  string      `json:"work"`
	Since metav1.Time `json:"since"`
	// Message is the last error, and Fix what to do about it.
	Message string `json:"message"`
	// +optional
	Fix string `json:"fix,omitempty"`
	// Bytes is the room that the failure keeps taken.
	// +optional
	Bytes int64 `json:"bytes,omitempty"`
}

// PoolCondition says whether a pool can be used, and if not why.
type PoolCondition string

const (
	// PoolOnline means that the pool serves its volumes.
	PoolOnline PoolCondition = "Online"
	// PoolDiskMissing means that the pool has held volumes, and its marker is not there.
	PoolDiskMissing PoolCondition = "DiskMissing"
	// PoolFilesystemChanged means that the pool's marker is there, but on another filesystem, so it may be a partial copy.
	PoolFilesystemChanged PoolCondition = "FilesystemChanged"
	// PoolStalled means that the pool's filesystem does not answer, as when it is frozen.
	PoolStalled PoolCondition = "Stalled"
	// PoolUnusable is any other reason for a pool to be offline.
	PoolUnusable PoolCondition = "Unusable"
)

// Stray is a volume that only its node knows.
type Stray struct {
	Handle      string `json:"handle"`
	Incarnation string `json:"incarnation"`
	// +optional
	Claim ObjectReference `json:"claim,omitzero"`
	Pool  string          `json:"pool"`
	Path  string          `json:"path"`
	// Size is in bytes.
	Size int64 `json:"size"`
	// Used is the room that a deleted volume takes, in bytes.
	// +optional
	Used int64 `json:"used,omitempty"`
	// Created is when the data was made. It tells a namespace's data from that of an earlier namesake.
	// +optional
	Created metav1.Time `json:"created,omitzero"`
	// KeptUntil is set on a deleted volume.
	// +optional
	KeptUntil *metav1.Time `json:"keptUntil,omitempty"`
}

// Applicant is a Node's request to serve an id.
type Applicant struct {
	NodeName string `json:"nodeName"`
	// Since is when it last asked. Of two ids that one Node name has asked for, the later counts.
	Since metav1.MicroTime `json:"since"`
}

// Pool is a directory on a node that holds volumes. Sizes are in bytes.
type Pool struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// UUID is that of the pool's marker.
	// +optional
	UUID string `json:"uuid,omitempty"`
	// Held means that the pool has held volumes, so it never starts afresh by itself.
	// +optional
	Held bool `json:"held,omitempty"`
	// Condition is the pool's state, for programs.
	// +optional
	Condition PoolCondition `json:"condition,omitempty"`
	// Removed means that the pool is no longer configured, and is remembered only because it has held volumes.
	// +optional
	Removed bool `json:"removed,omitempty"`
	// Removal names this spell of being removed. It ends when the pool is configured again or the driver restarts.
	// +optional
	Removal string `json:"removal,omitempty"`
	// Contents is reported only for a removed pool.
	// +optional
	Contents PoolContents `json:"contents,omitzero"`
	// Filesystem is the identity of the one that the pool was last served from.
	// +optional
	Filesystem string `json:"filesystem,omitempty"`
	// Offline says why the pool cannot be used.
	// +optional
	Offline string `json:"offline,omitempty"`
	// Outage names this spell of the pool's disk being away. It ends when the disk is back or the driver restarts.
	// +optional
	Outage string `json:"outage,omitempty"`
	// Disk is equal for pools that draw on the same room.
	// +optional
	Disk string `json:"disk,omitempty"`
	// +optional
	Schedulable bool `json:"schedulable,omitempty"`
	// Quota means that directories are held to their size.
	// +optional
	Quota bool `json:"quota,omitempty"`
	// Reflinks means that copies share blocks.
	// +optional
	Reflinks bool `json:"reflinks,omitempty"`
	// Encrypted means that all of the filesystem lies on dm-crypt. No other kind of encryption is seen.
	// +optional
	Encrypted bool `json:"encrypted,omitempty"`
	// Changes says how a copy finds what a running pod has written. It is empty until the tracker has been tried.
	// +optional
	Changes ChangeSource `json:"changes,omitempty"`
	// WhyScanned says why the tracker is not used.
	// +optional
	WhyScanned string `json:"whyScanned,omitempty"`
	// MissedWrite means that the tracker has missed a write on this node.
	// +optional
	MissedWrite bool `json:"missedWrite,omitempty"`
	// Total is the size of the filesystem.
	// +optional
	Total int64 `json:"total,omitempty"`
	// Used and Available are the filesystem's own figures, as df shows them.
	// +optional
	Used int64 `json:"used,omitempty"`
	// +optional
	Available int64 `json:"available,omitempty"`
	// Capacity is what the pool could promise if it held nothing.
	// +optional
	Capacity int64 `json:"capacity,omitempty"`
	// Promised is what the pool has set aside.
	// +optional
	Promised int64 `json:"promised,omitempty"`
	// Reservable is what it can still promise.
	// +optional
	Reservable int64 `json:"reservable,omitempty"`
	// Free is what it can allocate now.
	// +optional
	Free int64 `json:"free,omitempty"`
}

// ChangeSource is a way to find what has been written.
type ChangeSource string

const (
	// ChangesTracked has a copy read only the written ranges.
	ChangesTracked ChangeSource = "tracker"
	// ChangesScanned has it look at every file, and read each changed one whole.
	ChangesScanned ChangeSource = "scan"
)

// LocalPathNodeList is a list of nodes.
//
// +kubebuilder:object:root=true
type LocalPathNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathNode `json:"items"`
}
