package schedule

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// startsPerPass spreads a run over time, and keeps it from flooding the API server and the stores.
	startsPerPass = 5
	// A backup's local copy takes room until it is uploaded, so a schedule has no more of them on a node than that uploads at once.
	// One namespace never has all of those turns.
	perNode, perNamespaceOnNode = 3, 2
)

// Turns says which jobs of one schedule may begin in one pass.
type Turns struct {
	started int
	// pausing has the nodes and the owners of which a pod may be paused.
	pausingNodes  sets.Set[string]
	pausingOwners sets.Set[types.UID]
	onNode        map[string]int
	inNamespace   map[share]int
}

type share struct{ nodeID, namespace string }

// NewTurns returns turns in which nothing is going on.
func NewTurns() *Turns {
	return &Turns{
		pausingNodes: sets.New[string](), pausingOwners: sets.New[types.UID](), onNode: map[string]int{}, inNamespace: map[share]int{},
	}
}

// Count notes what a job takes up. Every job is counted before any is given a turn.
func (t *Turns) Count(job *Job, place Place) {
	if len(job.Snapshots) == 0 {
		return
	}
	t.onNode[place.NodeID]++
	t.inNamespace[share{place.NodeID, job.Key().Namespace}]++
	t.CountPause(job, place)
}

// CountPause is Count for another schedule's job. That one's store may be away for long, which must hold up no other.
func (t *Turns) CountPause(job *Job, place Place) {
	if len(job.Snapshots) > 0 && !slices.ContainsFunc(job.Snapshots, isTaken) {
		t.pausingNodes.Insert(place.NodeID)
		t.pausingOwners.Insert(job.Owners...)
	}
}

// Give reports whether a job is to begin a try now. If it has begun one, the caller counts it.
func (t *Turns) Give(job *Job, place Place, now time.Time) bool {
	// A clock that is set back must not lengthen the rest.
	isResting := now.Before(job.notBefore) && job.notBefore.Sub(now) <= rest
	if len(job.Snapshots) > 0 || job.HasFailed() || isResting {
		return false
	}
	if place.Obstacle != "" {
		job.Problem = place.Obstacle
		return false
	}

	isNodeBusy := t.pausingNodes.Has(place.NodeID) || t.onNode[place.NodeID] >= perNode ||
		t.inNamespace[share{place.NodeID, job.Key().Namespace}] >= perNamespaceOnNode
	if isNodeBusy || t.pausingOwners.HasAny(job.Owners...) || t.started >= startsPerPass {
		return false
	}
	t.started++
	return true
}
