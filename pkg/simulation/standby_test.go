//go:build !race

package simulation

import (
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/node/replication"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/plan/standby"
	"github.com/localpath-csi/localpath/pkg/internal/storage/lease"
)

// protection is what a history's class asks for.
type protection int

const (
	unprotected protection = iota
	withStandby
	withFailover
)

// leases is a node's part in them. Holds and grants are on its disk.
type leases struct {
	// uptime runs at rate, which is off by up to a twentieth.
	uptime time.Duration
	rate   float64
	// holders are by handle, and guarded has the deadlines of the guard, which outlives the driver.
	holders map[string]lease.Holder
	guarded map[string]time.Duration
	// grantors are by the standby's id, and heard is when each last granted.
	grantors map[string]lease.Grantor
	heard    map[string]time.Time
}

func (w *world) newLeases() leases {
	return leases{
		rate: 0.95 + 0.1*float64(w.random.IntN(2)), holders: map[string]lease.Holder{}, guarded: map[string]time.Duration{},
		grantors: map[string]lease.Grantor{}, heard: map[string]time.Time{},
	}
}

// restartDriver forgets all that is only in the driver's memory.
func (w *world) restartDriver(n *node) {
	clear(n.ends)
	for handle, holder := range n.holders {
		n.holders[handle] = lease.Holder{Hold: holder.Hold}
	}
	for id, grantor := range n.grantors {
		n.grantors[id], n.heard[id] = lease.Grantor{Grant: grantor.Grant, Heard: n.uptime}, w.now
	}
}

func (w *world) isFrozen(n *node) bool {
	return w.without != freezes && slices.ContainsFunc(volumes, func(handle string) bool {
		return n.holders[handle].IsArmed() && n.uptime >= n.guarded[handle]
	})
}

func (w *world) tick(d time.Duration) {
	w.now = w.now.Add(d)
	for _, n := range w.nodes {
		n.uptime += time.Duration(float64(d) * n.rate)
	}
}

// pass lets the clock run ahead. Leases are renewed meanwhile, and the pod writes. Nothing happens in the time beyond that.
func (w *world) pass(d time.Duration) {
	for spent := time.Duration(0); w.protection == withFailover && d > 0 && spent < 2*lease.Wait; spent += lease.RenewInterval {
		step := min(d, lease.RenewInterval)
		w.tick(step)
		d -= step
		for _, n := range w.nodes {
			w.runLeases(n)
		}
	}
	w.now = w.now.Add(d)
}

func (w *world) reconcileStandbys() {
	g := standby.Group{IsWanted: w.protection != unprotected, Place: w.placeStandby}
	if w.protection == withFailover {
		g.FailoverLag = &metav1.Duration{Duration: 5 * time.Minute}
	}
	g.ShouldLeave = func(r *api.LocalPathReplica) bool {
		n := w.node(kube.NodeIDOf(r))
		return n.state == replicas.NotReady && w.now.Sub(n.silentSince) > 10*time.Minute
	}
	for _, handle := range volumes {
		g.Members = append(g.Members, w.factsOf(handle, w.cache))
	}

	steps, _ := standby.Decide(g)
	for _, step := range steps {
		spec := step.Replica.Spec
		if !w.apply(spec.Handle, step) {
			return
		}
		w.note(string(step.Action), spec.Handle, "on", kube.NodeIDOf(step.Replica), step.Reason)
	}
}

func (w *world) placeStandby(search standby.Search) (standby.Placement, error) {
	for _, n := range w.nodes {
		if n.state == replicas.Ready && !slices.Contains(search.NotOn, n.id) && (search.On == "" || search.On == n.id) {
			return standby.Placement{NodeID: n.id, Pools: map[string]string{"data": n.id, "log": n.id}}, nil
		}
	}
	return standby.Placement{}, errors.New("no node")
}

