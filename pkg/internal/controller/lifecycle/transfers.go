package lifecycle

import (
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// TransferFacts are all that decides what becomes of the two copies of a moved volume or snapshot.
type TransferFacts struct {
	Now time.Time
	// Sender and Receiver are nil if they do not exist.
	Sender, Receiver *api.LocalPathTransfer
	// MoveRuns means that their LocalPathMove exists, and has not ended.
	MoveRuns bool
	// Served means that the data's own object is Ready on a Ready node, and in no move.
	Served bool
	// Deleted means that the copy that could be used has been deleted on an order. A missing object means no such thing.
	Deleted bool
	// SenderGone means that the sender's Node has been deleted.
	SenderGone bool
}

// TransferStep is what to do next about a pair. Its zero value is to wait for a change.
type TransferStep struct {
	// End is the object to act on.
	End api.TransferEnd
	// At most one of these three is set. MarkServed starts the time for which the fenced copy is kept.
	Step               api.TransferStep
	MarkServed, Remove bool
	// Until is when to decide again although no watch has told of a change.
	Until time.Time
}

// recheck is how often a copy that has to be kept is looked at again.
const recheck = time.Minute

// DecideTransfer is the only place where a move's copy is ordered served or deleted. Of the two copies, one is deleted
// only on a node's word that the other can be used.
func DecideTransfer(f TransferFacts) TransferStep {
	if f.Sender == nil {
		// Someone has deleted it, and with it all that was known of the other copy.
		return TransferStep{}
	}
	sender := kube.AnswerOf(f.Sender)
	switch {
	case f.Sender.Spec.Move.ServedAt != nil:
		return decideAfterServing(f)
	case sender.Stage == api.TransferFenced:
		return decideAfterFence(f)
	case f.Sender.Spec.Step == api.StepStop:
		return decideAfterStop(f)
	case !f.MoveRuns && f.Sender.Spec.Step != api.StepFence:
		return TransferStep{End: api.TransferSender, Step: api.StepStop}
	}
	return TransferStep{}
}

func decideAfterFence(f TransferFacts) TransferStep {
	switch {
	case f.Receiver == nil:
		return TransferStep{}
	case f.Receiver.Spec.Step != api.StepServe:
		return TransferStep{End: api.TransferReceiver, Step: api.StepServe}
	case kube.AnswerOf(f.Receiver).Stage == api.TransferServing:
		return TransferStep{End: api.TransferSender, MarkServed: true}
	}
	return TransferStep{}
}

func decideAfterServing(f TransferFacts) TransferStep {
	move := f.Sender.Spec.Move
	due := move.ServedAt.Add(move.KeepFor.Duration)
	switch {
	case f.MoveRuns:
		return TransferStep{}
	case f.Receiver != nil:
		return TransferStep{End: api.TransferReceiver, Remove: true}
	case f.Sender.Spec.Step == api.StepDiscard:
		return TransferStep{End: api.TransferSender, Remove: kube.AnswerOf(f.Sender).Stage == api.TransferEmpty || f.SenderGone}
	case f.Now.Before(due) && !f.Deleted:
		return TransferStep{Until: due}
	case f.Served || f.Deleted:
		return TransferStep{End: api.TransferSender, Step: api.StepDiscard}
	}
	return TransferStep{Until: f.Now.Add(recheck)}
}

func decideAfterStop(f TransferFacts) TransferStep {
	sender := kube.AnswerOf(f.Sender).Stage
	switch {
	case f.Receiver == nil:
		return TransferStep{End: api.TransferSender, Remove: sender != ""}
	case f.Receiver.Spec.Step == api.StepDiscard:
		return TransferStep{End: api.TransferReceiver, Remove: kube.AnswerOf(f.Receiver).Stage == api.TransferEmpty}
	// If the source has lost its data, or is lost, the incoming copy is all that is left.
	case sender == api.TransferServing || f.Deleted:
		return TransferStep{End: api.TransferReceiver, Step: api.StepDiscard}
	case f.Receiver.Spec.Step != api.StepStop && sender != "":
		return TransferStep{End: api.TransferReceiver, Step: api.StepStop}
	}
	return TransferStep{Until: f.Now.Add(recheck)}
}
