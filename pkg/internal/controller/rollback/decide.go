package rollback

import (
	"cmp"
	"fmt"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// facts are all that the next step of a running rollback depends on.
type facts struct {
	nodeName string
	// node is nil until the node has answered this request.
	node *api.VolumeRollbackStatus
	// swapAsked means that the node has been given the kept snapshots.
	swapAsked bool
	// obstacle is why the request can no longer be carried out, or "".
	obstacle string
	kept     keptState
	// running counts the pods that have a volume mounted, and are not ending.
	running             int
	wasBegun, isOverdue bool
	// waitedFor is the request's last message.
	waitedFor string
}

// hasBegun reports whether the last writer was stopped in time. The node lets no new one start.
func (f facts) hasBegun() bool {
	isHeld := f.node != nil && f.node.Message == ""
	return f.wasBegun || (isHeld && f.running == 0 && !f.isOverdue)
}

// keptState is that of the snapshots of the present data.
type keptState struct {
	missing, ready bool
	// waitsFor is what holds them up, or "".
	waitsFor string
	// failure is why they cannot be taken, or "".
	failure string
}

type action int

const (
	wait action = iota
	evict
	keep
	swap
)

// step is what to do, and what to report.
type step struct {
	action  action
	phase   api.RollbackPhase
	message string
}

func refuse(format string, args ...any) step {
	return step{phase: api.RollbackRefused, message: fmt.Sprintf(format, args...)}
}

// decide touches no pod before the copies are whole, and no data before it is kept.
func decide(f facts) step {
	node := cmp.Or(f.node, &api.VolumeRollbackStatus{Message: "it has not answered yet"})
	switch {
	case node.Stage == api.VolumeRollbackSwapped:
		return step{phase: api.RollbackDone, message: "rolled back"}
	case node.Stage == api.VolumeRollbackFailed:
		return refuse("node %s: %s", f.nodeName, node.Message)
	case f.swapAsked:
		// The node may be past its point of no return, so only it can say how this ends.
		return step{phase: api.RollbackSwapping, message: waitingFor(f.nodeName, node, "swapping the data")}
	case f.obstacle != "":
		return refuse("%s", f.obstacle)
	case f.isOverdue && !f.hasBegun():
		return refuse("the request has lapsed, and nothing is changed. It was still %s. Ask again, with a longer --timeout if need be", f.waitedFor)
	case node.Stage != api.VolumeRollbackStaged:
		copying := fmt.Sprintf("copying the snapshot: %d%%", node.Progress)
		return step{phase: api.RollbackCopying, message: waitingFor(f.nodeName, node, copying)}
	case f.kept.failure != "":
		return refuse("the present data cannot be kept, so it is not replaced: %s", f.kept.failure)
	case len(node.Users) > 0:
		return step{action: evict, phase: api.RollbackEvicting, message: "waiting for the pods to end"}
	case f.kept.missing:
		return step{action: keep, phase: api.RollbackKeeping, message: keeping}
	case !f.kept.ready:
		return step{phase: api.RollbackKeeping, message: cmp.Or(f.kept.waitsFor, keeping)}
	}
	return step{action: swap, phase: api.RollbackSwapping, message: "swapping the data"}
}

const keeping = "keeping the present data as a snapshot"

func waitingFor(nodeName string, node *api.VolumeRollbackStatus, otherwise string) string {
	if node.Message == "" {
		return otherwise
	}
	return fmt.Sprintf("waiting for node %s: %s", nodeName, node.Message)
}
