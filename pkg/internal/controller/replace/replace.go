// Package replace carries out LocalPathReplacements: it replaces a PV under its claim. The plan is stored in a journal
// before the PV is touched, and is checked against the API server before each step. A journal is finished even if its
// request is gone. The package orders no deletion, and the lifecycle orders none while a journal names the volume.
package replace

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	workers       = 4
	reasonDropped = "ReplacementDropped"

	// pollInterval covers what no watch tells of, such as a running pod that ends.
	pollInterval = 500 * time.Millisecond
)

type reconciler struct {
	*cluster.View

	// server reads past the cache.
	server  client.Client
	planner replacement.Planner
	trigger kube.Trigger
}

// Add registers the reconciler.
func Add(mgr manager.Manager, view *cluster.View, affinity topology.Form) error {
	server, err := kube.NewClient(mgr.GetConfig())
	if err != nil {
		return err
	}

	planner := replacement.Planner{Cache: view, Server: server, Namespace: view.Namespace, Affinity: affinity}
	r := &reconciler{View: view, server: server, planner: planner}
	return errors.Join(r.start(mgr), r.startRepinning(mgr))
}

func (r *reconciler) start(mgr manager.Manager) error {
	pvOfJournal := func(configMap *corev1.ConfigMap) string {
		if !replacement.IsJournal(configMap) {
			return ""
		}
		return replacement.ReadJournal(configMap).PVName
	}
	pvOfAdoption := func(object *api.LocalPathVolume) string {
		if object.Labels[adoptingLabel] == "" || object.Spec.Stage != api.StageRequested {
			return ""
		}
		return object.Name
	}

	return kube.NewController(mgr, "replace", workers).
		Watches(&api.LocalPathReplacement{}, kube.Name(client.Object.GetName)).
		Watches(&corev1.ConfigMap{}, kube.Name(pvOfJournal)).
		Watches(&api.LocalPathVolume{}, kube.Name(pvOfAdoption)).
		WatchesRawSource(&r.trigger).
		Complete(kube.Step(r.step))
}

// step works on the PV with the key's name.
func (r *reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	request, err := kube.Find[api.LocalPathReplacement](ctx, r.server, "", key.Name)
	if err != nil {
		return 0, err
	}

	journal, err := replacement.UnfinishedOf(ctx, r.server, r.Namespace, key.Name)
	if err != nil {
		return 0, err
	}

	if request == nil || request.Status.Ended != nil {
		return r.withoutRequest(ctx, key.Name, journal, request)
	}

	var result progress
	if journal != nil {
		result, err = r.follow(ctx, *journal)
	} else {
		result, err = r.serve(ctx, request)
	}

	// A lost race is no news. Anything else, such as a missing right, is what the user waits on.
	if kube.IsRace(err) {
		return pollInterval, nil
	}
	if err != nil {
		phase := cmp.Or(request.Status.Phase, api.ReplacementPreparing)
		return 0, errors.Join(err, r.report(ctx, request, progress{phase, "trying again after: " + err.Error()}))
	}
	return pollInterval, r.report(ctx, request, result)
}

// withoutRequest finishes a journal that nobody waits for, or tidies up. The ended request may be nil.
func (r *reconciler) withoutRequest(ctx context.Context, name string, journal *replacement.Journal, ended *api.LocalPathReplacement) (time.Duration, error) {
	if journal != nil {
		return r.followAlone(ctx, *journal)
	}

	if err := r.releaseAdoption(ctx, name); err != nil {
		return 0, err
	}
	if ended == nil {
		return 0, nil
	}
	return kube.RemoveEnded(ctx, r.server, ended, ended.Status.Ended.Time)
}

func (r *reconciler) followAlone(ctx context.Context, journal replacement.Journal) (time.Duration, error) {
	if journal.Damage != nil {
		r.Events.Warn(journal.Stored, "JournalDamaged", "%v", journal.Damage)
		return cluster.RemindInterval, nil //nolint:nilerr // Trying again would not mend it.
	}

	_, err := r.follow(ctx, journal)
	return pollInterval, err
}

func (r *reconciler) report(ctx context.Context, request *api.LocalPathReplacement, result progress) error {
	isNews := result != progress{request.Status.Phase, request.Status.Message}
	err := kube.ChangeStatus(ctx, r.server, request, func() {
		request.Status.Phase = result.phase
		request.Status.Message = result.message
		if result.phase == api.ReplacementDone || result.phase == api.ReplacementRefused {
			request.Status.Ended = new(metav1.Now())
		}
		kube.SetReady(&request.Status.Conditions, result.phase == api.ReplacementDone, string(result.phase), result.message)
	})
	if err == nil && isNews {
		klog.FromContext(ctx).Info("A replacement has gone on", "operation", request.Spec.Operation, "phase", result.phase, "reason", result.message)
	}
	return err
}
