package evacuate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/evacuation"
)

func planned(phase api.WorkPhase, statefulSets ...string) api.EvacuationMove {
	move := api.EvacuationMove{Phase: phase}
	for _, name := range statefulSets {
		move.StatefulSets = append(move.StatefulSets, api.ObjectReference{Name: name})
	}
	return move
}

func TestTurns(t *testing.T) {
	type moves = []api.EvacuationMove
	const waiting, running = api.WorkWaiting, api.WorkRunning
	for name, c := range map[string]struct {
		moves moves
		want  turns
	}{
		"two at a time":         {moves{planned(waiting), planned(waiting), planned(waiting)}, turns{start: []int{0, 1}}},
		"a running one counts":  {moves{planned(waiting), planned(waiting), planned(running)}, turns{start: []int{0}}},
		"one replica at a time": {moves{planned(waiting, "db"), planned(waiting, "db"), planned(waiting, "mq")}, turns{start: []int{0, 2}}},
		"a replica is down":     {moves{planned(waiting, "db", "mq"), planned(running, "db")}, turns{}},
		"a replica is back":     {moves{planned(api.WorkDone, "db"), planned(waiting, "db")}, turns{start: []int{1}}},
		"a replica has failed": {
			moves{planned(api.WorkFailed, "db"), planned(waiting, "db"), planned(waiting, "mq")}, turns{start: []int{2}, drop: []int{1}},
		},
	} {
		assert.Equal(t, c.want, decideTurns(c.moves, 2), name)
	}
}

func TestOutcomes(t *testing.T) {
	now := time.Now()
	ended := func(phase api.MovePhase, isCommitted bool, ago time.Duration) *api.LocalPathMove {
		return &api.LocalPathMove{Status: api.MoveStatus{
			Phase: phase, Committed: isCommitted, Message: "why", Ended: new(metav1.NewTime(now.Add(-ago))),
			To: api.MoveNode{Name: "n2"}, Members: []api.MoveMember{{}},
		}}
	}
	down := []api.ObjectReference{{Namespace: "shop", Name: "data"}}

	for name, c := range map[string]struct {
		facts   moveFacts
		phase   api.WorkPhase
		message string
	}{
		"copying":            {moveFacts{move: &api.LocalPathMove{}}, api.WorkRunning, "^$"},
		"cancelled":          {moveFacts{}, api.WorkFailed, "deleted the request"},
		"failed":             {moveFacts{move: ended(api.MoveFailed, false, 0)}, api.WorkFailed, "why"},
		"refused":            {moveFacts{move: ended(api.MoveRefused, false, 0)}, api.WorkFailed, "why"},
		"nothing to move":    {moveFacts{move: ended(api.MoveDone, false, 0)}, api.WorkRefused, "why"},
		"its pod is back":    {moveFacts{move: ended(api.MoveDone, true, time.Hour)}, api.WorkDone, "on node n2"},
		"its pod starts":     {moveFacts{move: ended(api.MoveDone, true, time.Minute), down: down}, api.WorkRunning, "^$"},
		"its pod stays down": {moveFacts{move: ended(api.MoveDone, true, time.Hour), down: down}, api.WorkFailed, "doctor -n shop pvc/data"},
	} {
		c.facts.now = now
		phase, message := outcomeOf(c.facts)
		assert.Equal(t, c.phase, phase, name)
		assert.Regexp(t, c.message, message, name)
	}
}

func TestANewPlanKeepsTheFailuresAndFitsInOneObject(t *testing.T) {
	earlier := []api.EvacuationMove{planned(api.WorkDone), planned(api.WorkFailed), planned(api.WorkRefused)}
	plan := make([]evacuation.Move, 2*maxMoves)
	for i := range plan {
		plan[i].Phase = api.WorkWaiting
	}

	moves := withPlan(earlier, plan)
	assert.Equal(t, earlier[1:], moves[:2])
	assert.Equal(t, maxMoves-2, countOpen(moves))
}
