package replicas

import (
	"slices"
	"strconv"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// agreeWithDisks gives each copy an object, and has each object say what its disk does.
func (f Facts) agreeWithDisks() Step {
	if missing := f.withoutObject(); missing != nil {
		return Step{Action: Create, Reason: "a node holds this copy", Replica: New(missing.NodeID, missing.Replica)}
	}
	return first(func() Step { return f.each(followDisk) }, func() Step { return f.each(f.dropTwin) })
}

// withoutObject returns a copy that needs an object and has none, or nil. Data that has one copy needs none.
func (f Facts) withoutObject() *Sighting {
	sightings := f.allSightings()
	isAlone := len(sightings) == 1 && sightings[0].Role == api.RoleServing && (f.Data == nil || f.Data.place() == sightings[0].place())
	if len(f.Replicas) == 0 && isAlone && !f.anyPVLeadsAway(sightings[0].place()) {
		return nil
	}
	for _, s := range sightings {
		if f.find(s.isOf) == nil {
			return &s
		}
	}
	return nil
}

// anyPVLeadsAway is true of a PV that a cutover has written for another place.
func (f Facts) anyPVLeadsAway(place Place) bool {
	return f.Data != nil && slices.ContainsFunc(f.PVs, func(pv PV) bool { return pv.HasMoved && !pv.LeadsTo(place) })
}

func (s Sighting) place() Place { return Place{NodeID: s.NodeID, PoolUUID: s.PoolUUID} }

// isOf goes by the place for a copy that serves, which has no id on its disk.
func (s Sighting) isOf(r *api.LocalPathReplica) bool {
	if PlaceOf(r) != s.place() {
		return false
	}
	return r.Spec.ID == s.ID || (s.Role == api.RoleServing && r.Spec.Epoch >= s.Epoch && r.Spec.Role != api.RoleFollowing)
}

// allSightings adds the copy that the data's own object describes.
func (f Facts) allSightings() (all []Sighting) {
	if own := f.ownSighting(); own != nil {
		all = append(all, *own)
	}
	for _, s := range f.Sightings {
		if s.Role != api.RoleServing || f.countsAsServing(s) {
			all = append(all, s)
		}
	}
	for i, s := range all {
		if s.Role == api.RoleServing {
			all[i].ID = kube.Digest(s.PoolUUID, s.Handle, s.Incarnation, strconv.FormatInt(s.Epoch, 10))
		}
	}
	return all
}

func (f Facts) ownSighting() *Sighting {
	d := f.Data
	if d == nil || f.Node(d.NodeID) == Gone || d.Status.PoolUUID != d.Spec.PoolUUID {
		return nil
	}
	if d.Status.Phase != api.PhaseReady && d.Status.Reason != api.ReasonPoolOffline {
		return nil
	}
	return &Sighting{NodeID: d.NodeID, Replica: api.Replica{
		Handle: d.Spec.Handle, Snapshot: d.IsSnapshot, Incarnation: d.Status.Incarnation,
		PoolUUID: d.Spec.PoolUUID, Role: api.RoleServing, Epoch: d.Status.Epoch,
	}}
}

// countsAsServing leaves out a report that is behind the data's own object, and a copy that someone has made by hand:
// nothing says whether that is newer. Only the replicas of format 2 share an epoch, and then the older one is fenced.
func (f Facts) countsAsServing(s Sighting) bool {
	d := f.Data
	if d == nil {
		return true
	}
	if d.IsReadyIn(s.place()) {
		return false
	}
	if s.Epoch > 0 && s.NodeID == d.NodeID {
		return true
	}
	hasOtherEpoch := s.Epoch != d.Status.Epoch || s.Epoch < f.topOfPVs()
	return hasOtherEpoch || d.Status.Reason == api.ReasonMoved || f.hasSpareIn(d.place())
}

func (f Facts) hasSpareIn(place Place) bool {
	return slices.ContainsFunc(f.Sightings, func(s Sighting) bool { return s.Role != api.RoleServing && s.place() == place })
}

// followDisk drops what a spec says against its disk. An epoch only rises and a fence lasts, so a late report of either holds too.
func followDisk(r *api.LocalPathReplica) Step {
	spec, disk := r.Spec, r.Status
	answer := r.Answer().Role
	isSpare := answer == api.RoleFollowing || answer == api.RoleFenced

	isAhead := disk.Role != api.RoleAbsent && disk.Epoch > spec.Epoch
	servesUnasked := answer == api.RoleServing && (!mayServe(r) || disk.Epoch < spec.Epoch)
	wasNeverPromoted := isSpare && spec.Role == api.RoleFenced && disk.Epoch < spec.Epoch
	switch {
	case isAhead || servesUnasked || wasNeverPromoted:
		return change(r, "its disk has another role or epoch", func(next *api.ReplicaSpec) {
			next.Role, next.Epoch, next.Group = disk.Role, disk.Epoch, ""
			next.Members, next.FailoverLag, next.LostLease, next.SetApart = 0, nil, false, false
			next.Diverged = disk.Role == api.RoleFenced && (next.Diverged || isAhead)
			next.Held, next.Peer, next.RetiredAt, next.Discard, next.Request = false, nil, nil, false, ""
		})
	case disk.Role == api.RoleFenced && disk.Epoch == spec.Epoch:
		step := change(r, "its node has fenced it", func(next *api.ReplicaSpec) {
			next.Role, next.Held, next.Peer, next.Members = api.RoleFenced, false, nil, 0
			learnHowItWasFenced(next, r)
		})
		step.NeedsFreshFacts = false
		return step
	}
	return Step{}
}

// learnHowItWasFenced is for a spec from a backup of etcd, whose group may name a follower that is behind.
func learnHowItWasFenced(next *api.ReplicaSpec, r *api.LocalPathReplica) {
	// A disk that was too full for more than a rename gives the replica's own id.
	knowsGroup := r.Status.Group != r.Spec.ID
	wasOrdered := r.Spec.Role == api.RoleFenced
	if knowsGroup || !wasOrdered {
		next.Group = r.Status.Group
	}
	if !wasOrdered && r.Status.Diverged {
		next.Diverged = true
	}
}

// dropTwin removes the second object of one serving copy, which a restore of etcd can leave.
func (f Facts) dropTwin(r *api.LocalPathReplica) Step {
	servesThere := func(other *api.LocalPathReplica) bool {
		isSame := PlaceOf(other) == PlaceOf(r) && other.Spec.Epoch == r.Spec.Epoch
		return isSame && mayServe(other) && other.Answer().Role == api.RoleServing
	}
	if servesThere(r) && f.find(servesThere) != r {
		return Step{Action: Remove, Reason: "another object describes the same copy", Replica: r}
	}
	return Step{}
}
