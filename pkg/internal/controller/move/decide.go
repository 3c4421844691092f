package move

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	// patience bounds a switch, and how long pods stay down for a node that does not answer.
	patience = 30 * time.Second
	// A move that has gone back waits this long for its nodes to clear up, and for pods that are bound late.
	tidyTime = 5 * time.Second
)

// side is where a member's PV leads.
type side int

const (
	// either is for a member that has no PV, or one that cannot be replaced any more.
	either side = iota
	source
	destination
	replacing
)

// facts are all that the next step of a running move depends on.
type facts struct {
	phase     api.MovePhase
	committed bool
	// inPhase is how long the phase has lasted, and stalledFor how long isStalled has been true.
	inPhase, stalledFor time.Duration
	from, to            string
	members             []memberFacts
	// obstacle is why the move is no longer wanted or possible, or "".
	obstacle string
	// gate is why the pods may not be evicted now, or "". It is known only when all is ready for that.
	gate string
	// podsToEvict have yet to leave the source. strandedPods wait on the destination.
	podsToEvict, strandedPods int
	destinationIsReady        bool
}

type memberFacts struct {
	isSnapshot bool
	pv         side
	// sender and receiver are empty until their node has answered the present step.
	sender, receiver api.TransferStatus
	// isHeld means that the sender's answer is to a step that holds the volume.
	isHeld       bool
	hasTransfers bool
	// hasArrived means that the member's own object is the destination's, and has been reported there.
	hasArrived bool
}

// verdict is what the move's status is to say. What is done follows from the phase alone.
type verdict struct {
	phase     api.MovePhase
	committed bool
	message   string
}

func (f facts) all(holds func(memberFacts) bool) bool {
	return !slices.ContainsFunc(f.members, func(m memberFacts) bool { return !holds(m) })
}

func (f facts) pvsLeadTo(wanted side) bool {
	return f.all(func(m memberFacts) bool { return m.pv == wanted || m.pv == either })
}

func (f facts) isHeld() bool {
	return f.all(func(m memberFacts) bool { return m.isSnapshot || m.isHeld })
}

// isReadyToSwitch reports whether only the pods stand in the way.
func (f facts) isReadyToSwitch() bool {
	return f.problem() == nil && f.pvsLeadTo(source) && f.all(func(m memberFacts) bool {
		if m.isSnapshot {
			return m.isWhole()
		}
		return m.sender.Stage == api.TransferCaughtUp && !m.isHeld
	})
}

func (m memberFacts) isWhole() bool {
	return m.sender.Stage == api.TransferWhole && m.receiver.Stage == api.TransferWhole
}

// problem prefers one that lasts, and then the receiver's, which the sender sees only as a broken connection.
func (f facts) problem() (found *api.TransferProblem) {
	for _, m := range f.members {
		for _, end := range []struct {
			node    string
			problem *api.TransferProblem
		}{{f.to, m.receiver.Problem}, {f.from, m.sender.Problem}} {
			if end.problem != nil && (found == nil || (end.problem.Lasting && !found.Lasting)) {
				found = new(*end.problem)
				found.Message = fmt.Sprintf("node %s says: %s", end.node, found.Message)
			}
		}
	}
	return found
}

// trouble says what keeps the nodes from going on, or is "".
func (f facts) trouble() string {
	const silent = "the driver on node %s has not answered"
	switch problem := f.problem(); {
	case problem != nil:
		return problem.Message
	case !f.destinationIsReady:
		return fmt.Sprintf("node %s is NotReady, or gone", f.to)
	case !f.all(func(m memberFacts) bool { return m.sender.Stage != "" }):
		return fmt.Sprintf(silent, f.from)
	case !f.all(func(m memberFacts) bool {
		return m.receiver.Stage != "" && (m.sender.Stage != api.TransferWhole || m.isWhole())
	}):
		return fmt.Sprintf(silent, f.to)
	}
	return ""
}

func (f facts) isStalled() bool { return f.phase == api.MoveFinishing && f.trouble() != "" }

func (f facts) bytes() (done, total int64) {
	for _, m := range f.members {
		done, total = done+m.sender.Bytes, total+m.sender.TotalBytes
	}
	return done, total
}

// decide touches no pod before the copies have caught up, and commits only once all of them are whole.
func decide(f facts) verdict {
	// The disks know better than a status that was restored from a backup.
	isFenced := !f.all(func(m memberFacts) bool { return m.sender.Stage != api.TransferFenced })
	problem := f.problem()
	switch {
	case f.committed || isFenced:
		return decideAfterCommit(f)
	case f.phase == api.MoveReturning:
		return decideWhileReturning(f)
	case f.obstacle != "":
		return verdict{phase: api.MoveReturning, message: f.obstacle}
	case problem != nil && problem.Lasting:
		return verdict{phase: api.MoveReturning, message: problem.Message}
	case f.phase == api.MoveSwitching:
		return decideWhileSwitching(f)
	case f.phase == api.MoveFinishing:
		return decideWhileFinishing(f)
	}
	return decideWhileCopying(f)
}

