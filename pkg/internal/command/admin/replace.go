package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
)

// Replacement is one PV to replace, and how.
type Replacement struct {
	PV   string
	Spec api.ReplacementSpec
}

// PVsOfClass returns the PVs of a class that are not being reclaimed.
// Those in mid-replacement come first: such a PV may not exist, and its pod is down.
func (a Admin) PVsOfClass(ctx context.Context, class string) ([]string, error) {
	journals, err := replacement.Unfinished(ctx, a, a.Namespace)
	if err != nil {
		return nil, err
	}

	var names []string
	for _, journal := range journals {
		if journal.Damage == nil && journal.Old.Spec.StorageClassName == class {
			names = append(names, journal.PVName)
		}
	}

	var pvs corev1.PersistentVolumeList
	if err := a.List(ctx, &pvs); err != nil {
		return nil, err
	}

	for _, pv := range pvs.Items {
		if pv.Spec.StorageClassName == class && !kube.IsReclaimed(&pv) && !slices.Contains(names, pv.Name) {
			names = append(names, pv.Name)
		}
	}
	return names, nil
}

// CheckAll returns every refusal, and changes nothing. With show it also says what would be done.
func (a Admin) CheckAll(ctx context.Context, all []Replacement, show bool) error {
	refusals := a.CheckAPI(ctx, &api.LocalPathReplacementList{})
	for _, r := range all {
		lines, _, err := a.check(ctx, r, nil)
		if err != nil {
			refusals = errors.Join(refusals, fmt.Errorf("%s: %w", r.PV, err))
		}
		if show {
			a.sayAll(r.PV, lines)
		}
	}
	return refusals
}

// ReplaceAll has the controller replace the PVs, one at a time. Every refusal is reported before anything changes.
func (a Admin) ReplaceAll(ctx context.Context, all []Replacement) error {
	err := a.CheckAll(ctx, all, a.DryRun)
	if err != nil || a.DryRun {
		return err
	}

	if err := a.awaitEarlierRestarts(ctx, all); err != nil {
		return err
	}

	for _, r := range all {
		if err := a.replace(ctx, r); err != nil {
			return fmt.Errorf("%s: %w", r.PV, err)
		}
	}
	return nil
}

func (a Admin) sayAll(pv string, lines []string) {
	for _, line := range lines {
		a.Say("%s: %s", pv, line)
	}
}

// Check returns what would be done to one PV, once its node is as foreseen.
func (a Admin) Check(ctx context.Context, r Replacement, foresee replacement.Foresight) ([]string, error) {
	lines, _, err := a.check(ctx, r, foresee)
	return lines, err
}

// check returns what will be done, and the UID of the PV to replace, which is "" if there is nothing to do.
func (a Admin) check(ctx context.Context, r Replacement, foresee replacement.Foresight) (lines []string, uid types.UID, err error) {
	journal, err := replacement.UnfinishedOf(ctx, a, a.Namespace, r.PV)
	switch {
	case err != nil:
		return nil, "", err
	case journal == nil:
	case journal.Damage != nil:
		return nil, "", journal.Damage
	case journal.Operation != r.Spec.Operation:
		return nil, "", fmt.Errorf("its %s has not ended: wait for the controller to finish that, and see localpath doctor", journal.Operation)
	default:
		return []string{"an earlier run has not ended"}, journal.Old.UID, nil
	}

	planner := replacement.Planner{Cache: a, Server: a, Namespace: a.Namespace, Affinity: a.Affinity, Foresee: foresee}
	var plan *replacement.Plan
	err = a.Until(ctx, func() (err error) {
		plan, err = planner.Plan(ctx, r.PV, r.Spec)
		return err
	})
	if err != nil {
		return nil, "", err
	}

	if plan.New == nil {
		return plan.Lines, "", nil
	}
	return plan.Lines, plan.Old.UID, nil
}

func (a Admin) replace(ctx context.Context, r Replacement) error {
	lines, uid, err := a.check(ctx, r, nil)
	if err != nil {
		return err
	}

	a.sayAll(r.PV, lines)
	if uid == "" {
		return nil
	}

	r.Spec.UID = uid
	if a.IsAffinityGiven {
		r.Spec.HostnameAffinity = string(a.Affinity)
	}
	request, err := a.ask(ctx, r)
	if err != nil {
		return err
	}

	if err := a.Until(ctx, func() error { return a.checkEnded(ctx, request) }); err != nil {
		return fmt.Errorf("%w\nThe request stands, and the controller goes on with it. To cancel it while the PV is untouched: "+
			"kubectl delete localpathreplacement %s", err, r.PV)
	}
	if err := kube.DeleteByUID(ctx, a, request); err != nil {
		return err
	}
	if request.Status.Phase == api.ReplacementRefused {
		return errors.New(request.Status.Message)
	}

	a.Say("%s: %s", r.PV, request.Status.Message)
	return a.awaitRestart(ctx, r)
}

// ask makes the request, or joins one that is open for the same work.
func (a Admin) ask(ctx context.Context, r Replacement) (request *api.LocalPathReplacement, err error) {
	err = a.Until(ctx, func() error {
		request, err = kube.Find[api.LocalPathReplacement](ctx, a, "", r.PV)
		switch {
		case err != nil:
			return err
		case request == nil:
			request = &api.LocalPathReplacement{ObjectMeta: metav1.ObjectMeta{Name: r.PV}, Spec: r.Spec}
			return a.Create(ctx, request)
		case request.Status.Ended != nil:
			return cmp.Or(kube.Remove(ctx, a, request), Waiting("an earlier request to go"))
		case request.Spec.Operation != r.Spec.Operation || request.Spec.UID != r.Spec.UID:
			return Waiting("its %s to end", request.Spec.Operation)
		}
		return nil
	})
	return request, err
}

// checkEnded reads the request's status into it.
func (a Admin) checkEnded(ctx context.Context, request *api.LocalPathReplacement) error {
	exists, err := kube.Refresh(ctx, a, request)
	switch {
	case err != nil:
		return err
	case !exists:
		request.Status.Phase = api.ReplacementRefused
		request.Status.Message = "someone has deleted the request: run the same command again to see where the PV stands"
		return nil
	case request.Status.Ended != nil:
		return nil
	case request.Status.Phase == "":
		return Waiting("the controller to take up the request: see that deployment %s/localpath-controller runs", a.Namespace)
	}
	return Waiting("the controller, which says: %s", request.Status.Message)
}