// switchOver has a move use the standbys on its destination. It reports false where the planner would refuse.
func (w *world) switchOver(status *api.MoveStatus) bool {
	var groups []string
	var count int
	for i, member := range status.Members {
		if member.Snapshot {
			continue
		}
		count++
		if r := w.factsOf(member.Handle, w.api).Standby(); r != nil && kube.NodeIDOf(r) == status.To.ID {
			if r.Spec.Epoch != member.Epoch {
				return false
			}
			status.Members[i].Standby = &api.MoveStandby{ID: r.Spec.ID, Group: r.Spec.Group}
			groups = append(groups, r.Spec.Group)
		}
	}
	return len(groups) == 0 || (len(groups) == len(volumes) && count == len(volumes) && groups[0] == groups[1])
}

// receiverOf returns the standby's end that a source's end can reach, or nil.
func (w *world) receiverOf(from *node, e *end) (*node, *end) {
	if e.object == nil || !e.work.Sends || e.object.Spec.Peer.Members == 0 {
		return nil, nil
	}
	peer := e.object.Spec.Peer
	to := w.node(peer.NodeID)
	receiver := to.ends[replicas.Name(to.id, peer.Follower)]
	if w.isLinkCut || !from.reachesPeers() || !to.reachesPeers() || receiver == nil || !receiver.work.Receives {
		return nil, nil
	}
	return to, receiver
}

// sortedEnds keeps a history the same from run to run.
func (n *node) sortedEnds() (ends []*end) {
	for _, e := range n.ends {
		if e.object != nil {
			ends = append(ends, e)
		}
	}
	slices.SortFunc(ends, func(a, b *end) int { return strings.Compare(a.object.Name, b.object.Name) })
	return ends
}

// connected is one volume of a round.
type connected struct {
	end              *end
	source, follower *copyOnDisk
}

// runRounds needs no API server.
func (w *world) runRounds(n *node) {
	var group []connected
	for _, e := range n.sortedEnds() {
		to, receiver := w.receiverOf(n, e)
		if receiver == nil || e.sent != nil {
			continue
		}
		source, spec := n.serving(e.object.Spec.Handle), receiver.object.Spec
		if source == nil || source.Epoch != spec.Epoch || to.serving(spec.Handle) != nil {
			continue
		}
		follower := to.find(spec)
		if follower == nil {
			follower = &copyOnDisk{Replica: spec.Replica}
			to.disk, w.isChanged = append(to.disk, follower), true
		}
		receiver.fedAt = w.now
		if follower.Role == api.RoleFollowing && follower.Epoch == spec.Epoch && (group == nil || group[0].end.object.Spec.Group == e.object.Spec.Group) {
			follower.Group, follower.Members = spec.Group, spec.Members
			group = append(group, connected{end: e, source: source, follower: follower})
		}
	}
	if !slices.ContainsFunc(group, func(c connected) bool { return int(c.end.object.Spec.Peer.Members) <= len(group) }) {
		return
	}

	isLast := !slices.ContainsFunc(group, func(c connected) bool { return !c.end.work.Holds || c.source.user != "" })
	instant := new(metav1.NewTime(w.now))
	for _, c := range group {
		if isDue := c.follower.instant == nil || w.now.Sub(c.follower.instant.Time) > 5*time.Second || c.end.passes < 2; isDue || isLast {
			w.commit(group, instant, isLast)
			return
		}
	}
}

func (w *world) commit(group []connected, instant *metav1.Time, isLast bool) {
	for _, c := range group {
		w.isChanged = w.isChanged || c.end.passes < 2 || isLast
		c.end.passes++
		if w.without == sharedInstants && w.random.IntN(2) == 0 && !isLast {
			continue
		}
		c.follower.instant, c.follower.writes, c.follower.round = instant, c.source.writes, instant
		if w.without == sharedInstants {
			c.follower.instant = new(metav1.NewTime(w.now.Truncate(time.Hour)))
		}
		if isLast {
			c.end.sent, c.follower.round = instant, nil
			w.note("last round of", c.source.Handle)
		}
	}
}

