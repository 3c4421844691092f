package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocalPathMove asks the controller to move volumes to another node or pool, under their claims.
// Deleting it cancels the work, unless the move is committed: then it goes on without the object.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=lpm,categories=localpath
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=From,type=string,JSONPath=`.status.from.name`
// +kubebuilder:printcolumn:name=To,type=string,JSONPath=`.status.to.name`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type LocalPathMove struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:validation:XValidation:rule="has(self.claims) ? has(oldSelf.claims) && self.claims == oldSelf.claims : !has(oldSelf.claims)",message="claims cannot change: delete the request and make another"
	// +kubebuilder:validation:XValidation:rule="has(self.volumes) ? has(oldSelf.volumes) && self.volumes == oldSelf.volumes : !has(oldSelf.volumes)",message="volumes cannot change: delete the request and make another"
	// +kubebuilder:validation:XValidation:rule="has(self.snapshots) ? has(oldSelf.snapshots) && self.snapshots == oldSelf.snapshots : !has(oldSelf.snapshots)",message="snapshots cannot change: delete the request and make another"
	// +kubebuilder:validation:XValidation:rule="has(self.node) ? has(oldSelf.node) && self.node == oldSelf.node : !has(oldSelf.node)",message="node cannot change: delete the request and make another"
	// +kubebuilder:validation:XValidation:rule="has(self.pool) ? has(oldSelf.pool) && self.pool == oldSelf.pool : !has(oldSelf.pool)",message="pool cannot change: delete the request and make another"
	Spec MoveSpec `json:"spec"`
	// +optional
	Status MoveStatus `json:"status,omitzero"`
}

// MoveSpec is what is asked. All that it names must be on one node. Of a move that has begun, only MaxDowntime can be changed.
type MoveSpec struct {
	// Claims are of one namespace. To another node, the other claims of their pods go with them.
	// +optional
	// +kubebuilder:validation:MaxItems=100
	Claims []ObjectReference `json:"claims,omitempty"`
	// Volumes are the handles of volumes that have no claim.
	// +optional
	// +kubebuilder:validation:MaxItems=100
	Volumes []string `json:"volumes,omitempty"`
	// Snapshots are the handles of snapshots to move without their volume.
	// +optional
	// +kubebuilder:validation:MaxItems=100
	Snapshots []string `json:"snapshots,omitempty"`

	// Node is the destination's name. With neither this nor Pool, the controller chooses another node.
	// +optional
	Node string `json:"node,omitempty"`
	// Pool is the destination's pool. With no Node, it is a pool of the same node.
	// +optional
	Pool string `json:"pool,omitempty"`
	// AwayFromPool is a pool to leave. Unless Node is set, another pool of the same node is tried before another node.
	// +optional
	AwayFromPool string `json:"awayFromPool,omitempty"`

	// LeaveSnapshots leaves the volumes' snapshots where they are.
	// +optional
	LeaveSnapshots bool `json:"leaveSnapshots,omitempty"`
	// WaitForReplicas evicts a StatefulSet's pod only while all of its other replicas are Ready.
	// +optional
	WaitForReplicas bool `json:"waitForReplicas,omitempty"`
	// ForDrain evicts a pod only while its node is being drained. At other times the move keeps its copy up to date.
	// +optional
	ForDrain bool `json:"forDrain,omitempty"`

	MoveOptions `json:",inline"`
}

// IsSwitchover reports whether a drain has asked for the move only to take a pod to its standby, from a node that stays.
func (s *MoveSpec) IsSwitchover() bool { return s.ForDrain && s.LeaveSnapshots }

// MoveOptions say how a move treats its pods and its old copies.
type MoveOptions struct {
	// EvictUnowned lets the controller evict a pod that nothing would make again.
	// +optional
	EvictUnowned bool `json:"evictUnowned,omitempty"`
	// KeepFor is how long the fenced copies are kept. The default is an hour.
	// +optional
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$`
	// +kubebuilder:validation:Type=string
	KeepFor *metav1.Duration `json:"keepFor,omitempty"`
	// MaxDowntime is the longest that the last pass may be expected to take. A move that would need longer keeps
	// copying, and leaves its pods alone. The default is a minute.
	// +optional
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]+)?(ns|us|µs|ms|s|m|h)){1,3}$`
	// +kubebuilder:validation:Type=string
	MaxDowntime *metav1.Duration `json:"maxDowntime,omitempty"`
}

// MovePhase says how far a move has come.
type MovePhase string

