package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LocalPathReplica is one copy of a volume or a snapshot, in one pool. There are such objects while the data has more than
// one copy; its only copy is described by its LocalPathVolume or LocalPathSnapshot.
// A node sends or takes data only for such an object, and only with the peer that the object names.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lprep,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Handle,type=string,JSONPath=`.spec.handle`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name=Role,type=string,JSONPath=`.status.role`
// +kubebuilder:printcolumn:name=Epoch,type=integer,JSONPath=`.status.epoch`
// +kubebuilder:printcolumn:name=Instant,type=string,JSONPath=`.status.instant`
// +kubebuilder:printcolumn:name=Problem,type=string,JSONPath=`.status.problem.message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type LocalPathReplica struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec ReplicaSpec `json:"spec"`
	// +optional
	Status ReplicaStatus `json:"status,omitzero"`
}

// Role is what a replica is for.
type Role string

const (
	// RoleServing is the one replica that can be mounted.
	RoleServing Role = "Serving"
	// RoleFollowing is a replica that the serving one fills.
	RoleFollowing Role = "Following"
	// RoleFenced is a replica that has served, and cannot be mounted.
	RoleFenced Role = "Fenced"
	// RoleAbsent is only reported: the pool has no such copy.
	RoleAbsent Role = "Absent"
)

// Replica is what a replica's record on disk and its object both say.
type Replica struct {
	// ID names the replica's files while it does not serve.
	ID     string `json:"id"`
	Handle string `json:"handle"`
	// +optional
	Snapshot bool `json:"snapshot,omitempty"`
	// +optional
	Incarnation string `json:"incarnation,omitempty"`
	// +optional
	PoolUUID string `json:"poolUUID,omitempty"`
	Role     Role   `json:"role"`
	// Epoch rises with each promotion. A follower has that of the replica that fills it.
	// +optional
	Epoch int64 `json:"epoch,omitempty"`
	// Group is the same for the replicas that change roles together, as those of one move do.
	// +optional
	Group string `json:"group,omitempty"`
	// Members makes a follower a standby, which stays and always shows one instant. It counts the standbys of the group.
	// +optional
	Members int32 `json:"members,omitempty"`
	// KeepFor is how long the replica is kept once it is fenced. The default is 7 days.
	// +optional
	KeepFor *metav1.Duration `json:"keepFor,omitempty"`
	// Diverged means that the replica may hold writes that its successor lacks, so only an admin discards it.
	// +optional
	Diverged bool `json:"diverged,omitempty"`
}

// ReplicaSpec is what is wanted of a replica. The role Serving, with an epoch above that on disk, is the order to promote it.
// The role Fenced, with Held, is the order to fence it. A disk with a higher epoch obeys no order.
type ReplicaSpec struct {
	Replica `json:",inline"`
	// NodeName is the present name of the node whose id is in the object's topology label.
	// +optional
	NodeName string `json:"nodeName,omitempty"`
	// Held has the replica refuse new mounts. Its peer gets the last pass once there are none.
	// +optional
	Held bool `json:"held,omitempty"`
	// Peer is the replica that this one fills, or is filled by.
	// +optional
	Peer *Peer `json:"peer,omitempty"`
	// RetiredAt is when the replica was first seen not to be needed.
	// +optional
	RetiredAt *metav1.Time `json:"retiredAt,omitempty"`
	// Discard is the order to delete the replica. One that serves is never deleted in this way.
	// +optional
	Discard bool `json:"discard,omitempty"`
	// SetApart is the order to make a fenced replica a volume of its own.
	// +optional
	SetApart bool `json:"setApart,omitempty"`
	// FailoverLag is set on a standby that takes over by itself. It does not if it was further behind than this.
	// +optional
	FailoverLag *metav1.Duration `json:"failoverLag,omitempty"`
	// Revoke is the order to a standby never to renew the lease of this term, if that has run out.
	// +optional
	Revoke int64 `json:"revoke,omitempty"`
	// LostLease means that the replica was armed when it was ordered fenced, and its lease revoked. So its pods are frozen.
	// +optional
	LostLease bool `json:"lostLease,omitempty"`
	// Request is what an admin asks. The controller removes a request that it cannot grant.
	// +optional
	// +kubebuilder:validation:Enum=Promote;ForcePromote;Discard;SetApart
	Request ReplicaRequest `json:"request,omitempty"`
	// Fills is set on both ends of a clone or a restore from another node. It is the LocalPathVolume that is being made.
	// +optional
	Fills *LocalReference `json:"fills,omitempty"`
}

// ReplicaRequest is what an admin can ask for a replica that does not serve.
type ReplicaRequest string

const (
	// RequestPromote has the replica serve, if the one that served is known to be lost.
	RequestPromote ReplicaRequest = "Promote"
	// RequestForcePromote is also the admin's word that a NotReady node, or an offline disk, is not being written to.
	RequestForcePromote ReplicaRequest = "ForcePromote"
	// RequestDiscard has the replica deleted.
	RequestDiscard ReplicaRequest = "Discard"
	// RequestSetApart has a fenced replica become a volume of its own, which can be imported.
	RequestSetApart ReplicaRequest = "SetApart"
)

