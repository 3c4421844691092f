//go:build !race

package simulation

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/node/replication"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// node has one pool, whose UUID is the node's id.
type node struct {
	id    string
	state replicas.NodeState
	disk  []*copyOnDisk

	// An isolated node runs, but does not reach the API server. Nor does it reach its peers, unless keepsPeers is set.
	isOff, isIsolated, keepsPeers, isDeadForGood bool
	silentSince                                  time.Time
	leases
	// lost is what a disk held when it was replaced, at lostAt.
	lost   []*copyOnDisk
	lostAt time.Time

	// ends are the driver's memory, by the name of their object.
	ends map[string]*end
	// running is the pod that kubelet runs, or "".
	running types.UID
}

type copyOnDisk struct {
	api.Replica
	writes  history
	instant *metav1.Time
	// user is the pod that has the copy mounted, or "".
	user types.UID
	// round is the instant that the copy really had when it was last a standby. It is nil if it has had a last round.
	round *metav1.Time
}

type end struct {
	// object is what the driver's cache has.
	object *api.LocalPathReplica
	work   replication.Work
	passes int
	// sent is set while the follower has all.
	sent *metav1.Time
	// fedAt is when a standby last heard from its source.
	fedAt time.Time
}

func (n *node) place() replicas.Place { return replicas.Place{NodeID: n.id, PoolUUID: n.id} }

func (n *node) isSilent() bool { return n.isOff || n.isIsolated }

func (n *node) reachesPeers() bool { return !n.isOff && (!n.isIsolated || n.keepsPeers) }

func (n *node) serving(handle string) *copyOnDisk {
	for _, c := range n.disk {
		if c.Handle == handle && c.Role == api.RoleServing {
			return c
		}
	}
	return nil
}

// find looks a replica up as the store does: a spare by its id, and else whatever serves.
func (n *node) find(spec api.ReplicaSpec) *copyOnDisk {
	for _, c := range n.disk {
		if c.ID == spec.ID && c.Role != api.RoleServing {
			return c
		}
	}
	return n.serving(spec.Handle)
}

func (n *node) remove(doomed *copyOnDisk) {
	n.disk = slices.DeleteFunc(n.disk, func(c *copyOnDisk) bool { return c == doomed })
}

// runDriver is one turn of a node's driver. Its cache may be behind.
func (w *world) runDriver(n *node) {
	if n.isSilent() {
		return
	}
	maps.DeleteFunc(n.ends, func(name string, _ *end) bool { return w.api.replicaNamed(name) == nil })

	for _, object := range slices.Clone(w.api.replicas) {
		if kube.NodeIDOf(object) != n.id {
			continue
		}
		e := n.ends[object.Name]
		if e == nil {
			e = &end{}
			n.ends[object.Name] = e
		}
		if e.object == nil || w.random.IntN(4) > 0 {
			e.see(object)
		}
		w.isChanged = w.isChanged || e.object != object
		w.applyReplica(n, e)
	}
}

func (e *end) see(object *api.LocalPathReplica) {
	followerOf := func(r *api.LocalPathReplica) string { return ptr.Deref(r.Spec.Peer, api.Peer{}).Follower }
	if e.object != nil && followerOf(e.object) != followerOf(object) {
		e.passes, e.sent = 0, nil
	}
	e.object = object
}

func (w *world) applyReplica(n *node, e *end) {
	spec := e.object.Spec
	c := n.find(spec)
	role, epoch := api.RoleAbsent, int64(0)
	if c != nil {
		role, epoch = c.Role, c.Epoch
	}
	e.work = replication.Decide(spec, role, epoch)

	if !e.work.Holds && !spec.Snapshot {
		e.sent = nil
	}
	var problem *api.ReplicaProblem
	if e.work.Sends && e.sent == nil && spec.Peer.Members == 0 {
		problem = w.send(e, c)
	}
	if c != nil {
		w.act(n, e, c)
	}

	status := api.ReplicaStatus{ObservedGeneration: e.object.Generation, Role: api.RoleAbsent, Problem: problem}
	if c = n.find(spec); c != nil && !e.work.IsGone {
		status.Role, status.Epoch, status.Instant = c.Role, c.Epoch, c.instant
	}
	if status.Role == api.RoleFenced {
		status.Group, status.Diverged = c.Group, c.Diverged
	}
	if status.Role == api.RoleServing && (e.work.Holds || e.work.Sends) {
		status.Instant = e.sent
		if c.user != "" {
			status.Users = []types.UID{c.user}
		}
		if e.passes > 0 {
			status.Feed = &api.Feed{CaughtUp: e.passes > 1}
		}
	}

	w.reportStandby(n, e, &status)
	w.report(n, e, status)
}

// report does not count a standby's later instant as a change, or no history would come to rest.
func (w *world) report(n *node, e *end, status api.ReplicaStatus) {
	before := e.object.Status
	next := *e.object
	next.Status = status
	if reflect.DeepEqual(status, before) || !w.swapReplica(e.object, &next) {
		return
	}
	e.object = &next
	if before.Instant != nil && status.Instant != nil && next.Spec.IsStandby() {
		before.Instant, before.Fed = status.Instant, status.Fed
	}
	if !reflect.DeepEqual(status, before) {
		w.note("node", n.id, "reports", next.Spec.Handle, string(status.Role), "armed:", strconv.FormatBool(status.Armed != nil),
			"lapsed:", strconv.FormatBool(status.Lapse != nil))
	}
}

