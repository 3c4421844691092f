package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Facts are all that a volume's next step depends on.
type Facts struct {
	Now time.Time
	// Volume is nil if the handle has no object.
	Volume *api.LocalPathVolume
	// PVs are those that name the volume's handle, in order of name.
	PVs []PV
	// HadPV means that one has been seen, which the stage may not say yet.
	HadPV bool
	// Inherited is the PV of rancher's for whose reclaiming the object was made, while that PV is being reclaimed.
	Inherited *PV
	// PlainPVs are the names of the other hostPath and local PVs that lead into the volume's directory.
	PlainPVs []string
	// Claims are those that the object and its PVs record, and those that name one of the PVs.
	Claims []Claim
	// Journals are the names of the unfinished replacements of a PV of this volume. Such a PV may be absent.
	Journals []string
	Node     Node
	// HasSpares is set on data that is not Ready, while another replica is yet to be ordered deleted too.
	HasSpares bool
}

// PV is what matters of a PersistentVolume.
type PV struct {
	Name string
	UID  types.UID
	// NodeID is "" if the affinity does not name a node by our label.
	NodeID string
	Claim  api.ObjectReference
	Bound  bool
	// Reclaimed means that the PV is Released and has the policy Delete.
	Reclaimed             bool
	PoolUUID, Incarnation string
	// HasMoved means that a cutover has written the PV.
	HasMoved bool
	Policy   volume.Policy
	// PolicyError says why the PV's annotations cannot be read.
	PolicyError error
	// ClaimManifest describes its claim, for an undelete.
	ClaimManifest string
}

// Claim is what matters of a PersistentVolumeClaim.
type Claim struct {
	api.ObjectReference

	VolumeName string
	// HasPV means that a PV named VolumeName exists.
	HasPV bool
}

// Node is what matters of a LocalPathNode.
type Node struct {
	// Name is "" if the id is bound to no Node.
	Name string
	// GoneSince is zero while the Node is there.
	GoneSince time.Time
	// IsNotReady is also true from when a Node is deleted until GoneSince is set.
	IsNotReady bool
}

// livePV returns a PV that still wants the data, or nil.
func (f Facts) livePV() *PV {
	for i := range f.PVs {
		if !f.PVs[i].Reclaimed {
			return &f.PVs[i]
		}
	}
	return nil
}

// wantingClaim returns a claim that still wants the data, or nil.
func (f Facts) wantingClaim() *Claim {
	for i, claim := range f.Claims {
		if f.namesOurPV(claim) || f.isRecordedClaim(claim) {
			return &f.Claims[i]
		}
	}
	return nil
}

// namesOurPV counts only the volume's own namespace, so that a stranger cannot keep data from being deleted.
func (f Facts) namesOurPV(claim Claim) bool {
	if claim.VolumeName == f.Volume.Name && claim.Namespace == f.Volume.Spec.Claim.Namespace {
		return true
	}
	return slices.ContainsFunc(f.PVs, func(pv PV) bool {
		return claim.VolumeName == pv.Name && claim.Namespace == pv.Claim.Namespace
	})
}

// isRecordedClaim reports whether this is the very claim that the object records, and it has not gone to another volume.
func (f Facts) isRecordedClaim(claim Claim) bool {
	spec := f.Volume.Spec
	if claim.UID != spec.Claim.UID {
		return false
	}

	if claim.VolumeName == "" {
		return true
	}

	// A static PV under any name may have been deleted from under its claim.
	return spec.Stage == api.StageBound && !claim.HasPV
}

// isLeftBehind reports whether the object is only an order, left for a node that the volume's claim has moved away from.
func (f Facts) isLeftBehind() bool {
	return f.Volume.Name != topology.ObjectName(f.Volume.Spec.Handle)
}

// isOrdered reports whether the object carries an order of this kind.
func (f Facts) isOrdered(action api.Action) bool {
	order := f.Volume.Spec.Order
	return order != nil && order.Action == action
}

// refusedToAbandon reports whether the node kept the volume because a pod has used it.
func (f Facts) refusedToAbandon() bool {
	return f.isOrdered(api.ActionAbandon) && f.Volume.Status.Reason == api.ReasonMismatch
}

func pvFacts(pv *corev1.PersistentVolume) PV {
	facts := PV{
		Name:      pv.Name,
		UID:       pv.UID,
		NodeID:    topology.IDOf(pv),
		Bound:     pv.Status.Phase == corev1.VolumeBound,
		Reclaimed: kube.IsReclaimed(pv),
		HasMoved:  metav1.HasAnnotation(pv.ObjectMeta, replicas.MovedFromAnnotation),

		ClaimManifest: pv.Annotations[backup.ManifestAnnotation],
	}
	facts.Policy, facts.PolicyError = volume.PolicyOf(pv.Annotations)

	if ref := pv.Spec.ClaimRef; ref != nil {
		facts.Claim = api.ObjectReference{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}
	}

	if pv.Spec.CSI != nil {
		// These two are returned even if another attribute is wrong.
		attributes, _ := volume.ParseAttributes(pv.Spec.CSI.VolumeAttributes)
		facts.PoolUUID, facts.Incarnation = attributes.PoolUUID, attributes.Incarnation
	}
	return facts
}
