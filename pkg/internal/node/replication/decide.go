package replication

import (
	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/record"
)

// Action changes a replica's role on its disk.
type Action string

const (
	// Promote makes a whole follower or a fenced replica serve.
	Promote Action = "Promote"
	// HandOver fences a replica once its follower has all of it.
	HandOver Action = "HandOver"
	// Supersede fences a replica that another takes over from without it.
	Supersede Action = "Supersede"
	// Discard deletes a replica that does not serve.
	Discard Action = "Discard"
	// Follow makes a replica of an earlier epoch the standby of the present one.
	Follow Action = "Follow"
	// SetApart makes a fenced replica a volume of its own.
	SetApart Action = "SetApart"
)

// Work is what a node does about a replica.
type Work struct {
	// Action is "" if the role stays.
	Action Action
	// Holds means that new mounts are refused.
	Holds bool
	// Sends and Receives are for the peer that the spec names.
	Sends, Receives bool
	// IsGone means that the replica is reported absent: what serves in its pool is another.
	IsGone bool
}

// Decide holds a spec against the disk, which outranks it. The role is "" if the disk cannot be read.
func Decide(spec api.ReplicaSpec, role api.Role, epoch int64) Work {
	isToBeFenced := spec.Role == api.RoleFenced && spec.Held
	isOutOfDate := epoch > spec.Epoch

	switch {
	case role == "":
		return Work{Holds: spec.Held}
	case role == api.RoleAbsent && isToBeFenced:
		// Its record may have outlived its data, and would keep another pool of this node from serving.
		return Work{Action: Supersede, Holds: true}
	case role == api.RoleAbsent:
		return Work{Holds: spec.Held, Receives: isFollowing(spec)}
	case role == api.RoleServing && (isOutOfDate || (spec.Role != api.RoleServing && !isToBeFenced)):
		return Work{IsGone: spec.Discard}
	case role == api.RoleServing && isToBeFenced && spec.Peer == nil:
		return Work{Action: Supersede, Holds: true}
	case role == api.RoleServing && isToBeFenced:
		return Work{Action: HandOver, Holds: true, Sends: true}
	case role == api.RoleServing:
		return Work{Holds: spec.Held, Sends: spec.Peer != nil}
	case isOutOfDate:
		return Work{}
	case spec.Role == api.RoleServing && spec.Epoch > epoch:
		return Work{Action: Promote}
	case spec.Discard:
		return Work{Action: Discard}
	case spec.SetApart && role == api.RoleFenced:
		return Work{Action: SetApart}
	case spec.IsStandby() && spec.Epoch > epoch:
		return Work{Action: Follow}
	}
	return Work{Receives: role == api.RoleFollowing && isFollowing(spec)}
}

func isFollowing(spec api.ReplicaSpec) bool {
	return spec.Role == api.RoleFollowing && spec.Peer != nil && !spec.Discard
}

// Swap is a source's side of the compare-and-swap that disarms it.
type Swap struct {
	// IsAllowed means that no standby can have been promoted by itself, provided that Clear succeeds.
	IsAllowed bool
	// Clear are the objects whose status is to lose Armed, each only if it is still as it was read.
	Clear []*api.LocalPathReplica
}

// DecideSwap takes a volume's replicas on this node, and then its own object or nil, both as the API server has just given them.
func DecideSwap(own []*api.LocalPathReplica, data *api.LocalPathVolume, nodeID string) (swap Swap) {
	for _, r := range own {
		switch {
		case r.Spec.Role == api.RoleFenced && r.Spec.Held:
			return Swap{}
		case r.Spec.Role == api.RoleServing:
			swap.Clear = append(swap.Clear, r)
		}
	}
	// A cutover is marked on the volume before any replica is ordered fenced, and ends with the volume elsewhere.
	isSettledHere := data != nil && data.Labels[api.NodeIDLabel] == nodeID && !data.Spec.Cutover
	swap.IsAllowed = len(swap.Clear) > 0 || isSettledHere
	return swap
}

// RoleOf names a record's role as an object does.
func RoleOf(role record.Role) api.Role {
	switch role {
	case record.Serving:
		return api.RoleServing
	case record.Following:
		return api.RoleFollowing
	case record.Fenced:
		return api.RoleFenced
	}
	return api.RoleAbsent
}
