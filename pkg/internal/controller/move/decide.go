package move

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const (
	// patience bounds a switch, and how long pods stay down for a node that does not answer.
	patience = 30 * time.Second
	// A move that has gone back waits this long for its nodes to clear up.
	tidyTime = 5 * time.Second
	// defaultMaxDowntime is the budget of a move that names none.
	defaultMaxDowntime = time.Minute
)

// Verdict is what the move's status is to say. The replicas follow from the phase alone.
type Verdict struct {
	Phase     api.MovePhase
	Committed bool
	// Message is "" if the last one is to stay.
	Message string
	// Obstacle is set if only the user can let the switch begin.
	Obstacle string
	// Evicts means that the pods on the source are to go now.
	Evicts bool
}

// WriteTo records a verdict.
func (v Verdict) WriteTo(status *api.MoveStatus, now time.Time) {
	if status.Phase != v.Phase {
		status.Since = metav1.NewTime(now)
	}
	status.Phase, status.Committed, status.Obstacle = v.Phase, v.Committed, v.Obstacle
	status.Message = cmp.Or(v.Message, status.Message)
	if v.Phase == api.MoveDone || v.Phase == api.MoveFailed || v.Phase == api.MoveRefused {
		status.Ended = new(metav1.NewTime(now))
	}
	kube.SetReady(&status.Conditions, v.Phase == api.MoveDone, string(v.Phase), status.Message)
}

// Decide touches no pod before the followers have caught up, and commits only once all of them are whole.
func Decide(f Facts) Verdict {
	status, problem := f.Move.Status, f.problem()
	switch {
	case status.Committed || f.hasPassedCommit():
		return decideAfterCommit(f)
	case status.Phase == api.MoveReturning:
		return decideWhileReturning(f)
	case f.obstacle() != "":
		return Verdict{Phase: api.MoveReturning, Message: f.obstacle()}
	case problem != nil && problem.Lasting:
		return Verdict{Phase: api.MoveReturning, Message: problem.Message}
	case f.StalledFor > patience && f.any(Member.isSpoilt):
		return Verdict{Phase: api.MoveReturning, Message: "node " + status.To.Name + " has lost a copy that it had received: ask again"}
	case status.Phase == api.MoveSwitching:
		return decideWhileSwitching(f)
	case status.Phase == api.MoveFinishing:
		return decideWhileFinishing(f)
	}
	return decideWhileCopying(f)
}

func decideWhileCopying(f Facts) Verdict {
	copying := func(message string) Verdict { return Verdict{Phase: api.MoveCopying, Message: message} }
	hasBegun := f.any(func(m Member) bool { return m.Source.Answer().Feed != nil })
	done, total := f.bytes()
	obstacle := cmp.Or(f.overBudget(), f.Gate)

	switch {
	case !hasBegun:
		return Verdict{Phase: f.Move.Status.Phase, Message: cmp.Or(f.trouble(), "setting the room aside")}
	case !f.isReadyToSwitch() && done < total:
		return copying(cmp.Or(f.trouble(), volume.FormatSize(done)+" of "+volume.FormatSize(total)))
	case !f.isReadyToSwitch():
		return copying(cmp.Or(f.trouble(), "copying what has changed meanwhile"))
	case f.any(func(m Member) bool { return m.Source.Answer().BeingRead }):
		return copying("waiting for a snapshot, clone or restore that reads the data")
	case obstacle != "":
		return Verdict{Phase: api.MoveCopying, Message: "waiting, since " + obstacle, Obstacle: obstacle}
	}
	return Verdict{Phase: api.MoveSwitching, Message: "replacing the PVs"}
}

