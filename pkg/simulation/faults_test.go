//go:build !race

package simulation

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/move"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// happen lets one thing befall the cluster.
func (w *world) happen() {
	n := w.nodes[w.random.IntN(len(w.nodes))]
	switch roll := w.random.IntN(100); {
	case roll < 20:
		w.askForMove(n)
	case roll < 36:
		w.powerOff(n, roll < 26)
	case roll < 48:
		w.bringBack(n)
	case roll < 54 && !n.isSilent():
		n.isIsolated, n.keepsPeers, n.silentSince = true, roll%3 == 0, w.now
		w.note("FAULT: node", n.id, "is isolated; it keeps its peers:", strconv.FormatBool(n.keepsPeers))
		w.runFor(w.random.IntN(2) * 30)
		w.failOver(false)
	case roll < 60:
		w.restartDriver(n)
		w.note("FAULT: the driver restarts on", n.id)
	case roll < 65:
		w.isLinkCut = !w.isLinkCut
		w.note("FAULT: the link is cut:", strconv.FormatBool(w.isLinkCut))
	case roll < 77:
		w.giveUp(n, []replicas.NodeState{replicas.Gone, replicas.OutOfService}[roll%2])
	case roll < 82:
		w.failOver(n.isOff && !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.isIsolated }))
	case roll < 85:
		w.api.move = nil
		w.note("FAULT: the move is deleted")
	case roll < 89:
		w.reinstall()
	case roll < 96:
		w.restore()
	case roll < 98:
		w.replaceDisk(n)
	default:
		w.isClaimDeleted, w.backup = true, nil
		w.note("FAULT: the claims are deleted")
	}
}

// askForMove takes along all that is with the first volume that is elsewhere, as the planner would.
func (w *world) askForMove(to *node) {
	if w.api.runningMove() != nil || to.state != replicas.Ready || w.isClaimDeleted {
		return
	}
	asked := &api.LocalPathMove{Spec: api.MoveSpec{MoveOptions: api.MoveOptions{
		KeepFor: &metav1.Duration{Duration: []time.Duration{0, 4 * time.Minute}[w.random.IntN(2)]},
	}}}
	status := &asked.Status
	for _, handle := range handles {
		data := w.api.dataOf(handle)
		if data == nil || data.NodeID == to.id || data.NodeID != cmp.Or(status.From.ID, data.NodeID) {
			continue
		}
		from := w.node(data.NodeID)
		if data.Spec.Cutover || !data.IsReadyIn(from.place()) || from.state != replicas.Ready || w.api.journals[handle] != nil {
			if handle == snapshotHandle {
				continue
			}
			return
		}
		status.From = api.MoveNode{ID: from.id, Name: from.id}
		status.Members = append(status.Members, api.MoveMember{
			Handle: handle, Snapshot: data.IsSnapshot, Incarnation: incarnation, Epoch: data.Status.Epoch,
			From: api.MovePool{UUID: from.id}, To: api.MovePool{UUID: to.id},
		})
	}
	asked.UID, status.To = w.nextUID(), api.MoveNode{ID: to.id, Name: to.id}
	if len(status.Members) == 0 || status.Members[0].Snapshot || !w.switchOver(status) {
		return
	}

	move.Verdict{Phase: api.MovePlanned}.WriteTo(status, w.now)
	w.api.move = asked
	if w.mayLoseWrites && w.hasRecovered() {
		w.mayLoseWrites, w.backup = false, nil
	}
	w.note("ADMIN: move from", status.From.ID, "to", to.id)
}

// powerOff leaves one node alive.
func (w *world) powerOff(n *node, forGood bool) {
	isDead := func(other *node) bool { return other == n || other.isDeadForGood }
	if n.isOff {
		return
	}
	if !n.isIsolated {
		n.silentSince = w.now
	}
	n.isOff, n.isIsolated = true, false
	n.isDeadForGood = forGood && slices.ContainsFunc(w.nodes, func(other *node) bool { return !isDead(other) })
	w.restartDriver(n)
	clear(n.guarded)
	n.unmountAll()
	w.note("FAULT: node", n.id, "is off; for good:", strconv.FormatBool(n.isDeadForGood))

	// Often nothing else happens until someone has seen that, so that the work stands where the power cut has met it.
	if w.random.IntN(2) == 0 {
		w.runFor(20)
		w.giveUp(n, replicas.Gone)
	}
}