const (
	// MovePlanned means that the destination is chosen, and is yet to set the room aside.
	MovePlanned MovePhase = "Planned"
	// MoveCopying means that the data is being copied while its pods run.
	MoveCopying MovePhase = "Copying"
	// MoveSwitching means that the source takes no new mounts, the PVs are being replaced, and then the pods evicted.
	MoveSwitching MovePhase = "Switching"
	// MoveFinishing means that the pods are ending. The last pass and the fence follow.
	MoveFinishing MovePhase = "Finishing"
	// MoveDone means that the destination serves.
	MoveDone MovePhase = "Done"
	// MoveReturning means that the move has failed or is cancelled, and the PVs are being put back.
	MoveReturning MovePhase = "Returning"
	// MoveFailed means that the destination does not serve. Unless the move was committed, the data stays at the source.
	MoveFailed MovePhase = "Failed"
	// MoveRefused means that nothing was begun.
	MoveRefused MovePhase = "Refused"
)

// MoveStatus is the controller's plan, and how far that has come.
type MoveStatus struct {
	// +optional
	Phase MovePhase `json:"phase,omitempty"`
	// Since is when the phase began.
	// +optional
	Since metav1.Time `json:"since,omitzero"`
	// Message says what the work waits for, or how it ended.
	// +optional
	Message string `json:"message,omitempty"`
	// Obstacle is why the pods may not be evicted, while that is all that the move waits for.
	// +optional
	Obstacle string `json:"obstacle,omitempty"`

	// +optional
	From MoveNode `json:"from,omitzero"`
	// +optional
	To MoveNode `json:"to,omitzero"`
	// +optional
	Members []MoveMember `json:"members,omitempty"`
	// StatefulSets are those whose pods are evicted. Of each, one move at a time has a pod down.
	// +optional
	StatefulSets []ObjectReference `json:"statefulSets,omitempty"`

	// Bytes is how much of TotalBytes the first pass has copied.
	// +optional
	Bytes int64 `json:"bytes,omitempty"`
	// +optional
	TotalBytes int64 `json:"totalBytes,omitempty"`

	// Committed means that the source is told to fence its copies. From then on it cannot be cancelled.
	// +optional
	Committed bool `json:"committed,omitempty"`
	// Ended is when the phase became Done, Failed or Refused. The controller deletes the object an hour later.
	// +optional
	Ended *metav1.Time `json:"ended,omitempty"`
	// Conditions has Ready, which is true once the destination serves.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MoveNode is a node as a PV names it.
type MoveNode struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// +optional
	HostnameLabel string `json:"hostnameLabel,omitempty"`
}

// MoveMember is one volume or snapshot of a move.
type MoveMember struct {
	Handle string `json:"handle"`
	// +optional
	Snapshot    bool   `json:"snapshot,omitempty"`
	Incarnation string `json:"incarnation"`
	// Epoch is that of the source.
	// +optional
	Epoch int64 `json:"epoch,omitempty"`
	// +optional
	Claim ObjectReference `json:"claim,omitzero"`
	// +optional
	PV   string   `json:"pv,omitempty"`
	From MovePool `json:"from"`
	To   MovePool `json:"to"`
	// Standby is set if the volume's standby is at the destination, and so takes the place of a new copy.
	// +optional
	Standby *MoveStandby `json:"standby,omitempty"`
}

// MoveStandby names the standby that a move switches over to.
type MoveStandby struct {
	ID    string `json:"id"`
	Group string `json:"group"`
}

// MovePool is a pool at one end of a move.
type MovePool struct {
	Name string `json:"name"`
	UUID string `json:"uuid"`
}

// LocalPathMoveList is a list of moves.
//
// +kubebuilder:object:root=true
type LocalPathMoveList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []LocalPathMove `json:"items"`
}

// IsRunning reports whether the move has begun, and has not ended.
func (m *LocalPathMove) IsRunning() bool { return m.Status.Phase != "" && m.Status.Ended == nil }

// Member returns the move's entry for a volume or a snapshot, or nil.
func (m *LocalPathMove) Member(handle string, snapshot bool) *MoveMember {
	for i, member := range m.Status.Members {
		if member.Handle == handle && member.Snapshot == snapshot {
			return &m.Status.Members[i]
		}
	}
	return nil
}

// RunningWith returns the running move that has a volume or a snapshot, or nil. Of two that began at once, one is always first.
func (l *LocalPathMoveList) RunningWith(handle string, snapshot bool) (first *LocalPathMove) {
	for i := range l.Items {
		move := &l.Items[i]
		if move.IsRunning() && move.Member(handle, snapshot) != nil && (first == nil || move.comesBefore(first)) {
			first = move
		}
	}
	return first
}

func (m *LocalPathMove) comesBefore(other *LocalPathMove) bool {
	if isPlanned := m.Status.Phase == MovePlanned; isPlanned != (other.Status.Phase == MovePlanned) {
		return !isPlanned
	}
	return m.Name < other.Name
}
