package provision

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// A refusal stands for a while before the same node is asked again. Trying a copy again writes all of it again.
const (
	firstRetry = 2 * time.Second
	lastRetry  = 5 * time.Minute
	// A claim that has not been refused for this long starts over.
	refusalMemory = 3 * lastRetry
)

// refusals counts each claim's refused attempts. A restart forgets them, so their waits start over.
type refusals struct{ byClaim *cache.Expiring }

type refusalCount struct {
	count int
	last  types.UID
	// seen is when the last one was first seen. Its object may be much older, after a long copy.
	seen time.Time
}

func newRefusals() *refusals { return &refusals{byClaim: cache.NewExpiring()} }

// note returns how many of its claim's attempts have been refused, this one included.
func (r *refusals) note(object *api.LocalPathVolume) refusalCount {
	stored, _ := r.byClaim.Get(object.Spec.Claim.UID)
	counted, _ := stored.(refusalCount)
	if counted.last != object.UID {
		counted = refusalCount{count: counted.count + 1, last: object.UID, seen: time.Now()}
	}

	r.byClaim.Set(object.Spec.Claim.UID, counted, refusalMemory)
	return counted
}

// isFinal reports whether a refusal is about the request itself, so that no node would answer otherwise.
// The size and the source of a pending claim cannot change, and each try of a clone would pause its source again.
func isFinal(reason api.Reason) bool {
	return reason == api.ReasonTooSmall || reason == api.ReasonNotAtomic
}

// retryAfter returns how long a refusal stands. Pinned means that no other node would do.
func retryAfter(reason api.Reason, pinned bool, count int) time.Duration {
	if pinned && reason != api.ReasonNoRoom {
		return lastRetry
	}

	const doublings = 8
	return min(firstRetry<<min(count-1, doublings), lastRetry)
}

func (a attempt) refused(ctx context.Context, host topology.Host) (time.Duration, error) {
	status := a.object.Status
	if status.Reason == api.ReasonNotAtomic {
		status.Message += ". This claim is not tried again: delete it, and make it again"
	}
	a.Events.Warn(a.claim, reasonFailed, "Node %s refused the volume: %s", host.Node.Name, status.Message)
	switch request := a.object.Spec.Request; {
	case status.Reason == api.ReasonBackupDamaged && request != nil && request.SourceBackup != nil:
		return a.damaged(ctx)
	case isFinal(status.Reason):
		return cluster.RemindInterval, nil
	}

	// The scheduler has a back-off of its own, and may know a node with room.
	schedulerRetries := a.class.WaitsForPod() && !a.pinned && status.Reason == api.ReasonNoRoom
	refusal := a.refusals.note(a.object)
	wait := retryAfter(status.Reason, a.pinned, refusal.count) - time.Since(refusal.seen)
	if wait > 0 && !schedulerRetries {
		return wait, nil
	}

	if a.pinned {
		return 0, a.withdraw(ctx, a.object, "its refusal has stood long enough to ask again")
	}

	// Holding the node back helps only if there is somewhere else to go.
	isOther := func(other topology.Host) bool {
		return other.ID() != host.ID() && isOpen(other.Node, a.pod) && fits(other, a.group...)
	}
	if a.pod != nil && fits(host, a.request) && a.AnySite(ctx, isOther) {
		a.HoldBack(host.ID(), a.class.Name, a.spec.Size)
	}
	return 0, a.giveUp(ctx, "the selected node has refused the volume")
}