func (w *world) bringBack(n *node) {
	if n.isSilent() && !n.isDeadForGood {
		if n.isOff {
			w.restartDriver(n)
		}
		n.isOff, n.isIsolated, n.state = false, false, replicas.Ready
		w.note("node", n.id, "is back")
	}
}

// acceptLoss also means that a backup of etcd from before is no longer restored: see docs/limits.md.
func (w *world) acceptLoss() { w.mayHaveLost, w.mayLoseWrites, w.backup = true, true, nil }

// hasRecovered reports whether the pod writes to both volumes, and no replica is on its way to taking over.
func (w *world) hasRecovered() bool {
	p := w.api.pod
	if p == nil || !p.isRunning || w.node(p.node).isSilent() {
		return false
	}
	for _, handle := range volumes {
		c, data := w.node(p.node).serving(handle), w.api.dataOf(handle)
		if c == nil || c.writes != w.acknowledged[handle] || data == nil || data.Spec.Cutover {
			return false
		}
	}
	return !slices.ContainsFunc(w.api.replicas, func(r *api.LocalPathReplica) bool { return r.Spec.Request != "" || r.Spec.Revoke != 0 })
}

// giveUp is an admin's word that a node is off, which is true.
func (w *world) giveUp(n *node, state replicas.NodeState) {
	if n.isOff && n.state != replicas.Gone {
		n.state = state
		w.acceptLoss()
		w.note("ADMIN: node", n.id, "is given up")
	}
}

func (w *world) replaceDisk(n *node) {
	if n.isSilent() || len(n.disk) == 0 {
		return
	}
	n.unmountAll()
	clear(n.ends)
	n.lost, n.lostAt, n.disk = n.disk, w.now, nil
	w.acceptLoss()
	w.note("FAULT: the disk of", n.id, "is lost")
}

// failOver does what doctor advises. Forcing is an admin's word that all NotReady nodes are off, and stay off until it is done.
func (w *world) failOver(force bool) {
	request := api.RequestPromote
	if force {
		request = api.RequestForcePromote
	}
	isAnyIsolated := slices.ContainsFunc(w.nodes, func(n *node) bool { return n.isIsolated })
	for _, handle := range handles {
		f := w.factsOf(handle, w.api)
		// For a standby, the command itself is that word.
		if best := f.Best(); best != nil && best.Spec.Request == "" && f.WhyNot(best, request) == "" && (!best.Spec.IsStandby() || !isAnyIsolated) {
			w.ask(best, request)
			w.wasForced = w.wasForced || force
			w.acceptLoss()
		}
	}
}

func (w *world) ask(r *api.LocalPathReplica, request api.ReplicaRequest) {
	next := r.DeepCopy()
	next.Spec.Request = request
	next.Generation++
	w.swapReplica(r, next)
	w.note("ADMIN:", string(request), r.Spec.Handle, "on", r.Spec.NodeName)
}

// reinstall deletes all of localpath's objects. A snapshot's would come back from its content, so it is left.
func (w *world) reinstall() {
	if w.isClaimDeleted {
		return
	}
	w.api.replicas, w.api.move = nil, nil
	clear(w.api.reports)
	for _, handle := range volumes {
		delete(w.api.data, handle)
	}
	w.restartAll()
	w.hasLostObjects = true
	w.note("FAULT: localpath is installed again")
}

func (w *world) restore() {
	if w.backup == nil {
		return
	}
	if w.protection == withFailover {
		// A quicker restore could pass off a source as armed that has disarmed since: see docs/limits.md.
		w.pass(11 * time.Minute)
	}
	w.api = w.backup.clone()
	w.restartAll()
	// The backup knows nothing of how long a node has been away.
	for _, n := range w.nodes {
		n.silentSince = w.now
	}
	w.hasLostObjects = true
	w.seen.Insert("Restored")
	w.note("FAULT: etcd is restored")
}

func (w *world) restartAll() {
	w.cache, w.stalledSince = w.api.clone(), time.Time{}
	for _, n := range w.nodes {
		if !n.isIsolated {
			clear(n.ends)
		}
	}
}
