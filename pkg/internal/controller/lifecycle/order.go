package lifecycle

import (
	"cmp"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// noOrder also takes back an order that the node has not carried out yet.
var noOrder api.Order

// nextOrder is the only place where a volume's data is ordered deleted.
func nextOrder(f Facts) api.Order {
	order := chooseOrder(f)
	if order.Action != api.ActionDelete {
		return order
	}
	// Whoever deletes a claim whose node or disk is away mostly takes its data for lost. It may be the only current copy.
	isAway := !f.Node.GoneSince.IsZero() || f.Node.IsNotReady || f.Volume.Status.Reason == api.ReasonPoolOffline
	isAway = isAway || (f.Volume.Status.Reason == api.ReasonDataMissing && f.HasSpares)
	wasAway := f.isOrdered(api.ActionDelete) && f.Volume.Spec.Order.WhileAway
	if wasAway || (isAway && f.Volume.Status.Phase != api.PhaseDeleted) {
		order.WhileAway, order.KeepFor.Duration = true, max(order.KeepFor.Duration, volume.KeepIfUnsure)
	}
	if order.KeepFor.Duration > 0 && len(f.PVs) > 0 {
		order.ClaimManifest = f.PVs[0].ClaimManifest
	}
	return order
}

func chooseOrder(f Facts) api.Order {
	switch {
	case f.livePV() != nil:
		return noOrder
	case f.isOrdered(api.ActionDisown):
		return orderToDisown(f)
	case len(f.Journals) > 0:
		return noOrder
	case RequestOn(f.Volume) == Disown:
		return orderToDisown(f)
	case len(f.PVs) > 0:
		return orderToReclaim(f, f.PVs)
	case f.Volume.Spec.Stage == api.StageBound || f.HadPV:
		return orderAfterPVs(f)
	case f.Volume.Labels[InheritedLabel] != "":
		return orderForInherited(f)
	}
	return orderBeforePV(f)
}

// orderToReclaim is for a volume all of whose PVs are Released with the policy Delete.
func orderToReclaim(f Facts, pvs []PV) api.Order {
	if isWantedWithoutPV(f) || awaitsFirstReport(f) {
		return noOrder
	}

	order := api.Order{Action: api.ActionDelete}
	onDisk := f.Volume.Status.Incarnation
	for _, pv := range pvs {
		if pv.PolicyError != nil {
			return noOrder
		}

		order.KeepFor.Duration = max(order.KeepFor.Duration, pv.Policy.KeepDeleted)
		if order.Incarnation == "" || (pv.Incarnation != "" && pv.Incarnation == onDisk) {
			order.Incarnation = pv.Incarnation
		}
	}

	// A static PV may name no incarnation. An order that has one keeps it, so that it cannot follow data that was brought back.
	if f.isOrdered(api.ActionDelete) {
		order.Incarnation = cmp.Or(order.Incarnation, f.Volume.Spec.Order.Incarnation)
	}
	order.Incarnation = cmp.Or(order.Incarnation, onDisk)
	return order
}

// orderAfterPVs is for a volume that has had a PV, and has none now. A missing PV orders nothing.
func orderAfterPVs(f Facts) api.Order {
	spec := f.Volume.Spec
	switch {
	case isWantedWithoutPV(f):
		return noOrder
	case f.isOrdered(api.ActionDelete):
		// Its PV was dropped because the node was lost.
		return *spec.Order
	case spec.Orphaned && f.Volume.Status.Reason == api.ReasonDataMissing:
		// Only a record and its reservation are left.
		return orderToDisown(f)
	}
	return noOrder
}

// orderForInherited is for a directory of rancher's, which is adopted only to be deleted.
func orderForInherited(f Facts) api.Order {
	if f.Inherited == nil {
		return orderToDisown(f)
	}
	if f.Volume.Status.Incarnation == "" {
		return noOrder
	}
	return orderToReclaim(f, []PV{*f.Inherited})
}

// orderBeforePV is for a volume that has never had a PV.
func orderBeforePV(f Facts) api.Order {
	spec := f.Volume.Spec
	withdrawn := RequestOn(f.Volume) == Withdraw && spec.Stage == api.StageRequested
	// An object with no claim's UID was made by an adoption or an undelete, whose data was there before.
	deserted := spec.Claim.UID != "" && f.wantingClaim() == nil

	switch {
	case f.refusedToAbandon():
		return noOrder
	// The node may have begun, so an order to abandon is not taken back for the claim. The claim gets a new volume.
	case !withdrawn && !deserted && !f.isOrdered(api.ActionAbandon):
		return noOrder
	case len(f.PlainPVs) > 0:
		return orderToDisown(f)
	}
	return api.Order{Action: api.ActionAbandon}
}

// orderToDisown deletes no data. The node forgets the volume, and leaves its directory.
func orderToDisown(f Facts) api.Order {
	return api.Order{Action: api.ActionDisown, Incarnation: f.Volume.Status.Incarnation}
}

// awaitsFirstReport is true of a rebuilt object until its node has named the directory, which a plain PV may be using.
// A node that is gone will not answer.
func awaitsFirstReport(f Facts) bool {
	status := f.Volume.Status
	answered := status.Path != "" || status.Reason == api.ReasonDataMissing || status.Reason == api.ReasonMoved
	return !answered && !f.isOrdered(api.ActionDelete) && f.Node.GoneSince.IsZero()
}

func isWantedWithoutPV(f Facts) bool {
	return len(f.PlainPVs) > 0 || f.wantingClaim() != nil
}
