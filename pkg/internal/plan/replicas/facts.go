// Package replicas decides which copy of a volume or snapshot serves, and what becomes of the others. It is pure: the
// controller gathers the facts and carries out the step. It alone orders a replica held, fenced, promoted or discarded.
//
//	facts ─▶ agree with the disks ─▶ choose the target ─▶ cut over to it ─▶ retire the rest
//
// docs/architecture.md has the rules in prose, and pkg/simulation tries them against dying nodes.
package replicas

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Facts are all that the next step for one incarnation of a volume or snapshot depends on.
type Facts struct {
	Now time.Time
	// Data is nil if there is no LocalPathVolume or LocalPathSnapshot.
	Data *Data
	// Replicas are in order of name.
	Replicas []*api.LocalPathReplica
	// Siblings are the replicas of other data that share a group with one of these.
	Siblings []*api.LocalPathReplica
	// Sightings are what the nodes that are not gone list in their status.
	Sightings []Sighting
	PVs       []PV
	// IsReplacing means that a PV is being written again, and may be absent.
	IsReplacing bool
	// Move is the running move that has this data, or nil.
	Move *api.LocalPathMove
	// Pods are those that use the claim and have a node. They are known only in a cutover.
	Pods []Pod
	// Node returns the state of the node with an id.
	Node func(id string) NodeState
}

// Place is where a replica lies.
type Place struct{ NodeID, PoolUUID string }

// PlaceOf returns where a replica lies.
func PlaceOf(r *api.LocalPathReplica) Place {
	return Place{NodeID: kube.NodeIDOf(r), PoolUUID: r.Spec.PoolUUID}
}

// Data is what matters of a LocalPathVolume or LocalPathSnapshot.
type Data struct {
	IsSnapshot bool
	NodeID     string
	Spec       api.DataSpec
	Status     api.DataStatus
}

func (d *Data) place() Place { return Place{NodeID: d.NodeID, PoolUUID: d.Spec.PoolUUID} }

// IsReadyIn reports whether the object is routed to a place, and the node has found the data there.
func (d *Data) IsReadyIn(place Place) bool {
	return d.place() == place && d.Status.Phase == api.PhaseReady && d.Status.PoolUUID == place.PoolUUID
}

func (d *Data) isDeleted() bool {
	return d != nil && d.Spec.Order != nil && d.Spec.Order.Action == api.ActionDelete && d.Status.Phase == api.PhaseDeleted
}

// Sighting is a copy that a node has reported.
type Sighting struct {
	api.Replica
	NodeID string
}

// MovedFromAnnotation holds the id of the node that a PV led to before its last cutover.
const MovedFromAnnotation = "localpath.io/moved-from"

// PV is what matters of a PersistentVolume.
type PV struct {
	Name string
	// Place has no pool for a static PV that names none.
	Place
	Epoch       int64
	Incarnation string
	// HasMoved means that a cutover has written the PV.
	HasMoved bool
}

// PVOf returns where one of our PVs leads.
func PVOf(pv *corev1.PersistentVolume) PV {
	// These two are returned even if another attribute is wrong.
	attributes, _ := volume.ParseAttributes(pv.Spec.CSI.VolumeAttributes)
	return PV{
		Name: pv.Name, Place: Place{NodeID: topology.IDOf(pv), PoolUUID: attributes.PoolUUID}, Epoch: attributes.Epoch,
		Incarnation: attributes.Incarnation, HasMoved: metav1.HasAnnotation(pv.ObjectMeta, MovedFromAnnotation),
	}
}

// LeadsTo reports whether the PV's pods would look for their data in a place.
func (pv PV) LeadsTo(place Place) bool {
	return pv.NodeID == place.NodeID && (pv.PoolUUID == "" || pv.PoolUUID == place.PoolUUID)
}

// Pod is what matters of a pod that uses the claim.
type Pod struct {
	UID types.UID
	// NodeID is "" if the pod's Node is gone.
	NodeID string
	// IsOwned means that something would make the pod again.
	IsOwned             bool
	IsPending, IsEnding bool
}

// NodeState says how much can be expected of a node.
type NodeState int

const (
	// Ready is a node whose kubelet is alive.
	Ready NodeState = iota
	// NotReady is a node that may be dead, or only cut off with its pods running.
	NotReady
	// OutOfService is a NotReady node with that taint, which is someone's word that it is off.
	OutOfService
	// Gone is a node whose Node is deleted.
	Gone
)

