package replace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/cutover"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// progress is what one pass has come to.
type progress struct {
	phase   api.ReplacementPhase
	message string
}

// follow takes one step of a journal. It returns what the request, if there is one, should show.
func (r *reconciler) follow(ctx context.Context, journal replacement.Journal) (progress, error) {
	if journal.Damage != nil {
		return progress{api.ReplacementRefused, journal.Damage.Error()}, nil //nolint:nilerr // Trying again would not mend it.
	}

	w, err := r.look(ctx, journal)
	if err != nil {
		return progress{}, err
	}

	next := decide(journal, w)
	switch next.action {
	case discard:
		return progress{api.ReplacementPreparing, "planning again, since " + next.why}, r.discard(ctx, journal, w, next.why)
	case finish:
		return r.finish(ctx, journal, w)
	case awaitPod:
		return progress{api.ReplacementReplacing, "waiting for pod " + next.pod.Name + " to end"}, nil
	case awaitClaim:
		return progress{api.ReplacementReplacing, "waiting for claim " + w.Claim.Name + " to be Bound"}, kube.Poke(ctx, r.server, w.Claim)
	default:
	}

	if err := r.carryOut(ctx, journal, w, next); err != nil {
		return progress{}, err
	}
	r.trigger.Pull(journal.PVName)
	return progress{api.ReplacementReplacing, "replacing the PV"}, nil
}

// look reads the world from the API server, never from the cache.
func (r *reconciler) look(ctx context.Context, journal replacement.Journal) (w world, err error) {
	w.PV, err = kube.Find[corev1.PersistentVolume](ctx, r.server, "", journal.PVName)
	if err != nil {
		return w, err
	}

	object, err := r.volumeOf(ctx, cmp.Or(kube.HandleOf(journal.Old), kube.HandleOf(journal.New)))
	if err != nil {
		return w, err
	}
	w.HasData = object != nil && object.Spec.Order == nil && (object.Status.Phase == api.PhaseReady || object.Spec.Cutover)

	// A move evicts its pods itself, and must put a PV back even for a claim that is being deleted.
	isMove := journal.Operation == api.OperationMove
	if !isMove {
		w.Pods, err = replacement.Users(ctx, r.server, journal.Old)
	}
	ref := journal.Old.Spec.ClaimRef
	if err != nil || ref == nil {
		return w, err
	}

	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, r.server, ref.Namespace, ref.Name)
	if claim != nil && claim.UID == ref.UID && (claim.DeletionTimestamp == nil || isMove) {
		w.Claim = claim
	}
	return w, err
}

func (r *reconciler) volumeOf(ctx context.Context, handle string) (*api.LocalPathVolume, error) {
	return kube.Find[api.LocalPathVolume](ctx, r.server, "", topology.ObjectName(handle))
}

// carryOut makes one write, which fails if its object has changed since it was looked at.
func (r *reconciler) carryOut(ctx context.Context, journal replacement.Journal, w world, next step) error {
	pv := w.PV
	switch next.action {
	case retain:
		return kube.Change(ctx, r.server, pv, func() { mark(pv, journal) })
	case deleteOld:
		r.explainClaimLost(w.Claim, journal)
		return kube.Remove(ctx, r.server, pv)
	case releaseOld:
		err := kube.Change(ctx, r.server, pv, func() {
			pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			pv.Finalizers = nil
		})
		return client.IgnoreNotFound(err)
	case deletePod:
		return cutover.StopPods(ctx, r.server, cutover.Delete, "its PV is being replaced", *next.pod)
	case createNew:
		return r.createNew(ctx, journal)
	case restorePolicy, keepRetain, reclaimToTrash:
		return r.unmark(ctx, journal, pv, next.action)
	default:
		return fmt.Errorf("step %q makes no write", next.action)
	}
}

func mark(pv *corev1.PersistentVolume, journal replacement.Journal) {
	pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, markAnnotation, markOf(journal))
}

// markOf stands in for the mark that a journal of format 1 lacks.
func markOf(journal replacement.Journal) string {
	return cmp.Or(journal.Mark, string(journal.Stored.UID))
}

func (r *reconciler) createNew(ctx context.Context, journal replacement.Journal) error {
	pv := journal.New.DeepCopy()
	mark(pv, journal)
	return r.server.Create(ctx, pv)
}

