// Package inherit takes on the work of rancher's provisioner, once its name is ours to serve.
// It has each of rancher's Released PVs adopted, so that the lifecycle deletes the directory under the same rules as
// our own data, and only if it lies in a pool. It orders nothing itself.
package inherit

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
)

const (
	retryInterval = 10 * time.Second
	workers       = 2
)

type reconciler struct{ *cluster.View }

// Add registers the reconciler. It calls serve once for each name of rancher's that is to be served, by a flag or by the switch.
func Add(mgr manager.Manager, view *cluster.View, serve func(ctx context.Context, provisioner string) error) error {
	served := sets.New[string]()
	start := func(ctx context.Context, _ client.ObjectKey) (time.Duration, error) {
		name := view.RancherName(ctx)
		if name == "" || served.Has(name) {
			return 0, nil
		}

		isFirst := served.Len() == 0
		served.Insert(name)
		if err := serve(ctx, name); err != nil {
			return 0, err
		}

		if !isFirst {
			return 0, nil
		}
		return 0, reconciler{view}.start(mgr)
	}

	// The driver's own object always exists, so the step runs even if there is no ConfigMap.
	one := kube.Name(func(client.Object) string { return rancher.SwitchMapName })
	return kube.NewController(mgr, "rancher-name", 1).
		Watches(&corev1.ConfigMap{}, one).
		Watches(&storagev1.CSIDriver{}, one).
		Complete(kube.Step(start))
}

func (r reconciler) start(mgr manager.Manager) error {
	byName := kube.Name(client.Object.GetName)
	return kube.NewController(mgr, "rancher", workers).
		Watches(&corev1.PersistentVolume{}, byName).
		Watches(&api.LocalPathVolume{}, byName).
		Complete(kube.Step(r.step))
}

func (r reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	pv, err := kube.Find[corev1.PersistentVolume](ctx, r, "", key.Name)
	if pv == nil || !rancher.IsReclaimedOf(pv, r.RancherName(ctx)) {
		return 0, err
	}

	err = r.reclaim(ctx, pv)
	if kube.IsRefusal(err) {
		r.Events.Warn(pv, "VolumeFailedDelete", "The data is kept: %v", err)
		return retryInterval, nil
	}
	return 0, err
}

func (r reconciler) reclaim(ctx context.Context, pv *corev1.PersistentVolume) error {
	if err := r.RancherRuns(ctx); err != nil {
		return err
	}

	object, err := kube.Find[api.LocalPathVolume](ctx, r, "", pv.Name)
	if err != nil {
		return err
	}
	if object == nil {
		return r.adopt(ctx, pv)
	}

	// Any other object of this name is on its way out, or is that of an adoption.
	if object.Labels[lifecycle.InheritedLabel] != string(pv.UID) {
		return nil
	}

	status := object.Status
	refused := status.Phase == api.PhaseRefused
	switch {
	case refused && status.Reason == api.ReasonDataMissing:
		// This is also how a deletion ends: its object goes, and the next adoption finds nothing.
		return kube.Remove(ctx, r.Logging("Deleted a PV of rancher's", "it is Released, and its directory is gone"), pv)
	case refused && time.Since(object.CreationTimestamp.Time) > cluster.RemindInterval:
		return lifecycle.Ask(ctx, r.Logging("Withdrew an adoption, to try it again", status.Message), object, lifecycle.Disown)
	case status.Message != "" && status.Phase != api.PhaseReady:
		return kube.Refuse("%s", status.Message)
	}
	return nil
}

func (r reconciler) adopt(ctx context.Context, pv *corev1.PersistentVolume) error {
	host, err := rancher.Locate(ctx, r, pv)
	if err != nil {
		return err
	}

	object, err := rancher.Adoption(host, pv)
	if err != nil {
		return err
	}

	object.Labels[lifecycle.InheritedLabel] = string(pv.UID)
	return r.Logging("Adopted a directory to delete it", "its PV is rancher's, and is to be reclaimed").Create(ctx, object)
}