// IsLost reports whether nothing runs on the node.
func (s NodeState) IsLost() bool { return s == OutOfService || s == Gone }

// StateOf returns the state of the node that holds an id. Either object may be nil.
func StateOf(own *api.LocalPathNode, node *corev1.Node) NodeState {
	isOutOfService := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService }
	switch {
	case own != nil && own.Spec.GoneSince != nil:
		return Gone
	case node == nil:
		// It may have been renamed.
		return NotReady
	case kube.IsReady(node):
		return Ready
	case slices.ContainsFunc(node.Spec.Taints, isOutOfService):
		return OutOfService
	}
	return NotReady
}

// New returns a replica's object.
func New(nodeID string, replica api.Replica) *api.LocalPathReplica {
	return &api.LocalPathReplica{
		ObjectMeta: metav1.ObjectMeta{
			Name:   Name(replica.PoolUUID, replica.ID),
			Labels: map[string]string{api.NodeIDLabel: nodeID, DataLabel: Key(replica.Handle, replica.Snapshot)},
		},
		Spec: api.ReplicaSpec{Replica: replica},
	}
}

// DataLabel holds the Key of the data that a replica is a copy of.
const DataLabel = "localpath.io/data"

// Key names a volume or a snapshot in a way that suits a label.
func Key(handle string, snapshot bool) string {
	return kube.Digest(handle, strconv.FormatBool(snapshot))
}

// Name returns the name of a replica's object.
func Name(poolUUID, id string) string { return kube.Digest(poolUUID, id) }

// followerID returns the id of the replica that a move adds, or switches over to. Moves that release 3ae57a3 began have the same on disk.
func followerID(move *api.LocalPathMove, handle string, snapshot bool) string {
	if member := move.Member(handle, snapshot); member != nil && member.Standby != nil {
		return member.Standby.ID
	}
	return kube.Digest(string(move.UID), handle, strconv.FormatBool(snapshot))
}

func (f Facts) find(matches func(*api.LocalPathReplica) bool) *api.LocalPathReplica {
	if at := slices.IndexFunc(f.Replicas, matches); at >= 0 {
		return f.Replicas[at]
	}
	return nil
}

func (f Facts) nodeOf(r *api.LocalPathReplica) NodeState { return f.Node(kube.NodeIDOf(r)) }

// isLost reports whether a replica can neither be written to nor read.
func (f Facts) isLost(r *api.LocalPathReplica) bool {
	return f.nodeOf(r).IsLost() || r.Answer().Role == api.RoleAbsent
}

// topEpoch is the highest that a replica is known to have, or has been ordered to take.
func (f Facts) topEpoch() (top int64) {
	if f.Data != nil {
		top = f.Data.Status.Epoch
	}
	for _, r := range f.Replicas {
		top = max(top, r.Spec.Epoch)
	}
	return top
}

// mayServe reports whether a replica serves, is about to, or has yet to be fenced.
func mayServe(r *api.LocalPathReplica) bool { return r.Spec.Role == api.RoleServing || r.Spec.Held }

// CanBePromoted reports whether a replica that does not serve shows one instant.
func CanBePromoted(r *api.LocalPathReplica) bool {
	return !mayServe(r) && !r.Spec.SetApart && r.Status.Role != api.RoleServing && r.Status.Instant != nil
}

func isWhole(r *api.LocalPathReplica) bool { return CanBePromoted(r) && r.Answer().Instant != nil }

// areGrouped also knows the two ends of a move of format 2, which share their id.
func areGrouped(a, b *api.LocalPathReplica) bool {
	return a.Spec.ID == b.Spec.ID || (a.Spec.Group != "" && a.Spec.Group == b.Spec.Group)
}

// inGroupOf reports whether any replica of r's group matches, of this data or of other data.
func (f Facts) inGroupOf(r *api.LocalPathReplica, matches func(*api.LocalPathReplica) bool) bool {
	isMatch := func(other *api.LocalPathReplica) bool { return areGrouped(r, other) && matches(other) }
	return slices.ContainsFunc(f.Replicas, isMatch) || slices.ContainsFunc(f.Siblings, isMatch)
}
