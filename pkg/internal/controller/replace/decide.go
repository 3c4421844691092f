package replace

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
)

// markAnnotation is on a PV for as long as it is Retain only because of a replacement. It holds the journal's mark.
const markAnnotation = "localpath.io/replacement"

// world is what a journal is checked against before each of its steps.
type world struct {
	// PV is whatever has the PV's name now, or nil.
	PV *corev1.PersistentVolume
	// Claim is nil unless the old PV's very claim, by UID, exists and is not being deleted.
	Claim *corev1.PersistentVolumeClaim
	// Pods are those that have a node and use a claim of that name.
	Pods []corev1.Pod
	// HasData means that the volume's node reports it ready, and no order is out for it.
	HasData bool
}

type action string

const (
	// discard drops a plan that has changed nothing that must be put back.
	discard action = "discard"
	// retain sets the old PV to Retain, and marks it.
	retain    action = "retain"
	deleteOld action = "deleteOld"
	// releaseOld takes the finalizers from the old PV, which its bound claim would keep there for ever.
	releaseOld action = "releaseOld"
	deletePod  action = "deletePod"
	awaitPod   action = "awaitPod"
	createNew  action = "createNew"
	awaitClaim action = "awaitClaim"
	// restorePolicy gives a marked PV its policy back, and keepRetain leaves it as Retain. Both take the mark off.
	restorePolicy action = "restorePolicy"
	keepRetain    action = "keepRetain"
	// reclaimToTrash is restorePolicy for a PV whose claim was deleted meanwhile, perhaps only because it showed as Lost.
	reclaimToTrash action = "reclaimToTrash"
	finish         action = "finish"
)

type step struct {
	action action
	// pod is the one to delete or to wait for.
	pod *corev1.Pod
	// why is set if the plan is given up.
	why string
}

// decide returns a journal's next step. The policy Delete is written only onto a PV that is bound to its old claim,
// unless that was deleted before the plan was made, or the data goes to the trash.
func decide(j replacement.Journal, w world) step {
	switch {
	case w.PV == nil:
		return decideWithoutPV(j, w)
	case w.PV.UID == j.Old.UID:
		return decideOnOld(j, w)
	case isMarked(j, w.PV):
		return decideOnNew(j, w)
	case hasPlannedSource(j, w.PV):
		return step{action: finish}
	}
	return step{action: discard, why: "another PV has taken its name"}
}

func isMarked(j replacement.Journal, pv *corev1.PersistentVolume) bool {
	return pv.Annotations[markAnnotation] == markOf(j)
}

func hasPlannedSource(j replacement.Journal, pv *corev1.PersistentVolume) bool {
	return equality.Semantic.DeepEqual(pv.Spec.PersistentVolumeSource, j.New.Spec.PersistentVolumeSource)
}

func decideOnOld(j replacement.Journal, w world) step {
	marked := isMarked(j, w.PV)
	retained := w.PV.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain

	if w.PV.DeletionTimestamp != nil {
		// Format 1 set no mark, but also set Retain first.
		if marked || (j.Mark == "" && retained) {
			return step{action: releaseOld}
		}
		return step{action: discard, why: "someone else has deleted the PV"}
	}

	why := whatChanged(j, w)
	switch {
	case !marked && j.Mark == "":
		return step{action: discard, why: "an earlier release began it, and had not yet deleted the PV"}
	case !marked && w.PV.ResourceVersion != j.Old.ResourceVersion:
		return step{action: discard, why: "the PV has changed since it was planned"}
	case !marked && why != "":
		return step{action: discard, why: why}
	case !marked:
		return step{action: retain}
	case why == "" && retained:
		return step{action: deleteOld}
	}

	// Taking the mark off changes the PV, so the plan is discarded next.
	return unmark(j, w)
}

// whatChanged says why a plan no longer fits the world, or returns "".
func whatChanged(j replacement.Journal, w world) string {
	if j.Old.Status.Phase == corev1.VolumeBound && w.Claim == nil {
		return "its claim has been deleted"
	}

	for _, pod := range w.Pods {
		if !slices.Contains(j.Pods, pod.UID) {
			return "pod " + pod.Name + " has begun to use it"
		}
	}

	if !equality.Semantic.DeepEqual(editableParts(w.PV), editableParts(j.Old)) {
		return "the PV has been edited"
	}
	return ""
}

// editableParts leaves out of a PV what the replacement itself, or Kubernetes, changes.
func editableParts(pv *corev1.PersistentVolume) *corev1.PersistentVolume {
	parts := &corev1.PersistentVolume{Spec: pv.Spec}
	parts.Spec.PersistentVolumeReclaimPolicy = ""
	parts.Labels = pv.Labels
	parts.Annotations = maps.Clone(pv.Annotations)
	delete(parts.Annotations, markAnnotation)
	return parts
}

// decideWithoutPV restarts the pods while there is no PV: their owners make new ones at once, and those cannot start on the old.
func decideWithoutPV(j replacement.Journal, w world) step {
	if w.Claim == nil && !w.HasData {
		return step{action: discard, why: "neither its claim nor its data is left"}
	}

	for i := range w.Pods {
		pod := &w.Pods[i]
		if !slices.Contains(j.Pods, pod.UID) {
			continue
		}

		if pod.DeletionTimestamp == nil {
			return step{action: deletePod, pod: pod}
		}
		return step{action: awaitPod, pod: pod}
	}
	return step{action: createNew}
}

func decideOnNew(j replacement.Journal, w world) step {
	ref := w.PV.Spec.ClaimRef
	meantForClaim := w.Claim != nil && ref != nil && ref.UID == j.Old.Spec.ClaimRef.UID
	if meantForClaim && w.Claim.Spec.VolumeName == w.PV.Name && !kube.AreBound(w.PV, w.Claim) {
		return step{action: awaitClaim}
	}
	return unmark(j, w)
}

func unmark(j replacement.Journal, w world) step {
	// Any other policy is one that someone has set since.
	retained := w.PV.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	// A claim that is being replaced after a loss is deleted on the strength of Retain.
	healing := w.PV.Labels[heal.SetLabel] != ""
	isBound := w.Claim != nil && kube.AreBound(w.PV, w.Claim)
	// Whoever deleted the claim did so under that policy, and not because of the replacement.
	isOfDeleted := j.ClaimWasDeleted && w.PV.Spec.ClaimRef != nil && w.PV.Spec.ClaimRef.UID == j.Old.Spec.ClaimRef.UID
	if retained && !healing && (isBound || isOfDeleted) {
		return step{action: restorePolicy}
	}
	ref, was := w.PV.Spec.ClaimRef, j.Old.Spec.ClaimRef
	hasLostClaim := j.Old.Status.Phase == corev1.VolumeBound && w.Claim == nil && ref != nil && ref.UID == was.UID
	if retained && !healing && hasLostClaim && j.Mark != "" && kube.HandleOf(w.PV) != "" {
		return step{action: reclaimToTrash}
	}
	return step{action: keepRetain}
}
