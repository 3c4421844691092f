package replicas

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Action is the kind of a step.
type Action string

const (
	// Wait changes nothing.
	Wait Action = "Wait"
	// Create makes the object of a copy that is on a disk.
	Create Action = "Create"
	// Update writes a replica's spec.
	Update Action = "Update"
	// Remove deletes a replica's object. That deletes no data.
	Remove Action = "Remove"
	// Mark begins a cutover, which keeps orders away from the data's object.
	Mark Action = "Mark"
	// Repoint has a PV replaced by one for another place.
	Repoint Action = "Repoint"
	// StopPods deletes pods that are where the data does not serve.
	StopPods Action = "StopPods"
	// Route gives the data's object to another place.
	Route Action = "Route"
	// Release ends a cutover.
	Release Action = "Release"
)

// Step is what to do next. The zero value means that a rule has nothing to do.
type Step struct {
	Action Action
	// Reason says why, for the log.
	Reason string
	// Replica is the object as it is to be, for Create and Update, or as it is, for Remove.
	Replica *api.LocalPathReplica
	// To is the PV as it is to be, for Repoint. Route and Release use only its place.
	To PV
	// Pods are those to stop. Force does not wait for their kubelet.
	Pods  []types.UID
	Force bool
	// NeedsFreshFacts means that the step would do harm if it were decided on a cache that is behind.
	NeedsFreshFacts bool
	// Notice is for the claim's Events.
	Notice Notice
	// Until is when to decide again although nothing has changed.
	Until time.Time
}

// Notice is a warning for the user. It is empty if there is none.
type Notice struct{ Reason, Message string }

func (s Step) isSet() bool { return s.Action != "" }

func waitFor(what string) Step { return Step{Action: Wait, Reason: "waiting for " + what} }

// Change is change for package standby, which gives no order to hold, fence, promote or discard.
func Change(r *api.LocalPathReplica, reason string, edit func(*api.ReplicaSpec)) Step {
	return change(r, reason, edit)
}

// change returns the step that gives a replica another spec, or no step if it has that already. Edit must write through no pointer.
func change(r *api.LocalPathReplica, reason string, edit func(*api.ReplicaSpec)) Step {
	spec := r.Spec
	edit(&spec)
	if spec == r.Spec || reflect.DeepEqual(spec, r.Spec) {
		return Step{}
	}

	next := r.DeepCopy()
	spec.DeepCopyInto(&next.Spec)
	isFinal := next.Spec.Role != r.Spec.Role || (next.Spec.Discard && !r.Spec.Discard)
	return Step{Action: Update, Reason: reason, Replica: next, NeedsFreshFacts: isFinal}
}

// first returns the step of the first rule that has one.
func first(rules ...func() Step) Step {
	for _, rule := range rules {
		if step := rule(); step.isSet() {
			return step
		}
	}
	return Step{}
}

// each returns the step of the first replica for which a rule has one.
func (f Facts) each(rule func(*api.LocalPathReplica) Step) Step {
	for _, r := range f.Replicas {
		if step := rule(r); step.isSet() {
			return step
		}
	}
	return Step{}
}

// Decide returns the next step.
func Decide(f Facts) Step {
	if step := f.agreeWithDisks(); step.isSet() {
		return step
	}
	if len(f.Replicas) == 0 {
		return first(f.releaseIfMarked, func() Step { return Step{Action: Wait} })
	}

	c := cutover{Facts: f, choice: f.choose()}
	return first(f.refuseRequest, f.orderRevocation, c.next, c.retire, c.rest)
}

func (f Facts) releaseIfMarked() Step {
	if f.Data == nil || !f.Data.Spec.Cutover || f.IsReplacing {
		return Step{}
	}
	return Step{Action: Release, Reason: "the cutover has ended", To: PV{Place: f.Data.place()}}
}
