package move

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

type change func(*Facts)

// caughtUp is a move in Copying of two volumes that a pod uses.
func caughtUp(changes ...change) Facts {
	now := time.Now()
	f := Facts{Now: now, Move: &api.LocalPathMove{Status: api.MoveStatus{
		Phase: api.MoveCopying, Since: metav1.NewTime(now), From: api.MoveNode{ID: "a", Name: "a"}, To: api.MoveNode{ID: "b", Name: "b"},
	}}}
	for range 2 {
		m := Member{Data: &replicas.Data{NodeID: "a"}, Leads: &replicas.PV{}, Source: &api.LocalPathReplica{}, Follower: &api.LocalPathReplica{}}
		m.Leads.NodeID = "a"
		m.Source.Status = api.ReplicaStatus{Role: api.RoleServing, Users: []types.UID{"pod"}, Feed: &api.Feed{CaughtUp: true}}
		m.Follower.Status.Role = api.RoleFollowing
		f.Members = append(f.Members, m)
	}
	for _, apply := range changes {
		apply(&f)
	}
	return f
}

func in(phase api.MovePhase) change { return func(f *Facts) { f.Move.Status.Phase = phase } }

func each(apply func(*Member)) change {
	return func(f *Facts) {
		apply(&f.Members[0])
		apply(&f.Members[1])
	}
}

func last(apply func(*Member)) change { return func(f *Facts) { apply(&f.Members[1]) } }

func held(m *Member)     { m.Source.Spec.Held, m.Data.Spec.Cutover = true, true }
func diverted(m *Member) { m.Leads.NodeID = "b" }
func whole(m *Member) {
	m.Source.Status.Instant, m.Follower.Status.Instant = &metav1.Time{}, &metav1.Time{}
}
func slow(m *Member) { m.Source.Status.Feed.LatestPass.Duration = 2 * time.Minute }
func arrived(m *Member) {
	m.Data = &replicas.Data{NodeID: "b", Status: api.DataStatus{Phase: api.PhaseReady}}
}
func committed(f *Facts) { f.Move.Status.Committed = true }
func podRuns(f *Facts)   { f.PodsToEvict = 1 }
func late(f *Facts)      { f.Now, f.StalledFor = f.Now.Add(2*patience), 2*patience }

func TestDecide(t *testing.T) {
	switching, finishing := in(api.MoveSwitching), in(api.MoveFinishing)
	generous := func(f *Facts) { f.Move.Spec.MaxDowntime = &metav1.Duration{Duration: time.Hour} }
	unused := func(m *Member) { m.Source.Status.Users = nil }
	full := func(m *Member) { m.Follower.Status.Problem = &api.ReplicaProblem{Message: "full", Lasting: true} }
	fencedIn := func(group string) change {
		return func(f *Facts) {
			f.Move.UID = "move"
			f.Members[0].Source.Spec.Role, f.Members[0].Source.Spec.Group = api.RoleFenced, group
		}
	}
	sourceIsGone := func(f *Facts) { f.From = replicas.Gone }
	destinationIs := func(state replicas.NodeState) change { return func(f *Facts) { f.To = state } }

	for name, c := range map[string]struct {
		facts Facts
		want  Verdict
	}{
		"all have caught up":       {caughtUp(), Verdict{Phase: api.MoveSwitching}},
		"one has not":              {caughtUp(last(func(m *Member) { m.Source.Status.Feed.CaughtUp = false })), Verdict{Phase: api.MoveCopying}},
		"a copy reads the source":  {caughtUp(last(func(m *Member) { m.Source.Status.BeingRead = true })), Verdict{Phase: api.MoveCopying}},
		"over the budget":          {caughtUp(last(slow)), Verdict{Phase: api.MoveCopying, Message: "about 2m0s, and the budget is 1m0s"}},
		"the user accepts more":    {caughtUp(last(slow), generous), Verdict{Phase: api.MoveSwitching}},
		"no pod would be down":     {caughtUp(last(slow), each(unused)), Verdict{Phase: api.MoveSwitching}},
		"a problem that lasts":     {caughtUp(last(full)), Verdict{Phase: api.MoveReturning, Message: "full"}},
		"the source is gone":       {caughtUp(sourceIsGone), Verdict{Phase: api.MoveReturning, Message: "node a is deleted"}},
		"no eviction before holds": {caughtUp(switching, podRuns, last(held), each(diverted)), Verdict{Phase: api.MoveSwitching}},
		"nor before the PVs":       {caughtUp(switching, podRuns, each(held), last(diverted)), Verdict{Phase: api.MoveSwitching}},
		"then the pods go":         {caughtUp(switching, podRuns, each(held), each(diverted)), Verdict{Phase: api.MoveSwitching, Evicts: true}},
		"a slow switch goes back":  {caughtUp(switching, podRuns, each(held), late), Verdict{Phase: api.MoveCopying}},
		"one copy is whole":        {caughtUp(finishing, each(held), each(diverted), last(whole)), Verdict{Phase: api.MoveFinishing, Evicts: true}},
		"all are": {
			caughtUp(finishing, each(held), each(diverted), each(whole)), Verdict{Phase: api.MoveFinishing, Committed: true, Evicts: true},
		},
		"pods are not left down": {
			caughtUp(finishing, destinationIs(replicas.NotReady), late), Verdict{Phase: api.MoveReturning, Message: "node b is NotReady"},
		},
		"a commit outlasts its source": {caughtUp(finishing, committed, each(held), sourceIsGone), Verdict{Phase: api.MoveFinishing, Committed: true}},
		"but not its destination": {
			caughtUp(finishing, committed, destinationIs(replicas.Gone)), Verdict{Phase: api.MoveFailed, Committed: true, Message: "localpath doctor"},
		},
		"a fence for the move is its commit": {
			caughtUp(sourceIsGone, fencedIn("move")), Verdict{Phase: api.MoveFinishing, Committed: true},
		},
		"one for a standby is not": {
			caughtUp(sourceIsGone, fencedIn("standby")), Verdict{Phase: api.MoveReturning, Message: "node a is deleted"},
		},
		"the disks outrank the status": {caughtUp(each(arrived)), Verdict{Phase: api.MoveDone, Committed: true}},
	} {
		got := Decide(c.facts)
		assert.Contains(t, got.Message, c.want.Message, name)
		got.Message, got.Obstacle, c.want.Message = "", "", ""
		assert.Equal(t, c.want, got, name)
	}
}

func TestADeletedSnapshotLeavesItsVolumesMove(t *testing.T) {
	pruned := func(m *Member) { m.Snapshot, m.Data = true, nil }
	require.Len(t, caughtUp(last(pruned)).withoutDeletedSnapshots(), 1)
	require.Len(t, caughtUp(each(pruned)).withoutDeletedSnapshots(), 2, "a move of snapshots alone fails instead")
}