// Peer is the other end of a copy.
type Peer struct {
	NodeID string `json:"nodeID"`
	// Follower is the ID of the replica that is filled.
	Follower string `json:"follower"`
	// Members is set on the source of a standby. It counts the volumes that are sent together.
	// +optional
	Members int32 `json:"members,omitempty"`
	// Leases means that the standby takes over by itself, so its source is to be armed.
	// +optional
	Leases bool `json:"leases,omitempty"`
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

// ReplicaStatus is what a node reports of a replica.
type ReplicaStatus struct {
	// ObservedGeneration is that of the spec that the node has acted on.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Role and Epoch are what the disk says. Role is empty while the disk cannot be read.
	// +optional
	Role Role `json:"role,omitempty"`
	// +optional
	Epoch int64 `json:"epoch,omitempty"`
	// Group is the one in which a fenced replica has given way. It is the replica's ID if the disk does not know.
	// +optional
	Group string `json:"group,omitempty"`
	// Instant is the moment that a whole follower or a fenced replica shows.
	// A serving replica has one while its follower has all of it.
	// +optional
	Instant *metav1.Time `json:"instant,omitempty"`
	// Fed means that a standby's source is connected.
	// +optional
	Fed bool `json:"fed,omitempty"`
	// Current means that a standby's source keeps confirming that nothing has been written since the instant.
	// +optional
	Current bool `json:"current,omitempty"`
	// ConfirmedEvery is how often it does so, rounded up. A write that is younger than that may not have been seen.
	// +optional
	ConfirmedEvery metav1.Duration `json:"confirmedEvery,omitzero"`
	// Armed is set while a serving replica's pods run only on its standby's lease. Clearing it is how its node disarms.
	// +optional
	Armed *Lease `json:"armed,omitempty"`
	// DisarmedAt is the resourceVersion at which its node has disarmed. It makes that a change, so that no earlier write can land after it.
	// +optional
	DisarmedAt string `json:"disarmedAt,omitempty"`
	// Lapse is set on a standby whose source has not renewed its lease in time.
	// +optional
	Lapse *Lapse `json:"lapse,omitempty"`
	// Unchecked means that a fenced replica has yet to be read whole against what its successor was sent.
	// +optional
	Unchecked bool `json:"unchecked,omitempty"`
	// Diverged means that the disk knows a fenced replica to hold writes that its successor may lack.
	// +optional
	Diverged bool `json:"diverged,omitempty"`
	// Feed is reported while a serving replica is connected to its follower.
	// +optional
	Feed *Feed `json:"feed,omitempty"`
	// Users are the UIDs of the pods that have the replica mounted, while it is held or has a follower.
	// +optional
	Users []types.UID `json:"users,omitempty"`
	// BeingRead means that a snapshot, a clone or a restore is reading the replica.
	// +optional
	BeingRead bool `json:"beingRead,omitempty"`
	// +optional
	Problem *ReplicaProblem `json:"problem,omitempty"`
	// Conditions has Ready, which is true while the replica serves, or shows one instant.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Lease names one spell in which a source is armed.
type Lease struct {
	// Follower is the ID of the standby that grants it.
	Follower string `json:"follower"`
	Term     int64  `json:"term"`
}

// Lapse is a lease that has run out.
type Lapse struct {
	Term int64 `json:"term"`
	// LastGranted is when the source was last heard, or else when the standby's driver started.
	LastGranted metav1.Time `json:"lastGranted"`
	// Revoked means that it is never renewed again.
	// +optional
	Revoked bool `json:"revoked,omitempty"`
}

// Feed is how far a follower has been filled.
type Feed struct {
	// Bytes is how much of TotalBytes the first pass has copied.
	// +optional
	Bytes int64 `json:"bytes,omitempty"`
	// +optional
	TotalBytes int64 `json:"totalBytes,omitempty"`
	// CaughtUp means that what is left is small, or has stopped shrinking.
	// +optional
	CaughtUp bool `json:"caughtUp,omitempty"`
	// FirstPass is how long the first pass took until it was durable, and LatestPass how long the latest did.
	// +optional
	FirstPass metav1.Duration `json:"firstPass,omitzero"`
	// +optional
	LatestPass metav1.Duration `json:"latestPass,omitzero"`
	// Obstacle says why a standby gets no new instant, or its source is not armed.
	// +optional
	Obstacle string `json:"obstacle,omitempty"`
}

// ReplicaProblem is why a node cannot do what a replica's spec asks. The node keeps trying.
type ReplicaProblem struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// Lasting means that it will not pass by itself.
	// +optional
	Lasting bool `json:"lasting,omitempty"`
}

// IsStandby reports whether the replica is a follower that is to stay.
func (r Replica) IsStandby() bool { return r.Role == RoleFollowing && r.Members > 0 }

// HandleApart returns the handle that a fenced replica gets when it is set apart.
func (r Replica) HandleApart() string { return "copy-" + r.ID }

// Answer returns what the node has reported of the present spec. It is empty if there is no such object or report.
func (r *LocalPathReplica) Answer() ReplicaStatus {
	if r == nil || r.Status.ObservedGeneration != r.Generation {
		return ReplicaStatus{}
	}
	return r.Status
}

// LocalPathReplicaList is a list of replicas.
//
// +kubebuilder:object:root=true
type LocalPathReplicaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathReplica `json:"items"`
}