// runLeases is the talk between a source and its standby. An answer may be lost.
func (w *world) runLeases(n *node) {
	for _, e := range n.sortedEnds() {
		to, receiver := w.receiverOf(n, e)
		if receiver == nil || !e.object.Spec.Peer.Leases {
			continue
		}
		handle, follower := e.object.Spec.Handle, e.object.Spec.Peer.Follower
		holder := n.holders[handle]
		request, isDue := holder.RequestFor(follower, false)
		if !isDue {
			continue
		}

		grantor, answer := to.grantors[follower].Asked(request, to.uptime, false, lease.Term(w.now.UnixMilli()))
		if to.grantors[follower] = grantor; answer.State == lease.Granted {
			to.heard[follower] = w.now
		}
		if holder.IsArmed() || w.random.IntN(4) > 0 {
			next := holder.Answered(follower, request, n.uptime, answer)
			w.isChanged = w.isChanged || next.Hold != holder.Hold
			n.holders[handle], n.guarded[handle] = next, max(next.Until, n.guarded[handle])
		}
	}
	for _, handle := range volumes {
		if n.holders[handle].NeedsDisarming(n.uptime) && !n.isOff {
			w.disarm(n, handle)
		}
	}
}

func (w *world) disarm(n *node, handle string) {
	if n.serving(handle) != nil && w.without != swaps {
		own := slices.DeleteFunc(w.api.replicasOf(handle), func(r *api.LocalPathReplica) bool { return kube.NodeIDOf(r) != n.id })
		swap := replication.DecideSwap(own, w.api.data[handle], n.id)
		if n.isSilent() || !swap.IsAllowed {
			return
		}
		for _, r := range swap.Clear {
			next := *r
			next.Status.Armed = nil
			w.swapReplica(r, &next)
		}
	}
	delete(n.holders, handle)
	w.seen.Insert("Disarmed")
	w.note("node", n.id, "disarms", handle)
}

// reportStandby adds to a status what either end says of the rounds and the lease.
func (w *world) reportStandby(n *node, e *end, status *api.ReplicaStatus) {
	spec := e.object.Spec
	if holder := n.holders[spec.Handle]; status.Role == api.RoleServing && holder.IsArmed() {
		status.Armed = &api.Lease{Follower: holder.Follower, Term: int64(holder.Term)}
	}
	status.Fed = spec.IsStandby() && e.work.Receives && w.now.Sub(e.fedAt) < lease.Length
	if status.Role != api.RoleFollowing || spec.FailoverLag == nil {
		return
	}

	now := n.uptime
	if w.without == waitsOutLeases {
		now += lease.Wait - time.Second
	}
	grantor := n.grantors[spec.ID].Revoking(lease.Term(spec.Revoke), now)
	n.grantors[spec.ID] = grantor
	if grantor.HasLapsed(now) || grantor.State == lease.Revoked {
		status.Lapse = &api.Lapse{Term: int64(grantor.Term), LastGranted: metav1.NewTime(n.heard[spec.ID]), Revoked: grantor.State == lease.Revoked}
	}
}

// checkStandbyAtRest also finds a pod that stays frozen.
func (w *world) checkStandbyAtRest() {
	p := w.api.pod
	if w.protection == unprotected || p == nil || p.node == "" || !p.isRunning {
		return
	}
	if w.isFrozen(w.node(p.node)) {
		w.fail("the pod is frozen, though all links are back")
	}
	isOther := func(n *node) bool { return n.id != p.node && n.state == replicas.Ready }
	for _, handle := range volumes {
		// A pod may outlive its disk.
		if w.node(p.node).serving(handle) == nil {
			continue
		}
		r := w.factsOf(handle, w.api).Standby()
		if slices.ContainsFunc(w.nodes, isOther) && (r == nil || r.Status.Instant == nil || w.now.Sub(r.Status.Instant.Time) > time.Minute) {
			w.fail("%s has no standby that is up to date", handle)
		}
	}
}
