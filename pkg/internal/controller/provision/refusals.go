package provision

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// A refusal stands for a while before the same node is asked again. Trying a copy again writes all of it again.
const (
	lastRetry = 5 * time.Minute
	// A claim that has not been refused for this long starts over.
	refusalMemory = 3 * lastRetry
)

// refusals keeps each claim's latest refusal. A restart forgets them, so their waits start over.
type refusals struct{ byClaim *cache.Expiring }

type refusal struct {
	object types.UID
	// seen is when the refusal was first seen. Its object may be much older, after a long copy.
	seen time.Time
	// pause is how long this refusal stands, and backoff gives that for the next.
	pause   time.Duration
	backoff wait.Backoff
}

func newRefusals() *refusals { return &refusals{byClaim: cache.NewExpiring()} }

// note returns the same for each call on one object.
func (r *refusals) note(object *api.LocalPathVolume) refusal {
	stored, _ := r.byClaim.Get(object.Spec.Claim.UID)
	latest, found := stored.(refusal)
	if !found {
		latest.backoff = wait.Backoff{Duration: 2 * time.Second, Factor: 2, Steps: math.MaxInt, Cap: lastRetry}
	}
	if latest.object != object.UID {
		latest.object, latest.seen = object.UID, time.Now()
		latest.pause = latest.backoff.Step()
	}

	r.byClaim.Set(object.Spec.Claim.UID, latest, refusalMemory)
	return latest
}

// isFinal reports whether a refusal is about the request itself, so that no node would answer otherwise.
// The size and the source of a pending claim cannot change, and each try of a clone would pause its source again.
func isFinal(reason api.Reason) bool {
	return reason == api.ReasonTooSmall || reason == api.ReasonNotAtomic
}

// retryAfter returns how long the refusal stands. Pinned means that no other node would do.
func (r refusal) retryAfter(reason api.Reason, pinned bool) time.Duration {
	if pinned && reason != api.ReasonNoRoom {
		return lastRetry
	}
	return r.pause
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
	left := refusal.retryAfter(status.Reason, a.pinned) - time.Since(refusal.seen)
	if left > 0 && !schedulerRetries {
		return left, nil
	}

	if a.pinned {
		return 0, a.withdraw(ctx, a.object, "its refusal has stood long enough to ask again")
	}

	// Holding the node back helps only if there is somewhere else to go.
	isOther := func(other topology.Host) bool {
		return other.ID() != host.ID() && isOpen(other.Node, a.pod) && fits(other, a.group...)
	}
	if a.pod != nil && fits(host, a.request) && a.AnyHost(ctx, isOther) {
		a.HoldBack(host.ID(), a.class.Name, a.spec.Size)
	}
	return 0, a.giveUp(ctx, "the selected node has refused the volume")
}
