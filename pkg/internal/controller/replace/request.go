package replace

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
)

// adoptingLabel is on an object that was made for an adoption, until its PV is ours.
const adoptingLabel = "localpath.io/adopting"

// serve works on a request whose PV has no unfinished journal: it has not begun, or it has ended.
func (r *reconciler) serve(ctx context.Context, request *api.LocalPathReplacement) (progress, error) {
	done, err := r.finishedJournalOf(ctx, request)
	if err != nil {
		return progress{}, err
	}
	if done != nil {
		return r.conclude(ctx, *done)
	}

	result, err := r.begin(ctx, request)
	if kube.IsRefusal(err) {
		return progress{api.ReplacementRefused, err.Error()}, nil
	}
	return result, err
}

// finishedJournalOf returns the journal that has replaced the request's PV, or nil.
func (r *reconciler) finishedJournalOf(ctx context.Context, request *api.LocalPathReplacement) (*replacement.Journal, error) {
	name := replacement.JournalName(request.Spec.Operation, request.Name)
	stored, err := kube.Find[corev1.ConfigMap](ctx, r.server, r.Namespace, name)
	if stored == nil {
		return nil, err
	}

	journal := replacement.ReadJournal(stored)
	if journal.Damage != nil {
		return nil, nil //nolint:nilerr // A damaged record of the past is no reason to refuse new work.
	}

	if journal.Mark == string(request.UID) || journal.Old.UID == request.Spec.UID {
		return &journal, nil
	}
	return nil, nil
}

// conclude checks that the journal came to what was asked, and waits for the node to let go of an ejected directory.
func (r *reconciler) conclude(ctx context.Context, journal replacement.Journal) (progress, error) {
	record := fmt.Sprintf("the old PV is kept in ConfigMap %s/%s", r.Namespace, journal.Name())

	pv, err := kube.Find[corev1.PersistentVolume](ctx, r.server, "", journal.PVName)
	if err != nil {
		return progress{}, err
	}
	if pv == nil || !hasPlannedSource(journal, pv) {
		return progress{api.ReplacementRefused, "the PV has been deleted or replaced by someone else; " + record}, nil
	}

	object, err := r.volumeOf(ctx, kube.HandleOf(journal.Old))
	if err != nil {
		return progress{}, err
	}
	if object != nil && lifecycle.RequestOn(object) == lifecycle.Disown {
		waiting := fmt.Sprintf("waiting for node %s to let go of the directory", object.Spec.NodeName)
		if object.Status.Message != "" {
			waiting += ": " + object.Status.Message
		}
		return progress{api.ReplacementFinishing, waiting}, nil
	}
	return progress{api.ReplacementDone, "done; " + record + "." + policyNote(pv, journal.Policy)}, nil
}

// begin plans the request afresh at each pass, until the journal is stored.
func (r *reconciler) begin(ctx context.Context, request *api.LocalPathReplacement) (progress, error) {
	plan, err := r.planner.Plan(ctx, request.Name, request.Spec)
	if err != nil {
		return progress{}, err
	}
	if plan.New == nil {
		return progress{api.ReplacementDone, strings.Join(plan.Lines, "; ")}, nil
	}

	if plan.Adoption != nil {
		waiting, err := r.prepareAdoption(ctx, plan)
		if err != nil || waiting != "" {
			return progress{api.ReplacementPreparing, waiting}, err
		}
	}

	entry := replacement.Entry{Old: plan.Old, New: plan.New, Mark: string(request.UID), Policy: plan.New.Spec.PersistentVolumeReclaimPolicy}
	for _, pod := range plan.Pods {
		entry.Pods = append(entry.Pods, pod.UID)
	}

	if err := replacement.Begin(ctx, r.server, r.Namespace, request.Spec.Operation, entry); err != nil {
		return progress{}, err
	}
	r.trigger.Pull(request.Name)
	return progress{api.ReplacementReplacing, "replacing the PV"}, nil
}

// prepareAdoption has the node take the directory. It returns what it waits for, or "" once the plan is complete.
func (r *reconciler) prepareAdoption(ctx context.Context, plan *replacement.Plan) (waiting string, err error) {
	wanted := plan.Adoption
	forNode := "waiting for the driver on node " + wanted.Spec.NodeName

	object, err := r.volumeOf(ctx, wanted.Spec.Handle)
	switch {
	case err != nil:
		return "", err
	case object == nil:
		wanted.Labels[adoptingLabel] = "true"
		return forNode, r.server.Create(ctx, wanted)
	case lifecycle.IsLeaving(object) || object.Labels[lifecycle.InheritedLabel] != "":
		return forNode + " to let go of an earlier volume of this name", nil
	case object.Status.Phase == api.PhaseRefused:
		return "", kube.Refuse("node %s refused: %s", object.Spec.NodeName, object.Status.Message)
	case object.Status.Phase != api.PhaseReady:
		return strings.TrimSuffix(forNode+": "+object.Status.Message, ": "), nil
	}
	return "", plan.SetVolume(object)
}

// releaseAdoption frees the directory of an adoption that was refused or cancelled.
func (r *reconciler) releaseAdoption(ctx context.Context, name string) error {
	object, err := kube.Find[api.LocalPathVolume](ctx, r, "", name)
	if object == nil || object.Labels[adoptingLabel] == "" || object.Spec.Stage != api.StageRequested {
		return err
	}

	pv, err := kube.Find[corev1.PersistentVolume](ctx, r.server, "", name)
	if err != nil || kube.HandleOf(pv) != "" {
		return err
	}
	return lifecycle.Ask(ctx, r.server, object, lifecycle.Disown)
}