func decideWhileCopying(f facts) verdict {
	isRead := !f.all(func(m memberFacts) bool { return !m.sender.BeingRead })
	hasBegun := !f.all(func(m memberFacts) bool { return m.sender.Stage == "" || m.sender.Stage == api.TransferWaiting })
	done, total := f.bytes()
	switch {
	case !hasBegun:
		return verdict{phase: f.phase, message: cmp.Or(f.trouble(), "setting the room aside")}
	case !f.isReadyToSwitch() && done < total:
		return verdict{phase: api.MoveCopying, message: cmp.Or(f.trouble(), volume.FormatSize(done)+" of "+volume.FormatSize(total))}
	case !f.isReadyToSwitch():
		return verdict{phase: api.MoveCopying, message: cmp.Or(f.trouble(), "copying what has changed meanwhile")}
	case isRead:
		return verdict{phase: api.MoveCopying, message: "waiting for a snapshot, clone or restore that reads the data"}
	case f.gate != "":
		return verdict{phase: api.MoveCopying, message: "waiting, since " + f.gate}
	}
	return verdict{phase: api.MoveSwitching, message: "replacing the PVs"}
}

func decideWhileSwitching(f facts) verdict {
	switch {
	case f.isHeld() && f.pvsLeadTo(destination) && f.podsToEvict == 0:
		return verdict{phase: api.MoveFinishing, message: "waiting for the pods to end"}
	case f.inPhase > patience:
		// A container that restarts meanwhile has to wait, so the switch is taken back until it can be quick.
		return verdict{phase: api.MoveCopying, message: "the switch took too long, and is taken back"}
	case f.pvsLeadTo(destination) && f.podsToEvict > 0:
		return verdict{phase: api.MoveSwitching, message: "evicting the pods"}
	}
	return verdict{phase: api.MoveSwitching, message: "replacing the PVs"}
}

func decideWhileFinishing(f facts) verdict {
	trouble := f.trouble()
	switch {
	case trouble == "" && f.isHeld() && f.pvsLeadTo(destination) && f.all(memberFacts.isWhole):
		return verdict{phase: api.MoveFinishing, committed: true, message: "fencing the old copies"}
	case f.stalledFor > patience:
		return verdict{phase: api.MoveReturning, message: "the pods could not be left down any longer, and " + trouble}
	case !f.all(func(m memberFacts) bool { return len(m.sender.Users) == 0 }):
		return verdict{phase: api.MoveFinishing, message: "waiting for the pods to end"}
	case f.problem() != nil:
		return verdict{phase: api.MoveFinishing, message: trouble}
	}
	return verdict{phase: api.MoveFinishing, message: "copying the last changes"}
}

func decideAfterCommit(f facts) verdict {
	isServed := f.all(func(m memberFacts) bool { return m.receiver.Stage == api.TransferServing && m.hasArrived })
	if isServed && f.pvsLeadTo(destination) {
		return verdict{phase: api.MoveDone, committed: true, message: "moved"}
	}
	message := "fencing the old copies, and serving the new ones"
	if problem := f.problem(); problem != nil {
		message = "the move can only go forward, and waits: " + problem.Message
	}
	return verdict{phase: api.MoveFinishing, committed: true, message: message}
}

// decideWhileReturning has no message, so the one that says why stays.
func decideWhileReturning(f facts) verdict {
	isTidy := f.inPhase > tidyTime || (f.inPhase > time.Second && f.all(func(m memberFacts) bool { return !m.hasTransfers }))
	if isTidy && f.pvsLeadTo(source) && f.strandedPods == 0 {
		return verdict{phase: api.MoveFailed}
	}
	return verdict{phase: api.MoveReturning}
}

// wants is what a phase asks of the world.
type wants struct {
	step api.TransferStep
	pv   side
	// evictsFrom is the side whose pods must go, if it is not either.
	evictsFrom side
}

// wantsOf keeps to one order: the hold, then the PVs, then the pods. So a successor can start only at the destination.
func wantsOf(v verdict, f facts) wants {
	switch {
	case v.committed:
		return forward(api.StepFence, f)
	case v.phase == api.MoveSwitching && !f.isHeld():
		return wants{step: api.StepHold}
	case v.phase == api.MoveSwitching || v.phase == api.MoveFinishing:
		return forward(api.StepHold, f)
	}

	back := wants{step: api.StepCopy, pv: source}
	if v.phase == api.MoveReturning {
		back.step = api.StepStop
	}
	if f.pvsLeadTo(source) {
		back.evictsFrom = destination
	}
	return back
}

func forward(step api.TransferStep, f facts) wants {
	w := wants{step: step, pv: destination}
	if f.pvsLeadTo(destination) {
		w.evictsFrom = source
	}
	return w
}
