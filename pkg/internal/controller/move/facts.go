package move

import (
	"fmt"
	"slices"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
)

// Facts are all that the next step of a running move depends on.
type Facts struct {
	Now  time.Time
	Move *api.LocalPathMove
	// StalledFor is how long IsStalled has been true.
	StalledFor time.Duration
	From, To   replicas.NodeState
	Members    []Member
	// Unwanted is why the move is no longer wanted, or "".
	Unwanted string
	// Gate is why the pods may not be evicted now, or "". It is known only when all is ready for that.
	Gate string
	// PodsToEvict have yet to leave the source.
	PodsToEvict int
}

// Member has nil for what does not exist.
type Member struct {
	api.MoveMember
	Data             *replicas.Data
	Source, Follower *api.LocalPathReplica
	// Leads is where the PV leads. IsReplacing means that this is about to change.
	Leads       *replicas.PV
	IsReplacing bool
}

func (f Facts) inPhase() time.Duration { return f.Now.Sub(f.Move.Status.Since.Time) }

func (f Facts) any(holds func(Member) bool) bool { return slices.ContainsFunc(f.Members, holds) }

func (f Facts) all(holds func(Member) bool) bool {
	return !f.any(func(m Member) bool { return !holds(m) })
}

func (f Facts) sourceOf(m Member) replicas.Place {
	return replicas.Place{NodeID: f.Move.Status.From.ID, PoolUUID: m.From.UUID}
}

func (f Facts) destinationOf(m Member) replicas.Place {
	return replicas.Place{NodeID: f.Move.Status.To.ID, PoolUUID: m.To.UUID}
}

func (f Facts) pvsLeadTo(place func(Member) replicas.Place) bool {
	return f.all(func(m Member) bool { return !m.IsReplacing && (m.Leads == nil || m.Leads.LeadsTo(place(m))) })
}

func (m Member) isInCutover() bool { return m.Data != nil && m.Data.Spec.Cutover }

// isHeld is true of a snapshot, which no pod mounts.
func (m Member) isHeld() bool {
	return m.Snapshot || (m.Source.Answer().Role == api.RoleServing && m.Source.Spec.Held)
}

func (m Member) isWhole() bool {
	return m.Source.Answer().Instant != nil && m.Follower.Answer().Instant != nil
}

// hasArrived is also true of data that has been deleted since.
func (f Facts) hasArrived(m Member) bool {
	return m.Data == nil || m.Data.Status.Phase == api.PhaseDeleted || m.Data.IsReadyIn(f.destinationOf(m))
}

// hasPassedCommit goes by the replicas, which know better than a status that was restored from a backup.
// When a source is lost its snapshots go on alone, which says nothing of its volumes.
func (f Facts) hasPassedCommit() bool {
	hasVolumes := f.any(func(m Member) bool { return !m.Snapshot })
	return f.any(func(m Member) bool {
		isFenced := m.Source != nil && replicas.IsFencedFor(f.Move, m.MoveMember, m.Source)
		isPromoted := m.Follower != nil && m.Follower.Spec.Role == api.RoleServing && m.Follower.Spec.Epoch >= m.Epoch
		isThere := m.Data != nil && m.Data.IsReadyIn(f.destinationOf(m))
		return (isFenced || isPromoted || isThere) && m.Snapshot != hasVolumes
	})
}

// obstacle says why a move that is not committed can no longer go on, or is "".
func (f Facts) obstacle() string {
	const lost = "node %s is deleted or out of service"
	switch status := f.Move.Status; {
	case f.Unwanted != "":
		return f.Unwanted
	case f.From.IsLost():
		return fmt.Sprintf(lost, status.From.Name)
	case f.To.IsLost():
		return fmt.Sprintf(lost, status.To.Name)
	}

	for _, m := range f.Members {
		switch {
		case m.Data == nil && m.Leads == nil && !m.IsReplacing, m.Data != nil && m.Data.Spec.Order != nil:
			return m.Handle + " is being deleted"
		case m.Follower != nil && m.Follower.Spec.RetiredAt != nil:
			return "the copy of " + m.Handle + " has been given up meanwhile: ask again"
		case m.Data == nil || m.isInCutover():
		case m.Data.Status.Epoch > m.Epoch:
			return "another replica of " + m.Handle + " has taken over meanwhile: ask again"
		case m.Data.Status.Reason == api.ReasonDataMissing:
			return m.Data.Status.Message
		}
	}
	return ""
}

// isReadyToSwitch reports whether only the pods stand in the way.
func (f Facts) isReadyToSwitch() bool {
	return f.trouble() == "" && f.pvsLeadTo(f.sourceOf) && !f.any(Member.isInCutover) && f.all(func(m Member) bool {
		if m.Snapshot {
			return m.isWhole()
		}
		feed := m.Source.Answer().Feed
		return feed != nil && feed.CaughtUp && !m.isHeld()
	})
}

// problem prefers one that lasts, and then the follower's, which the source sees only as a broken connection.
func (f Facts) problem() (found *api.ReplicaProblem) {
	for _, m := range f.Members {
		for _, end := range []*api.LocalPathReplica{m.Follower, m.Source} {
			problem := end.Answer().Problem
			if problem != nil && (found == nil || (problem.Lasting && !found.Lasting)) {
				found = new(*problem)
				found.Message = fmt.Sprintf("node %s says: %s", end.Spec.NodeName, problem.Message)
			}
		}
	}
	return found
}

// trouble says what keeps the nodes from going on, or is "".
func (f Facts) trouble() string {
	const silent, notReady = "the driver on node %s has yet to answer", "node %s is NotReady"
	from, to := f.Move.Status.From.Name, f.Move.Status.To.Name
	isFollowerSilent := func(m Member) bool {
		return m.Follower.Answer().Role == "" || (m.Source.Answer().Instant != nil && !m.isWhole())
	}

	switch problem := f.problem(); {
	case problem != nil:
		return problem.Message
	case f.To != replicas.Ready:
		return fmt.Sprintf(notReady, to)
	case f.From != replicas.Ready:
		return fmt.Sprintf(notReady, from)
	case f.any(func(m Member) bool { return m.Source.Answer().Role == "" }):
		return fmt.Sprintf(silent, from)
	case f.any(isFollowerSilent):
		return fmt.Sprintf(silent, to)
	}
	return ""
}

// IsStalled reports whether the move stands still in a way that must not last.
func (f Facts) IsStalled() bool {
	if f.Move.Status.Committed {
		return f.any(func(m Member) bool { return !m.isInCutover() && !f.hasArrived(m) })
	}
	return (f.Move.Status.Phase == api.MoveFinishing && f.trouble() != "") || f.any(Member.isSpoilt)
}

// isSpoilt is true of a follower that lacks what its source has sent, and will not send again.
func (m Member) isSpoilt() bool {
	return m.Source.Answer().Instant != nil && m.Follower.Answer().Role != "" && m.Follower.Answer().Instant == nil
}

func (f Facts) bytes() (done, total int64) {
	for _, m := range f.Members {
		if feed := m.Source.Answer().Feed; feed != nil {
			done, total = done+feed.Bytes, total+feed.TotalBytes
		}
	}
	return done, total
}
