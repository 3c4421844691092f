package rollback

import (
	"math/rand/v2"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/volumesnapshot"
)

func nodeAt(stage api.VolumeRollbackStage, users ...types.UID) *api.VolumeRollbackStatus {
	return &api.VolumeRollbackStatus{Stage: stage, Users: users}
}

func TestEachStepFollowsFromTheFacts(t *testing.T) {
	staged := nodeAt(api.VolumeRollbackStaged)
	for name, c := range map[string]struct {
		facts  facts
		action action
		phase  api.RollbackPhase
	}{
		"no answer":                  {facts{}, wait, api.RollbackCopying},
		"pods run as it copies":      {facts{node: nodeAt(api.VolumeRollbackWorking, "p")}, wait, api.RollbackCopying},
		"copied":                     {facts{node: nodeAt(api.VolumeRollbackStaged, "p")}, evict, api.RollbackEvicting},
		"unmounted":                  {facts{node: staged, kept: keptState{missing: true}}, keep, api.RollbackKeeping},
		"being kept":                 {facts{node: staged}, wait, api.RollbackKeeping},
		"no room to keep it":         {facts{node: nodeAt(api.VolumeRollbackStaged, "p"), kept: keptState{failure: "full"}}, wait, api.RollbackRefused},
		"cannot be kept":             {facts{node: staged, kept: keptState{failure: "full"}}, wait, api.RollbackRefused},
		"kept":                       {facts{node: staged, kept: keptState{ready: true}}, swap, api.RollbackSwapping},
		"a budget holds it too long": {facts{node: nodeAt(api.VolumeRollbackStaged, "p"), running: 1, isOverdue: true}, wait, api.RollbackRefused},
		"the pod ends too late":      {facts{node: staged, kept: keptState{missing: true}, isOverdue: true}, wait, api.RollbackRefused},
		"the pod ended in time":      {facts{node: staged, kept: keptState{missing: true}, isOverdue: true, wasBegun: true}, keep, api.RollbackKeeping},
		"the claim is gone":          {facts{node: staged, obstacle: "gone"}, wait, api.RollbackRefused},
		"too late to refuse":         {facts{node: staged, obstacle: "gone", swapAsked: true}, wait, api.RollbackSwapping},
		"the node has failed":        {facts{node: nodeAt(api.VolumeRollbackFailed), swapAsked: true}, wait, api.RollbackRefused},
		"swapped":                    {facts{node: nodeAt(api.VolumeRollbackSwapped), swapAsked: true}, wait, api.RollbackDone},
	} {
		got := decide(c.facts)
		require.Equal(t, c.action, got.action, name)
		require.Equal(t, c.phase, got.phase, name)
	}
}

func TestNoFactsLeadToASwapOfDataThatIsInUseOrNotKept(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	flip := func() bool { return random.IntN(2) == 0 }
	text := func() string { return []string{"", "", "why"}[random.IntN(3)] }
	stages := []api.VolumeRollbackStage{api.VolumeRollbackWorking, api.VolumeRollbackStaged, api.VolumeRollbackFailed}

	for range 5000 {
		f := facts{
			node:      nodeAt(stages[random.IntN(len(stages))], make([]types.UID, random.IntN(2))...),
			swapAsked: flip(), obstacle: text(), kept: keptState{missing: flip(), ready: flip(), failure: text()},
		}
		got := decide(f)

		if got.action == swap {
			require.Equal(t, keptState{ready: true}, f.kept)
			require.Empty(t, f.node.Users)
		}
		if got.action != wait {
			require.Equal(t, api.VolumeRollbackStaged, f.node.Stage)
			require.Empty(t, f.obstacle)
		}
		if f.swapAsked && got.phase == api.RollbackRefused {
			require.Equal(t, api.VolumeRollbackFailed, f.node.Stage)
		}
	}
}

func TestPodsDoNotStayDownForASnapshotControllerThatDoesNotRun(t *testing.T) {
	created := time.Now()
	snapshots := []*snapshotv1.VolumeSnapshot{{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created)}}}
	late := created.Add(takeUpPatience + time.Second)

	require.Equal(t, keptState{waitsFor: keeping + ": waiting for the snapshot-controller"}, stateOf(snapshots, created))
	require.Contains(t, stateOf(snapshots, late).failure, "see that it runs")

	volumesnapshot.News{Phase: api.PhaseCopying, Progress: 40}.WriteTo(snapshots[0])
	require.Equal(t, keptState{waitsFor: keeping + ": 40%"}, stateOf(snapshots, late))
}
