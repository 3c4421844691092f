package evacuate

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/evacuation"
	"github.com/localpath-csi/localpath/pkg/internal/plan/moving"
)

// maxMoves is the most that fit in one object. A later plan has the rest.
const maxMoves = 500

// moveFacts are all that decides whether a running move has ended.
type moveFacts struct {
	now time.Time
	// move is nil if its request has been deleted.
	move *api.LocalPathMove
	// down are the claims that served before the move, and have no Ready pod now.
	down []api.ObjectReference
}

// outcomeOf returns a running move's next phase, and how it has ended.
func outcomeOf(f moveFacts) (api.WorkPhase, string) {
	if f.move == nil {
		return api.WorkFailed, moving.ErrDeleted.Error()
	}
	switch status := f.move.Status; {
	case status.Ended == nil:
		return api.WorkRunning, ""
	case status.Phase != api.MoveDone:
		return api.WorkFailed, status.Message
	case !status.Committed:
		// Nothing has moved, so the next plan must not ask for the same again.
		return api.WorkRefused, status.Message
	case len(f.down) == 0:
		return api.WorkDone, fmt.Sprintf("it is on node %s, in pool %s", status.To.Name, status.Members[0].To.Name)
	case f.now.Sub(status.Ended.Time) > moving.PodPatience:
		return api.WorkFailed, moving.NoPodError(f.down[0]).Error()
	}
	return api.WorkRunning, ""
}

// isRaise reports whether an evacuation now allows more downtime than one of its moves does.
func isRaise(ofMove, ofEvacuation *metav1.Duration) bool {
	return ofEvacuation != nil && (ofMove == nil || ofEvacuation.Duration > ofMove.Duration)
}

// turns holds the indexes of the waiting moves that start now, and of those that never will.
type turns struct{ start, drop []int }

// decideTurns has a few moves going at a time, and of each StatefulSet one. It leaves a StatefulSet alone once one of
// its moves has failed.
func decideTurns(moves []api.EvacuationMove, parallel int) (next turns) {
	busy, broken := sets.New[api.ObjectReference](), sets.New[api.ObjectReference]()
	for _, move := range moves {
		switch move.Phase {
		case api.WorkRunning:
			busy.Insert(move.StatefulSets...)
		case api.WorkFailed:
			broken.Insert(move.StatefulSets...)
		}
	}

	free := parallel - len(only(moves, api.WorkRunning))
	for i, move := range moves {
		switch {
		case move.Phase != api.WorkWaiting:
		case broken.HasAny(move.StatefulSets...):
			next.drop = append(next.drop, i)
		case len(next.start) < free && !busy.HasAny(move.StatefulSets...):
			next.start = append(next.start, i)
			busy.Insert(move.StatefulSets...)
		}
	}
	return next
}

// withPlan returns the moves to record next. Those that did not end well stay, so that no plan tries them again.
// Each other move has taken data away, so the plans come to an end.
func withPlan(earlier []api.EvacuationMove, plan []evacuation.Move) []api.EvacuationMove {
	moves := only(earlier, api.WorkFailed, api.WorkRefused)
	for _, move := range plan {
		if len(moves) < maxMoves {
			moves = append(moves, move.EvacuationMove)
		}
	}
	return moves
}

func only(moves []api.EvacuationMove, phases ...api.WorkPhase) []api.EvacuationMove {
	return slices.DeleteFunc(slices.Clone(moves), func(move api.EvacuationMove) bool { return !slices.Contains(phases, move.Phase) })
}

func countOpen(moves []api.EvacuationMove) int {
	return len(only(moves, api.WorkWaiting, api.WorkRunning))
}
