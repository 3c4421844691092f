package move

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

type change func(*facts)

// caughtUp is a move of two volumes that may switch, changed as given.
func caughtUp(changes ...change) facts {
	member := memberFacts{
		pv: source, hasTransfers: true,
		sender: api.TransferStatus{Stage: api.TransferCaughtUp}, receiver: api.TransferStatus{Stage: api.TransferCopying},
	}
	f := facts{phase: api.MoveCopying, members: []memberFacts{member, member}, destinationIsReady: true}
	for _, apply := range changes {
		apply(&f)
	}
	return f
}

func in(phase api.MovePhase) change { return func(f *facts) { f.phase = phase } }

func each(apply func(*memberFacts)) change {
	return func(f *facts) {
		for i := range f.members {
			apply(&f.members[i])
		}
	}
}

func last(apply func(*memberFacts)) change { return func(f *facts) { apply(&f.members[1]) } }

var (
	held     = each(func(m *memberFacts) { m.isHeld = true })
	switched = each(func(m *memberFacts) { m.isHeld, m.pv = true, destination })
	whole    = each(func(m *memberFacts) { m.sender.Stage, m.receiver.Stage = api.TransferWhole, api.TransferWhole })
	cut      = last(func(m *memberFacts) { m.sender.Problem = &api.TransferProblem{} })
	full     = last(func(m *memberFacts) { m.receiver.Problem = &api.TransferProblem{Lasting: true} })
)

func cancelled(f *facts) { f.obstacle = "cancelled" }
func committed(f *facts) { f.committed = true }
func podRuns(f *facts)   { f.podsToEvict = 1 }
func late(f *facts)      { f.inPhase, f.stalledFor = patience+time.Second, patience+time.Second }

func TestDecide(t *testing.T) {
	finishing := []change{in(api.MoveFinishing), switched, whole}
	for name, c := range map[string]struct {
		changes   []change
		phase     api.MovePhase
		committed bool
	}{
		"all have caught up":           {nil, api.MoveSwitching, false},
		"one has not":                  {[]change{last(func(m *memberFacts) { m.sender.Stage = api.TransferCopying })}, api.MoveCopying, false},
		"one is being snapshotted":     {[]change{last(func(m *memberFacts) { m.sender.BeingRead = true })}, api.MoveCopying, false},
		"a cut link only waits":        {[]change{cut, late}, api.MoveCopying, false},
		"a full destination goes back": {[]change{full}, api.MoveReturning, false},
		"the pod is evicted":           {[]change{in(api.MoveSwitching), switched}, api.MoveFinishing, false},
		"its eviction keeps failing":   {[]change{in(api.MoveSwitching), switched, podRuns, late}, api.MoveCopying, false},
		"all are whole":                {finishing, api.MoveFinishing, true},
		"one end has not said so":      {append(finishing, last(func(m *memberFacts) { m.receiver.Stage = api.TransferCopying })), api.MoveFinishing, false},
		"the destination is NotReady":  {append(finishing, func(f *facts) { f.destinationIsReady = false }), api.MoveFinishing, false},
		"a cancel just in time":        {append(finishing, cancelled), api.MoveReturning, false},
		"a cancel too late":            {append(finishing, committed, cancelled, full), api.MoveFinishing, true},
		"the pod is down too long":     {append(finishing, cut, late), api.MoveReturning, false},
		"a fence that etcd has lost":   {[]change{in(api.MoveReturning), last(func(m *memberFacts) { m.sender.Stage = api.TransferFenced })}, api.MoveFinishing, true},
		"a PV is not back yet":         {[]change{in(api.MoveReturning), switched, late}, api.MoveReturning, false},
		"all is back":                  {[]change{in(api.MoveReturning), late}, api.MoveFailed, false},
	} {
		t.Run(name, func(t *testing.T) {
			v := decide(caughtUp(c.changes...))
			require.Equal(t, c.phase, v.phase)
			require.Equal(t, c.committed, v.committed)
		})
	}
}

func TestTheHoldComesFirstThenThePVsThenThePods(t *testing.T) {
	wantsIn := func(changes ...change) wants {
		f := caughtUp(append(changes, in(api.MoveSwitching), podRuns)...)
		return wantsOf(decide(f), f)
	}
	require.Equal(t, wants{step: api.StepHold}, wantsIn())
	require.Equal(t, wants{step: api.StepHold, pv: destination}, wantsIn(held))
	require.Equal(t, wants{step: api.StepHold, pv: destination}, wantsIn(switched, last(func(m *memberFacts) { m.pv = replacing })))
	require.Equal(t, wants{step: api.StepHold, pv: destination, evictsFrom: source}, wantsIn(switched))
}

func TestWhateverTheFactsAFenceIsAskedOnlyForWholeCopiesAndNeverTakenBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	stages := []api.TransferStage{"", api.TransferCopying, api.TransferCaughtUp, api.TransferWhole, api.TransferWhole, api.TransferWhole, api.TransferFenced}
	phases := []api.MovePhase{api.MovePlanned, api.MoveCopying, api.MoveSwitching, api.MoveFinishing, api.MoveReturning}
	newCommits := 0
	for range 100_000 {
		f := caughtUp(in(phases[random.IntN(len(phases))]), each(func(m *memberFacts) {
			m.sender.Stage, m.receiver.Stage = stages[random.IntN(len(stages))], stages[random.IntN(len(stages)-1)]
			m.pv, m.isHeld = side(random.IntN(4)), random.IntN(4) > 0
		}))
		for _, apply := range []change{cancelled, committed, podRuns, late, cut, full} {
			if random.IntN(8) == 0 {
				apply(&f)
			}
		}

		wanted := wantsOf(decide(f), f)
		isPastReturn := f.committed || !f.all(func(m memberFacts) bool { return m.sender.Stage != api.TransferFenced })
		switch {
		case isPastReturn:
			require.Equal(t, []side{destination}, []side{wanted.pv})
			require.Equal(t, api.StepFence, wanted.step)
		case wanted.step == api.StepFence:
			newCommits++
			require.True(t, f.all(memberFacts.isWhole) && f.isHeld() && f.pvsLeadTo(destination) && f.obstacle == "", "%+v", f)
		}
	}
	require.Positive(t, newCommits)
}

func TestAReplicaWithNoPodCountsAsDown(t *testing.T) {
	set := &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Replicas: new(int32(3))}}
	set.Name = "db"
	ready := func(names ...string) (pods []corev1.Pod) {
		for _, name := range names {
			pod := corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}}
			pod.Name = name
			pods = append(pods, pod)
		}
		return pods
	}
	require.Empty(t, replicaDown(set, ready("db-1", "db-2"), ready("db-0")))
	require.Equal(t, "db-1", replicaDown(set, ready("db-0", "db-2"), ready("db-0")))
}
