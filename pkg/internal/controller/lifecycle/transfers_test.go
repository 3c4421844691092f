package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

func end(step api.TransferStep, stage api.TransferStage) *api.LocalPathTransfer {
	return &api.LocalPathTransfer{Spec: api.TransferSpec{Step: step, Move: &api.TransferMove{}}, Status: api.TransferStatus{Stage: stage}}
}

func fencedFor(age time.Duration) *api.LocalPathTransfer {
	sender := end(api.StepFence, api.TransferFenced)
	sender.Spec.Move.ServedAt, sender.Spec.Move.KeepFor.Duration = new(metav1.NewTime(noon.Add(-age))), time.Hour
	return sender
}

func TestACopyIsServedOrDeletedOnlyOnTheOtherEndsWord(t *testing.T) {
	whole := end(api.StepCopy, api.TransferWhole)
	unanswered := end(api.StepStop, api.TransferServing)
	unanswered.Generation++
	serve := TransferStep{End: api.TransferReceiver, Step: api.StepServe}
	dropIncoming := TransferStep{End: api.TransferReceiver, Step: api.StepDiscard}
	dropFenced := TransferStep{End: api.TransferSender, Step: api.StepDiscard}
	later := TransferStep{Until: noon.Add(recheck)}

	for name, c := range map[string]struct {
		facts TransferFacts
		want  TransferStep
	}{
		"the fence is only asked for":  {TransferFacts{Sender: end(api.StepFence, api.TransferWhole), Receiver: whole}, TransferStep{}},
		"it is made":                   {TransferFacts{Sender: end(api.StepFence, api.TransferFenced), Receiver: whole}, serve},
		"a stop has come after it":     {TransferFacts{Sender: end(api.StepStop, api.TransferFenced), Receiver: whole}, serve},
		"the move's object is gone":    {TransferFacts{Sender: end(api.StepHold, api.TransferWhole), Receiver: whole}, TransferStep{End: api.TransferSender, Step: api.StepStop}},
		"the source serves again":      {TransferFacts{Sender: end(api.StepStop, api.TransferServing), Receiver: whole}, dropIncoming},
		"the source has not answered":  {TransferFacts{Sender: unanswered, Receiver: whole}, later},
		"the source has lost its data": {TransferFacts{Sender: end(api.StepStop, api.TransferEmpty), Receiver: end(api.StepStop, api.TransferWhole)}, later},
		"it was deleted on an order":   {TransferFacts{Sender: end(api.StepStop, api.TransferEmpty), Receiver: whole, Deleted: true}, dropIncoming},
		"the sender's object is gone":  {TransferFacts{Receiver: whole, Served: true}, TransferStep{}},
		"a young fenced copy":          {TransferFacts{Sender: fencedFor(0), Served: true}, TransferStep{Until: noon.Add(time.Hour)}},
		"an old one":                   {TransferFacts{Sender: fencedFor(time.Hour), Served: true}, dropFenced},
		"whose successor is not Ready": {TransferFacts{Sender: fencedFor(time.Hour)}, later},
		"one of a deleted claim":       {TransferFacts{Sender: fencedFor(0), Deleted: true}, dropFenced},
	} {
		c.facts.Now = noon
		t.Run(name, func(t *testing.T) { require.Equal(t, c.want, DecideTransfer(c.facts)) })
	}
}