func (r *reconciler) unmark(ctx context.Context, journal replacement.Journal, pv *corev1.PersistentVolume, how action) error {
	policy := journal.Policy
	if pv.UID == journal.Old.UID {
		policy = journal.Old.Spec.PersistentVolumeReclaimPolicy
	}

	if how == reclaimToTrash && policy == corev1.PersistentVolumeReclaimDelete {
		r.Events.Warn(pv, "MovedToTrash", "Its claim was deleted while the PV was being replaced, so the data goes to the trash, "+
			"for at least %d days. localpath undelete %s brings it back", volume.KeepIfUnsure/(24*time.Hour), pv.Name)
	}
	return kube.Change(ctx, r.server, pv, func() {
		delete(pv.Annotations, markAnnotation)
		if how != keepRetain {
			pv.Spec.PersistentVolumeReclaimPolicy = policy
		}
		if own, err := volume.PolicyOf(pv.Annotations); how == reclaimToTrash && err == nil {
			own.KeepDeleted = max(own.KeepDeleted, volume.KeepIfUnsure)
			maps.Copy(pv.Annotations, own.Annotations())
		}
	})
}

// explainClaimLost comes before Kubernetes' own Event. That cannot be avoided, since a PV's source and affinity cannot be edited.
func (r *reconciler) explainClaimLost(claim *corev1.PersistentVolumeClaim, journal replacement.Journal) {
	if claim != nil {
		r.Events.Note(claim, "ReplacingPV", "PV %s is deleted and written again for its %s. Kubernetes may report ClaimLost for that moment: "+
			"no data is lost, and the claim is Bound again by itself", journal.PVName, journal.Operation)
	}
}

// discard deletes a journal whose PV was never replaced. One whose PV is gone stays, as the only record of that PV.
func (r *reconciler) discard(ctx context.Context, journal replacement.Journal, w world, why string) error {
	if w.PV == nil || w.PV.UID != journal.Old.UID {
		r.Events.Warn(journal.Stored, reasonDropped, "The %s of PV %s is dropped, since %s", journal.Operation, journal.PVName, why)
		return journal.Finish(ctx, r.server)
	}

	// Nothing else would free the directory of an adoption that format 1 began.
	if journal.Operation == api.OperationAdopt && journal.Mark == "" {
		if err := r.askToDisown(ctx, kube.HandleOf(journal.New)); err != nil {
			return err
		}
	}

	r.Events.Warn(w.PV, reasonDropped, "The %s of this PV is dropped, since %s.%s",
		journal.Operation, why, policyNote(w.PV, journal.Old.Spec.PersistentVolumeReclaimPolicy))
	return kube.Remove(ctx, r.server, journal.Stored)
}

// finish asks for the directory to be let go before it ends the journal, so that a crash cannot lose the request.
func (r *reconciler) finish(ctx context.Context, journal replacement.Journal, w world) (progress, error) {
	if kube.HandleOf(journal.New) == "" {
		if err := r.askToDisown(ctx, kube.HandleOf(journal.Old)); err != nil {
			return progress{}, err
		}
	}

	if err := journal.Finish(ctx, r.server); err != nil {
		return progress{}, err
	}

	r.Events.Note(w.PV, "Replaced", "The %s of this PV is done.%s", journal.Operation, policyNote(w.PV, journal.Policy))
	r.trigger.Pull(journal.PVName)
	return progress{api.ReplacementFinishing, "the new PV is in place"}, nil
}

func (r *reconciler) askToDisown(ctx context.Context, handle string) error {
	object, err := r.volumeOf(ctx, handle)
	if object == nil {
		return err
	}
	return lifecycle.Ask(ctx, r.server, object, lifecycle.Disown)
}

// policyNote is "" unless a PV is Retain where it would have had another policy.
func policyNote(pv *corev1.PersistentVolume, usual corev1.PersistentVolumeReclaimPolicy) string {
	now := pv.Spec.PersistentVolumeReclaimPolicy
	if now == usual || now != corev1.PersistentVolumeReclaimRetain {
		return ""
	}
	return fmt.Sprintf(" Its reclaim policy is left as Retain, and was %s: set that again only if its data is to go with its claim.", usual)
}