// overBudget takes the latest pass for the measure of the last one. Data that no pod uses has no downtime.
func (f Facts) overBudget() string {
	budget := ptr.Deref(f.Move.Spec.MaxDowntime, metav1.Duration{Duration: defaultMaxDowntime}).Duration
	var expected time.Duration
	for _, m := range f.Members {
		if feed := m.Source.Answer().Feed; feed != nil && !m.Snapshot {
			expected = max(expected, feed.LatestPass.Duration)
		}
	}

	isUsed := f.any(func(m Member) bool { return len(m.Source.Answer().Users) > 0 })
	if !isUsed || expected <= budget {
		return ""
	}
	return fmt.Sprintf("the pods would be down for a last pass of about %s, and the budget is %s: "+
		"wait for a quieter time, or run the same command with a larger --max-downtime", expected.Round(time.Millisecond), budget)
}

// decideWhileSwitching keeps to one order: the hold, then the PVs, then the pods. So a successor can start only at the destination.
func decideWhileSwitching(f Facts) Verdict {
	isDiverted := f.all(Member.isHeld) && f.pvsLeadTo(f.destinationOf)
	switch {
	case isDiverted && f.PodsToEvict == 0:
		return Verdict{Phase: api.MoveFinishing, Message: "waiting for the pods to end"}
	case f.inPhase() > patience:
		// A container that restarts meanwhile has to wait, so the switch is taken back until it can be quick.
		return Verdict{Phase: api.MoveCopying, Message: "the switch took too long, and is taken back"}
	case isDiverted:
		return Verdict{Phase: api.MoveSwitching, Message: "evicting the pods", Evicts: true}
	}
	return Verdict{Phase: api.MoveSwitching, Message: "replacing the PVs"}
}

func decideWhileFinishing(f Facts) Verdict {
	isDiverted := f.all(Member.isHeld) && f.pvsLeadTo(f.destinationOf)
	next := Verdict{Phase: api.MoveFinishing, Evicts: isDiverted, Message: "copying the last changes"}
	trouble := f.trouble()

	switch {
	case trouble == "" && isDiverted && f.all(Member.isWhole) && f.all(Member.isInCutover):
		next.Committed, next.Message = true, "fencing the old copies"
	case f.StalledFor > patience:
		return Verdict{Phase: api.MoveReturning, Message: "the pods could not be left down any longer, and " + trouble}
	case f.any(func(m Member) bool { return len(m.Source.Answer().Users) > 0 }):
		next.Message = "waiting for the pods to end"
	case f.problem() != nil:
		next.Message = trouble
	}
	return next
}

func decideAfterCommit(f Facts) Verdict {
	next := Verdict{Phase: api.MoveFinishing, Committed: true, Message: "fencing the old copies, and serving the new ones"}
	const cure = ": localpath doctor names the copy that is left, and the command that brings it back"

	switch {
	case f.all(f.hasArrived) && !f.any(Member.isInCutover):
		next.Phase, next.Message = api.MoveDone, "moved"
	case f.To.IsLost() && !f.any(Member.isInCutover):
		next.Phase, next.Message = api.MoveFailed, "node "+f.Move.Status.To.Name+" was lost after the commit"+cure
	case f.StalledFor > patience:
		next.Phase, next.Message = api.MoveFailed, "not all of the data could be served at the destination after the commit"+cure
	case f.problem() != nil:
		next.Message = "the move is committed, and waits: " + f.problem().Message
	case f.From == replicas.NotReady:
		next.Message = "the move is committed, and waits for node " + f.Move.Status.From.Name +
			": bring it back, or if it is off, delete its Node or give it the taint node.kubernetes.io/out-of-service"
	case f.To == replicas.NotReady:
		next.Message = "the move is committed, and waits for node " + f.Move.Status.To.Name +
			": bring it back, or if it is off, delete its Node and run localpath failover"
	}
	return next
}

// decideWhileReturning has no message, so the one that says why stays.
func decideWhileReturning(f Facts) Verdict {
	hasFollowers := f.any(func(m Member) bool { return m.Follower != nil })
	isTidy := f.inPhase() > tidyTime || (f.inPhase() > time.Second && !hasFollowers)
	isBack := (isTidy && f.pvsLeadTo(f.sourceOf)) || f.inPhase() > patience
	if isBack && !f.any(Member.isInCutover) {
		return Verdict{Phase: api.MoveFailed}
	}
	return Verdict{Phase: api.MoveReturning}
}
