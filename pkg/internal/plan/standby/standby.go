// Package standby decides which standbys the volumes of one pod have. It is pure. It makes followers and says which of them
// stay; package replicas feeds, promotes and discards them.
package standby

import (
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// groupPrefix tells a fenced replica that has handed over to its standby from one that a move has left.
const groupPrefix = "standby-"

// Group is the volumes that share a standby's node and instant.
type Group struct {
	// Members are in the same order each time.
	Members []replicas.Facts
	// IsWanted is true if any member's policy asks for a standby. FailoverLag is nil unless any asks for automatic failover.
	IsWanted    bool
	FailoverLag *metav1.Duration
	// ShouldLeave reports whether a replica's node or pool is one to get away from, if another can be found.
	ShouldLeave func(*api.LocalPathReplica) bool
	// Place finds a node and pools.
	Place func(Search) (Placement, error)
}

// Search is for a place for standbys.
type Search struct {
	// On, if set, is the id of the only node that will do. NotOn are the ids of nodes that will not.
	On    string
	NotOn []string
	// Handles are those of the volumes that need a pool.
	Handles []string
}

// Placement has the UUID of a pool for each handle.
type Placement struct {
	NodeID string
	Pools  map[string]string
}

// Decide returns steps that create or update replicas, in the order to take them. The error is Place's; the steps count then too.
func Decide(g Group) (steps []replicas.Step, err error) {
	switch {
	case slices.ContainsFunc(g.Members, isChangingPlaces):
		return nil, nil
	case !g.IsWanted:
		return g.dismissAllBut(nil, "no standby is wanted"), nil
	case slices.ContainsFunc(g.Members, g.isAway):
		return nil, nil
	}

	nodeID := g.presentNode()
	kept := g.candidatesOn(nodeID)
	isLeaving := slices.ContainsFunc(kept, g.ShouldLeave)
	if nodeID != "" && !isLeaving {
		if steps, err = g.completeOn(nodeID, kept); err == nil {
			return steps, nil
		}
	}

	placement, err := g.Place(Search{NotOn: g.nodesInUse(), Handles: g.handlesWithout(nil)})
	if err == nil {
		return g.establish(placement, nil), nil
	}
	if len(kept) == len(g.Members) {
		return g.establish(Placement{NodeID: nodeID}, kept), nil
	}
	// One on a node that is out of service is kept for want of another, since that node may return.
	mayStay := slices.Clone(kept)
	for _, f := range g.Members {
		if r := f.Standby(); r != nil && f.Node(kube.NodeIDOf(r)).IsLost() {
			mayStay = append(mayStay, r)
		}
	}
	steps = g.dismissAllBut(mayStay, "it can no longer follow the replica that serves")

	// A pod cannot fail over with only some of its volumes.
	for _, r := range kept {
		steps = appendSet(steps, replicas.Change(r, "another volume of its pod has no standby", func(next *api.ReplicaSpec) { next.FailoverLag = nil }))
	}
	return steps, err
}

func appendSet(steps []replicas.Step, step replicas.Step) []replicas.Step {
	if step.Action == "" {
		return steps
	}
	return append(steps, step)
}

// isChangingPlaces is also true while another volume of its group has gone ahead.
func isChangingPlaces(f replicas.Facts) bool {
	isAsked := func(r *api.LocalPathReplica) bool { return r.Spec.Request != "" }
	if f.Data == nil || f.Data.Spec.Cutover || f.IsReplacing || f.Move != nil || slices.ContainsFunc(f.Replicas, isAsked) {
		return true
	}
	standby := f.Standby()
	// The data has gone to a third node. After a restore of etcd, its fenced copy may still name the standby's group.
	if standby != nil && standby.Spec.Epoch < f.Data.Status.Epoch {
		return false
	}
	return slices.ContainsFunc(f.Replicas, f.IsCommitOfOthers) || slices.ContainsFunc(f.Siblings, func(other *api.LocalPathReplica) bool {
		return standby != nil && other.Spec.Group == standby.Spec.Group && other.Spec.Role == api.RoleFenced
	})
}

// isAway reports whether a volume cannot be read where the others are.
func (g Group) isAway(f replicas.Facts) bool {
	d := f.Data
	place := replicas.Place{NodeID: g.Members[0].Data.NodeID, PoolUUID: d.Spec.PoolUUID}
	isOutranked := slices.ContainsFunc(f.Replicas, func(r *api.LocalPathReplica) bool { return r.Spec.Epoch > d.Status.Epoch }) ||
		slices.ContainsFunc(f.PVs, func(pv replicas.PV) bool { return pv.Epoch > d.Status.Epoch || !pv.LeadsTo(place) })
	return !d.IsReadyIn(place) || d.Spec.Order != nil || f.Node(d.NodeID) != replicas.Ready || isOutranked
}

// isCandidate is true of a standby, and of a replica that has handed over to one. The volume must descend from either.
func (g Group) isCandidate(f replicas.Facts, r *api.LocalPathReplica) bool {
	spec, epoch := r.Spec, f.Data.Status.Epoch
	isSpoilt := spec.Diverged || r.Status.Diverged || spec.Discard || spec.SetApart || spec.Epoch < epoch-1
	if isSpoilt || f.Node(kube.NodeIDOf(r)).IsLost() || kube.NodeIDOf(r) == f.Data.NodeID {
		return false
	}
	if spec.IsStandby() {
		return spec.RetiredAt == nil
	}
	hasHandedOver := spec.Role == api.RoleFenced && r.Status.Role == api.RoleFenced && !spec.Held && spec.Epoch == epoch-1
	return hasHandedOver && strings.HasPrefix(spec.Group, groupPrefix) && !g.ShouldLeave(r)
}

// presentNode returns the id of the node that has standbys already, or "". One that is to stay comes first.
func (g Group) presentNode() (nodeID string) {
	for _, f := range g.Members {
		for _, r := range f.Replicas {
			switch {
			case !g.isCandidate(f, r):
			case r.Spec.IsStandby() && !g.ShouldLeave(r):
				return kube.NodeIDOf(r)
			case nodeID == "":
				nodeID = kube.NodeIDOf(r)
			}
		}
	}
	return nodeID
}

// candidatesOn returns at most one for each member.
func (g Group) candidatesOn(nodeID string) (found []*api.LocalPathReplica) {
	for _, f := range g.Members {
		isThere := func(r *api.LocalPathReplica) bool { return kube.NodeIDOf(r) == nodeID && g.isCandidate(f, r) }
		if at := slices.IndexFunc(f.Replicas, isThere); at >= 0 {
			found = append(found, f.Replicas[at])
		}
	}
	return found
}

func ofHandle(all []*api.LocalPathReplica, handle string) *api.LocalPathReplica {
	if at := slices.IndexFunc(all, func(r *api.LocalPathReplica) bool { return r.Spec.Handle == handle }); at >= 0 {
		return all[at]
	}
	return nil
}

func (g Group) handlesWithout(kept []*api.LocalPathReplica) (handles []string) {
	for _, f := range g.Members {
		if ofHandle(kept, f.Data.Spec.Handle) == nil {
			handles = append(handles, f.Data.Spec.Handle)
		}
	}
	return handles
}

// nodesInUse have a replica that is in a new follower's way. A fenced one is not.
func (g Group) nodesInUse() []string {
	ids := []string{g.Members[0].Data.NodeID}
	for _, f := range g.Members {
		for _, r := range f.Replicas {
			if r.Spec.Role != api.RoleFenced || r.Spec.Held {
				ids = append(ids, kube.NodeIDOf(r))
			}
		}
	}
	return ids
}

func (g Group) completeOn(nodeID string, kept []*api.LocalPathReplica) (steps []replicas.Step, err error) {
	placement := Placement{NodeID: nodeID}
	if lacking := g.handlesWithout(kept); len(lacking) > 0 {
		if placement, err = g.Place(Search{On: nodeID, Handles: lacking}); err != nil {
			return nil, err
		}
	}
	return g.establish(placement, kept), nil
}

// name changes with each promotion, so a replica that was fenced in an earlier group says nothing of this one.
func (g Group) name(nodeID string) string {
	parts := []string{nodeID}
	for _, f := range g.Members {
		parts = append(parts, f.Data.Spec.Handle, f.Data.Status.Incarnation, strconv.FormatInt(f.Data.Status.Epoch, 10))
	}
	return groupPrefix + kube.Digest(parts...)
}

// establish makes the new standbys before it dismisses the old.
func (g Group) establish(placement Placement, kept []*api.LocalPathReplica) (steps []replicas.Step) {
	name := g.name(placement.NodeID)
	for _, f := range g.Members {
		data := f.Data
		join := func(next *api.ReplicaSpec) {
			next.Role, next.Epoch, next.Group, next.Members = api.RoleFollowing, data.Status.Epoch, name, int32(len(g.Members))
			next.FailoverLag, next.KeepFor, next.RetiredAt = g.FailoverLag, nil, nil
		}
		if r := ofHandle(kept, data.Spec.Handle); r != nil {
			steps = appendSet(steps, replicas.Change(r, "it is to be the standby of the replica that serves", join))
			continue
		}

		pool := placement.Pools[data.Spec.Handle]
		r := replicas.New(placement.NodeID, api.Replica{
			ID: kube.Digest(name, data.Spec.Handle, pool), Handle: data.Spec.Handle, Incarnation: data.Status.Incarnation, PoolUUID: pool,
		})
		join(&r.Spec)
		// One of that name that has been dismissed must go first.
		if !slices.ContainsFunc(f.Replicas, func(other *api.LocalPathReplica) bool { return other.Name == r.Name }) {
			steps = append(steps, replicas.Step{Action: replicas.Create, Reason: "the volume is to have a standby", Replica: r})
		}
	}
	return append(steps, g.dismissAllBut(kept, "another node is to have the standby")...)
}

// dismissAllBut makes plain followers of standbys. Those are discarded while another replica serves.
func (g Group) dismissAllBut(kept []*api.LocalPathReplica, reason string) (steps []replicas.Step) {
	for _, f := range g.Members {
		for _, r := range f.Replicas {
			if r.Spec.IsStandby() && !slices.Contains(kept, r) {
				steps = append(steps, replicas.Change(r, reason, func(next *api.ReplicaSpec) {
					// Nothing would check that the others of its group show the same instant, so it must not take over by itself.
					next.Members, next.FailoverLag, next.Peer, next.RetiredAt = 0, nil, nil, &metav1.Time{Time: f.Now}
					next.Diverged = next.Diverged || r.Spec.Epoch < f.Data.Status.Epoch-1
				}))
			}
		}
	}
	return steps
}