func (w *world) send(e *end, source *copyOnDisk) *api.ReplicaProblem {
	peer := e.object.Spec.Peer
	to := w.node(peer.NodeID)
	receiver := to.ends[replicas.Name(to.id, peer.Follower)]
	if w.isLinkCut || !to.reachesPeers() || receiver == nil || !receiver.work.Receives {
		e.passes = 0
		return &api.ReplicaProblem{Reason: api.ReasonPeerUnreachable, Message: "no connection"}
	}
	if receiver.object.Spec.Epoch != source.Epoch || to.serving(source.Handle) != nil {
		return &api.ReplicaProblem{Reason: api.ReasonMismatch, Message: "other data", Lasting: true}
	}

	follower := to.find(receiver.object.Spec)
	if follower == nil {
		follower = &copyOnDisk{Replica: receiver.object.Spec.Replica}
		to.disk = append(to.disk, follower)
	}
	follower.instant, follower.writes, follower.round = nil, history{}, nil
	if w.without == instants {
		follower.instant = &metav1.Time{}
	}
	w.isChanged = w.isChanged || e.passes < 2
	e.passes++

	if e.passes > 1 && (source.Snapshot || (e.work.Holds && source.user == "")) {
		e.sent = new(metav1.NewTime(w.now))
		follower.instant, follower.writes = e.sent, source.writes
		w.note("last pass of", source.Handle)
	}
	return nil
}

// act keeps to what the store checks under a volume's lock.
func (w *world) act(n *node, e *end, c *copyOnDisk) {
	spec := e.object.Spec
	switch action := e.work.Action; {
	case action == replication.Promote && c.instant != nil && n.serving(c.Handle) == nil:
		c.Replica, c.instant = spec.Replica, nil
		c.ID = ""
		w.promoted[c.Handle] = max(w.promoted[c.Handle], c.Epoch)
	case action == replication.Follow && !c.Diverged:
		c.Replica = spec.Replica
	case action == replication.Discard:
		w.checkDiscard(c, spec)
		n.remove(c)
	case c.user == "" && (action == replication.Supersede || (action == replication.HandOver && e.sent != nil)):
		c.ID, c.Role, c.Group, c.KeepFor, c.Diverged = spec.ID, api.RoleFenced, spec.Group, spec.KeepFor, spec.Diverged
		c.instant, c.round = new(metav1.NewTime(w.now)), nil
	default:
		return
	}
	w.seen.Insert(string(e.work.Action))
	w.note("node", n.id, string(e.work.Action), c.Handle)
}

// runAgent reports on the objects of volumes and snapshots, obeys their orders, and lists the copies that they do not describe.
func (w *world) runAgent(n *node) {
	if n.isSilent() {
		return
	}
	for _, handle := range handles {
		object := w.api.data[handle]
		if object == nil || kube.NodeIDOf(object) != n.id {
			continue
		}

		status := n.statusOf(handle, object.Status.DataStatus)
		if c := n.serving(handle); object.Spec.Order != nil && status.Reason != api.ReasonMoved && (c == nil || (c.user == "" && !n.holds(c))) {
			if !w.isClaimDeleted {
				w.fail("%s is ordered deleted, and its claim is there", handle)
			}
			n.remove(c)
			status.Phase, status.Reason = api.PhaseDeleted, ""
		}
		if object.Spec.Order != nil && object.Status.Phase == api.PhaseDeleted {
			continue
		}
		if status != object.Status.DataStatus {
			w.changeData(object, func(next *api.LocalPathVolume) { next.Status.DataStatus = status })
			w.note("node", n.id, "reports volume", handle, string(status.Phase), string(status.Reason))
		}
	}

	var report []api.Replica
	for _, c := range n.disk {
		if object := w.api.data[c.Handle]; c.Role != api.RoleServing || object == nil || kube.NodeIDOf(object) != n.id {
			report = append(report, c.Replica)
		}
	}
	if !slices.Equal(report, w.api.reports[n.id]) {
		w.api.reports[n.id], w.isChanged = report, true
	}
}

func (n *node) statusOf(handle string, last api.DataStatus) api.DataStatus {
	if c := n.serving(handle); c != nil {
		return api.DataStatus{Phase: api.PhaseReady, Incarnation: incarnation, Epoch: c.Epoch, PoolUUID: n.id, Path: handle}
	}

	last.Phase, last.Reason, last.Message = api.PhaseUnavailable, api.ReasonDataMissing, "not here"
	for _, c := range n.disk {
		if c.Handle == handle && last.Reason != api.ReasonPoolOffline {
			last.Reason = map[api.Role]api.Reason{api.RoleFenced: api.ReasonMoved, api.RoleFollowing: api.ReasonPoolOffline}[c.Role]
		}
	}
	return last
}

func (n *node) holds(c *copyOnDisk) bool {
	for _, e := range n.ends {
		if e.work.Holds && e.object.Spec.Handle == c.Handle && c.Epoch <= e.object.Spec.Epoch {
			return true
		}
	}
	return false
}

// mountable returns the copy that the driver would publish for a PV of an epoch, or nil.
func (w *world) mountable(n *node, handle string, epoch int64) *copyOnDisk {
	c := n.serving(handle)
	if c == nil || !n.holders[handle].MayWrite(n.uptime) || (n.holds(c) && w.without != holds) || (c.Epoch < epoch && w.without != epochsOfPVs) {
		return nil
	}
	return c
}
