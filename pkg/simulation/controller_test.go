//go:build !race

package simulation

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/controller/move"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

func (w *world) stateOf(id string) replicas.NodeState {
	state := w.node(id).state
	switch {
	case state == replicas.NotReady && w.without == notReadyIsNotLost:
		return replicas.OutOfService
	case w.without == deadNodesAreSeen:
		return replicas.Ready
	}
	return state
}

// factsOf gathers as the replicas' reconciler does: in a cutover, the PVs and the pods come from the API server.
func (w *world) factsOf(handle string, from etcd) replicas.Facts {
	f := replicas.Facts{Now: w.now, Node: w.stateOf, Data: from.dataOf(handle)}
	for _, r := range from.replicas {
		if r.Spec.Handle == handle {
			f.Replicas = append(f.Replicas, r)
		}
	}
	slices.SortFunc(f.Replicas, func(a, b *api.LocalPathReplica) int { return cmp.Compare(a.Name, b.Name) })
	for _, r := range w.cache.replicas {
		if r.Spec.Handle != handle {
			f.Siblings = append(f.Siblings, r)
		}
	}

	for _, n := range w.nodes {
		for _, onDisk := range w.cache.reports[n.id] {
			if onDisk.Handle == handle && n.state != replicas.Gone {
				f.Sightings = append(f.Sightings, replicas.Sighting{Replica: onDisk, NodeID: n.id})
			}
		}
	}
	if m := from.runningMove(); m != nil && m.Member(handle, handle == snapshotHandle) != nil {
		f.Move = m
	}

	if f.Data != nil && f.Data.Spec.Cutover {
		from = w.api
		if p := from.pod; p != nil && p.node != "" && handle != snapshotHandle {
			f.Pods = []replicas.Pod{{UID: p.uid, NodeID: p.node, IsOwned: true, IsPending: !p.isRunning, IsEnding: p.isEnding}}
		}
	}
	f.IsReplacing = from.journals[handle] != nil
	if pv := from.pvs[handle]; pv != nil {
		f.PVs = []replicas.PV{pv.PV}
	}
	return f
}

func (w *world) reconcileReplicas(handle string) {
	step := replicas.Decide(w.factsOf(handle, w.cache))
	if step.NeedsFreshFacts {
		fresh := replicas.Decide(w.factsOf(handle, w.api))
		if fresh.Replica == nil || !reflect.DeepEqual(fresh.Replica.Spec, step.Replica.Spec) {
			return
		}
	}
	if step.Notice.Reason != "" {
		w.seen.Insert(step.Notice.Reason)
	}
	if !w.apply(handle, step) {
		return
	}
	if step.Replica != nil && step.Replica.Spec.LostLease {
		w.acceptLoss()
		w.seen.Insert("LostLease")
	}

	if step.Replica == nil {
		w.note(string(step.Action), handle, step.To.NodeID, step.Reason)
	} else {
		spec := step.Replica.Spec
		w.note(string(step.Action), handle, "on", spec.NodeName, string(spec.Role), strconv.FormatInt(spec.Epoch, 10), step.Reason)
	}
}

// apply reports whether it has written anything.
func (w *world) apply(handle string, step replicas.Step) bool {
	data := w.cache.data[handle]
	switch step.Action {
	case replicas.Create:
		return w.create(step.Replica)
	case replicas.Update:
		step.Replica.Generation++
		return w.swapReplica(w.cache.replicaNamed(step.Replica.Name), step.Replica)
	case replicas.Remove:
		return w.swapReplica(step.Replica, nil)
	case replicas.Mark:
		return w.changeData(data, func(next *api.LocalPathVolume) { next.Spec.Cutover, next.Spec.Order = true, nil })
	case replicas.Release:
		return w.changeData(data, func(next *api.LocalPathVolume) { next.Spec.Cutover = false })
	case replicas.Route:
		return w.changeData(data, func(next *api.LocalPathVolume) {
			next.Labels[api.NodeIDLabel], next.Spec.NodeName, next.Spec.PoolUUID = step.To.NodeID, step.To.NodeID, step.To.PoolUUID
		})
	case replicas.Repoint:
		step.To.Incarnation, step.To.HasMoved = incarnation, true
		w.api.journals[handle] = &pv{PV: step.To}
	case replicas.StopPods:
		w.stopPod(step.Force)
	case replicas.Wait:
		return false
	}
	return true
}

