package drain

import (
	"cmp"
	"fmt"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// EvacuationName is that of the LocalPathEvacuation of a drain.
func EvacuationName(nodeID string) string { return "drain-" + kube.Digest(nodeID)[:12] }

// Progress says in a sentence what a drain waits for. The evacuation may be nil.
func Progress(evacuation *api.LocalPathEvacuation, moves []api.LocalPathMove) (text string, isStuck bool) {
	if evacuation == nil {
		return "its moves are being planned", false
	}
	status := evacuation.Status
	for _, planned := range status.Moves {
		for _, move := range moves {
			if move.UID == planned.UID && move.Status.Ended == nil {
				return fmt.Sprintf("%s is going to node %s: %s", planned.Subject, move.Spec.Node, move.Status.Message), move.Status.Obstacle != ""
			}
		}
	}
	for _, planned := range status.Moves {
		if planned.Phase == api.WorkFailed || planned.Phase == api.WorkRefused {
			return fmt.Sprintf("%s cannot go: %s", planned.Subject, planned.Message), true
		}
	}
	if status.Phase == api.WorkFailed && len(status.Left) > 0 {
		return status.Left[0], true
	}
	return cmp.Or(status.Message, "its moves are being planned"), status.Phase == api.WorkFailed
}

// Release says how to let a drain go on without the data.
func Release(nodeName string) string {
	return fmt.Sprintf("to leave the data on the node, where it is lost if the machine is deleted: kubectl label --overwrite node %s %s=%s", nodeName, Label, Stay)
}
