//go:build !race

package simulation

import (
	"slices"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// runKubernetes is the node controller, the garbage collector, the StatefulSet's controller and the scheduler.
func (w *world) runKubernetes() {
	for _, n := range w.nodes {
		if n.state == replicas.Ready && n.isSilent() && w.now.Sub(n.silentSince) > noticeTime {
			n.state = replicas.NotReady
			w.note("node", n.id, "is NotReady")
		}
	}

	p := w.api.pod
	switch {
	case p == nil && w.isClaimDeleted:
		w.reclaimPVs()
	case p == nil:
		w.api.pod = &pod{uid: w.nextUID()}
		w.isChanged = true
	case p.node != "" && w.node(p.node).state.IsLost():
		w.api.pod = nil
		w.note("the pod of a lost node is collected")
	case w.isClaimDeleted && p.node == "":
		w.api.pod, w.isChanged = nil, true
	case w.isClaimDeleted && !p.isEnding:
		w.stopPod(false)
		w.isChanged = true
	case p.node != "" && w.isMisled(p):
		w.stopPod(true)
		w.note("the pod is on a node that its volume has left")
	case p.node == "":
		data, log := w.api.pvs["data"], w.api.pvs["log"]
		if data != nil && log != nil && data.NodeID == log.NodeID && w.node(data.NodeID).state == replicas.Ready {
			w.api.pod = &pod{uid: p.uid, node: data.NodeID}
			w.note("the pod is scheduled to", data.NodeID)
		}
	}
}

// isMisled stands in for the reconciler that looks after pods once a cutover's objects are gone.
func (w *world) isMisled(p *pod) bool {
	return w.node(p.node).running != p.uid && slices.ContainsFunc(volumes, func(handle string) bool {
		pv := w.api.pvs[handle]
		return pv != nil && pv.HasMoved && pv.NodeID != p.node && len(w.api.replicasOf(handle)) == 0
	})
}

func (w *world) reclaimPVs() {
	for handle, bound := range w.api.pvs {
		if !bound.isReclaimed && w.api.journals[handle] == nil {
			released := *bound
			released.isReclaimed = true
			w.api.pvs[handle], w.isChanged = &released, true
		}
	}
}

// runKubelet keeps a pod writing for as long as it has not heard of its end.
func (w *world) runKubelet(n *node) {
	if n.isOff {
		return
	}
	for _, c := range n.disk {
		if n.running != "" && c.user == n.running && !w.isFrozen(n) {
			w.write(n, c)
		}
	}
	if n.isIsolated {
		return
	}

	p := w.api.pod
	isOurs := p != nil && p.node == n.id
	if n.running != "" && (!isOurs || p.uid != n.running || p.isEnding) {
		n.unmountAll()
		w.note("the pod ends on", n.id)
	}

	switch {
	case isOurs && p.isEnding:
		w.api.pod, w.isChanged = nil, true
	case isOurs && n.running == "":
		w.startPod(n, p)
	}
}

func (n *node) unmountAll() {
	n.running = ""
	for _, c := range n.disk {
		c.user = ""
	}
}

func (w *world) startPod(n *node, p *pod) {
	var mounts []*copyOnDisk
	for _, handle := range volumes {
		pv := w.api.pvs[handle]
		if pv == nil || pv.NodeID != n.id || w.mountable(n, handle, pv.Epoch) == nil {
			return
		}
		mounts = append(mounts, n.serving(handle))
	}

	if data, log := mounts[0].round, mounts[1].round; data != nil && log != nil && !data.Equal(log) && !w.wasForced {
		w.fail("the pod starts on volumes of two instants")
	}
	for _, c := range mounts {
		c.user, c.round = p.uid, nil
	}
	n.running, w.api.pod = p.uid, &pod{uid: p.uid, node: n.id, isRunning: true}
	w.note("the pod starts on", n.id)
}

// intrude is a pod that has been given its node by hand, and whose kubelet lets it mount whatever the affinity says.
// While no node has been given up, that kubelet may go by the volume's very first PV.
func (w *world) intrude() {
	n, handle := w.nodes[w.random.IntN(len(w.nodes))], volumes[w.random.IntN(len(volumes))]
	pv := w.api.pvs[handle]
	if n.isSilent() || pv == nil {
		return
	}

	epoch := pv.Epoch
	if !w.mayHaveLost {
		epoch = 0
	}
	if c := w.mountable(n, handle, epoch); c != nil {
		w.write(n, c)
	}
}

// write checks the first two rules: there is one writer, on the latest replica, and it finds all that was acknowledged.
func (w *world) write(n *node, c *copyOnDisk) {
	for _, other := range w.nodes {
		if rival := other.serving(c.Handle); other != n && rival != nil && rival.user != "" && !w.isFrozen(other) {
			w.fail("%s has two writers, on %s and on %s", c.Handle, n.id, other.id)
		}
	}
	if c.Epoch < w.promoted[c.Handle] {
		w.fail("%s is written on %s at epoch %d, after epoch %d has served", c.Handle, n.id, c.Epoch, w.promoted[c.Handle])
	}
	if c.writes.write == nil {
		w.fail("%s is served from a partial copy on %s", c.Handle, n.id)
	}
	if c.writes != w.acknowledged[c.Handle] && !w.mayLoseWrites {
		w.fail("%s on %s lacks acknowledged writes", c.Handle, n.id)
	}
	c.writes = c.writes.add()
	w.acknowledged[c.Handle] = c.writes
}

// checkDiscard is the third rule: what is deleted is elsewhere too, or was when the controller could last have known.
func (w *world) checkDiscard(doomed *copyOnDisk, spec api.ReplicaSpec) {
	if doomed.instant == nil || spec.Request == api.RequestDiscard || w.isClaimDeleted {
		return
	}
	hasAll := func(c *copyOnDisk) bool {
		return c != doomed && c.Handle == doomed.Handle && (c.Role == api.RoleServing || c.instant != nil) && c.writes.includes(doomed.writes)
	}
	isRecent := func(then time.Time) bool { return w.now.Sub(then) < 3*noticeTime }
	for _, n := range w.nodes {
		if (!n.isOff || isRecent(n.silentSince)) && slices.ContainsFunc(n.disk, hasAll) || isRecent(n.lostAt) && slices.ContainsFunc(n.lost, hasAll) {
			return
		}
	}
	w.fail("the last good copy of %s is deleted", doomed.Handle)
}