func (w *world) create(r *api.LocalPathReplica) bool {
	r.Generation, r.Spec.NodeName = 1, kube.NodeIDOf(r)
	return w.swapReplica(nil, r)
}

func (w *world) stopPod(force bool) {
	ending := *w.api.pod
	ending.isEnding = true
	w.api.pod = &ending
	if force || w.node(ending.node).state.IsLost() {
		w.api.pod = nil
	}
}

// replacePV takes two turns, between which there is no PV.
func (w *world) replacePV(handle string) {
	next := w.api.journals[handle]
	switch {
	case next == nil:
		return
	case w.api.pvs[handle] != nil:
		delete(w.api.pvs, handle)
	default:
		w.api.pvs[handle] = next
		delete(w.api.journals, handle)
	}
	w.isChanged = true
}

func (w *world) reconcileMove() {
	current := w.api.runningMove()
	if current == nil {
		return
	}
	f := w.moveFacts(current)
	v := move.Decide(f)

	if status := current.Status; v.Phase != status.Phase || v.Committed != status.Committed {
		w.api.move = current.DeepCopy()
		v.WriteTo(&w.api.move.Status, w.now)
		w.seen.Insert(string(v.Phase))
		w.note("the move is", string(v.Phase), strconv.FormatBool(v.Committed), v.Message)
	}

	if v.Evicts && f.PodsToEvict > 0 {
		w.stopPod(false)
		w.note("the move evicts the pod")
	}
	for _, m := range f.Members {
		isDue := m.Follower == nil && (v.Phase == api.MovePlanned || v.Phase == api.MoveCopying)
		if isDue && w.create(replicas.NewFollower(current, m.MoveMember)) {
			w.note("the move adds a follower of", m.Handle)
		}
	}
}

func (w *world) moveFacts(current *api.LocalPathMove) move.Facts {
	status := current.Status
	f := move.Facts{Now: w.now, Move: current, From: w.stateOf(status.From.ID), To: w.stateOf(status.To.ID)}
	for _, planned := range status.Members {
		m := move.Member{MoveMember: planned, Data: w.cache.dataOf(planned.Handle), IsReplacing: w.api.journals[planned.Handle] != nil}
		m.Source, m.Follower = replicas.EndsOf(current, planned, w.cache.replicasOf(planned.Handle))
		if pv := w.api.pvs[planned.Handle]; pv != nil {
			m.Leads = &pv.PV
		}
		f.Members = append(f.Members, m)
	}

	if w.isClaimDeleted {
		f.Unwanted = "the claims have been deleted"
	}
	if p := w.api.pod; p != nil && p.node == status.From.ID && !p.isEnding {
		f.PodsToEvict = 1
	}
	if !f.IsStalled() || w.stalledSince.IsZero() {
		w.stalledSince = w.now
	}
	f.StalledFor = w.now.Sub(w.stalledSince)
	return f
}

// reconcileLifecycle reads the API server, as the real one does before any order.
func (w *world) reconcileLifecycle(handle string) {
	object := w.api.data[handle]
	f := lifecycle.Facts{Now: w.now, Volume: object}
	if pv := w.api.pvs[handle]; pv != nil {
		f.PVs = []lifecycle.PV{{
			Name: handle, NodeID: pv.NodeID, PoolUUID: pv.PoolUUID, Incarnation: incarnation, HasMoved: pv.HasMoved, Reclaimed: pv.isReclaimed,
		}}
	}
	if w.api.journals[handle] != nil {
		f.Journals = []string{handle}
	}
	if object != nil && w.node(kube.NodeIDOf(object)).state == replicas.Gone {
		f.Node.GoneSince = time.Unix(1, 0)
	}
	f.HasSpares = slices.ContainsFunc(w.cache.replicasOf(handle), func(r *api.LocalPathReplica) bool {
		return object != nil && replicas.GoesWith(object.Spec.DataSpec, r) && !r.Spec.Discard
	})

	switch step := lifecycle.Decide(f); step.Action {
	case lifecycle.Rebuild:
		w.api.data[handle] = newData(handle, replicas.Place{NodeID: step.From.NodeID, PoolUUID: step.State.PoolUUID})
	case lifecycle.Update:
		w.changeData(object, func(next *api.LocalPathVolume) { step.State.WriteTo(next) })
	case lifecycle.DropPVs:
		delete(w.api.pvs, handle)
	case lifecycle.Remove:
		delete(w.api.data, handle)
	default:
		return
	}
	w.note("the lifecycle acts on", handle)
}
