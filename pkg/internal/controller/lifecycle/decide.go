package lifecycle

import (
	"cmp"
	"time"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Action is the kind of a step.
type Action string

const (
	// Wait changes nothing.
	Wait Action = "Wait"
	// Rebuild makes the object of a PV that has none. It carries no request, so the node only reports what it finds.
	Rebuild Action = "Rebuild"
	// Update writes the step's state.
	Update Action = "Update"
	// SetAside moves an order to abandon under another name, which frees the handle for the claim's next attempt.
	SetAside Action = "SetAside"
	// DropPVs lets the reclaimed PVs go.
	DropPVs Action = "DropPVs"
	// Remove deletes an object that has done its work. That deletes no data.
	Remove Action = "Remove"
)

// Step is what to do next about one object.
type Step struct {
	Action Action
	// State is what Rebuild and Update write.
	State State
	// From is the PV that Rebuild draws on.
	From PV
	// Notices are for the user, when the action is Wait.
	Notices []Notice
	// Until is when to decide again although no watch has told of a change. It is zero if there is no need.
	Until time.Time
}

// plainPVInterval is how often a deletion that a plain PV holds up is looked at again.
const plainPVInterval = 10 * time.Second

// Decide returns a volume's next step.
func Decide(f Facts) Step {
	if f.Volume == nil {
		return decideWithoutObject(f)
	}

	if f.Volume.Spec.Cutover {
		return decideInCutover(f)
	}
	next := nextState(f)
	switch {
	case isSpent(f, next) && f.HasSpares && f.isOrdered(api.ActionDelete):
		return Step{Action: Wait, Until: f.Now.Add(time.Second)}
	case isSpent(f, next):
		return Step{Action: Remove}
	case next != stateOf(f.Volume):
		return Step{Action: Update, State: next}
	case f.isOrdered(api.ActionAbandon) && !f.isLeftBehind() && f.wantingClaim() != nil:
		return Step{Action: SetAside}
	case f.isOrdered(api.ActionDelete) && len(f.PVs) > 0:
		return decideWhileDeleting(f)
	}

	step := Step{Action: Wait, Notices: notices(f)}
	if len(f.PlainPVs) > 0 && (len(f.PVs) > 0 || f.Inherited != nil) {
		step.Until = f.Now.Add(plainPVInterval)
	}
	return step
}

// decideInCutover gives no order: which node has the data is not settled, and its PV may lead to either.
func decideInCutover(f Facts) Step {
	next := stateOf(f.Volume)
	next.NodeName, next.Order = cmp.Or(f.Node.Name, next.NodeName), noOrder
	if next != stateOf(f.Volume) {
		return Step{Action: Update, State: next}
	}
	return Step{Action: Wait}
}

func decideWithoutObject(f Facts) Step {
	var unplaced []Notice
	for _, pv := range f.PVs {
		if pv.NodeID != "" {
			state := State{Stage: api.StageBound, PoolUUID: pv.PoolUUID, NodeName: f.Node.Name, Claim: pv.Claim}
			return Step{Action: Rebuild, From: pv, State: state}
		}
		unplaced = append(unplaced, noAffinityNotice(pv))
	}
	return Step{Action: Wait, Notices: unplaced}
}

// isSpent reports whether nothing is left for the object to do or to tell.
func isSpent(f Facts, next State) bool {
	phase := f.Volume.Status.Phase
	switch {
	case phase == api.PhaseDeleted && f.isOrdered(api.ActionDelete):
		// The PVs go first, or the object would be rebuilt from them.
		return len(f.PVs) == 0
	case phase == api.PhaseDeleted:
		return f.Volume.Spec.Order != nil
	case phase == api.PhaseRefused:
		// The node made nothing, so an order would have nothing to act on.
		return next.hasOrder() && next.Stage != api.StageBound
	}
	return f.isLeftBehind() && f.refusedToAbandon()
}

// decideWhileDeleting lets the PVs go when the data is deleted, or when the node is lost.
// In that case the order stays in the object, should the node return.
func decideWhileDeleting(f Facts) Step {
	if f.Volume.Status.Phase == api.PhaseDeleted {
		return Step{Action: DropPVs}
	}
	if f.Node.GoneSince.IsZero() {
		return Step{Action: Wait, Notices: notices(f)}
	}

	var grace time.Duration
	for _, pv := range f.PVs {
		grace = max(grace, pv.Policy.NodeLossGrace)
	}

	lostAt := f.Node.GoneSince.Add(grace)
	if f.Now.Before(lostAt) {
		return Step{Action: Wait, Until: lostAt}
	}
	return Step{Action: DropPVs}
}

func nextState(f Facts) State {
	next := stateOf(f.Volume)
	next.NodeName = cmp.Or(f.Node.Name, next.NodeName)
	if f.isLeftBehind() {
		return next
	}

	if len(f.PVs) > 0 || f.HadPV || f.refusedToAbandon() || isBroughtBack(f.Volume) {
		next.Stage = api.StageBound
	}
	next.followPVs(f)

	next.Order = nextOrder(f)
	if next.Order.Action == api.ActionDelete || next.Stage == api.StageBound {
		next.PoolUUID = cmp.Or(next.PoolUUID, f.Volume.Status.PoolUUID)
	}

	unowned := len(f.PVs) == 0 && len(f.Journals) == 0
	next.Orphaned = next.Stage == api.StageBound && unowned && !next.hasOrder()
	next.Request = standingRequest(f, next.Stage)
	next.MissingSince = missingSince(f)
	return next
}

// followPVs copies the pool and the claim from the PV that speaks for the volume.
func (s *State) followPVs(f Facts) {
	if len(f.PVs) == 0 {
		return
	}

	live := f.livePV()
	speaker := cmp.Or(live, &f.PVs[0])
	// A cutover writes the PV before the data has moved, and gives the object its pool afterwards.
	if !speaker.HasMoved || s.PoolUUID == "" {
		s.PoolUUID = cmp.Or(speaker.PoolUUID, s.PoolUUID)
	}

	// The recorded claim may be all that still wants the data, so a reclaimed PV does not overwrite it.
	if speaker.Claim.Name != "" && (live != nil || s.Claim.Name == "") {
		s.Claim = speaker.Claim
	}
}

// isBroughtBack reports whether the node has taken the volume out of the trash.
func isBroughtBack(object *api.LocalPathVolume) bool {
	request := object.Spec.Request
	return request != nil && request.Undelete != "" && object.Status.Phase == api.PhaseReady
}

// standingRequest drops a request that can no longer be granted, so that it cannot hit the volume later.
func standingRequest(f Facts, stage api.Stage) Request {
	request := RequestOn(f.Volume)
	switch {
	case request == Withdraw && stage != api.StageRequested:
		return NoRequest
	case request == Disown && f.livePV() != nil && len(f.Journals) == 0:
		return NoRequest
	}
	return request
}

func missingSince(f Facts) time.Time {
	if f.Volume.Status.Reason != api.ReasonDataMissing || len(f.PVs) == 0 {
		return time.Time{}
	}

	since := MissingSince(f.Volume)
	if since.IsZero() {
		// The annotation holds whole seconds, and a grace must not come out short.
		return f.Now.UTC().Truncate(time.Second).Add(time.Second)
	}
	return since
}
