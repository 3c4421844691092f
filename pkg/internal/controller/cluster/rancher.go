package cluster

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// parsedRancher is the last good version of rancher's configuration.
type parsedRancher struct {
	version string
	config  *rancher.Config
	err     error
}

// RancherName returns the provisioner name of rancher's that we also serve, or "".
func (v *View) RancherName(ctx context.Context) string {
	if v.RancherFlag != "" {
		return v.RancherFlag
	}

	// A read of the cache fails only when the controller is stopping.
	switched, _ := rancher.ReadSwitch(ctx, v, v.Namespace)
	return switched.Provisioner
}

// rancherConfig keeps the last good version after a bad edit.
func (v *View) rancherConfig(ctx context.Context) (*rancher.Config, error) {
	configMap, _ := kube.Find[corev1.ConfigMap](ctx, v, v.Namespace, rancher.MapName)
	if configMap == nil {
		return nil, fmt.Errorf("copy rancher's ConfigMap %s to namespace %s", rancher.MapName, v.Namespace)
	}

	last := v.rancher.Load()
	if last != nil && last.version == configMap.ResourceVersion {
		return last.config, last.err
	}

	next := &parsedRancher{version: configMap.ResourceVersion}
	next.config, next.err = rancher.ParseConfigMap(configMap)
	if next.err != nil && last != nil && last.config != nil {
		next.config, next.err = last.config, nil
	}

	v.rancher.Store(next)
	return next.config, next.err
}

// RancherRuns refuses while rancher's own provisioner runs: two that serve one name would both make and delete volumes.
func (v *View) RancherRuns(ctx context.Context) error {
	var list appsv1.DeploymentList
	v.scan(ctx, &list)

	for _, deployment := range list.Items {
		if rancher.RunsIn(&deployment) {
			return kube.Refuse("localpath does not serve %s while rancher's own provisioner runs: remove deployment %s/%s, "+
				"or run localpath adopt --from-rancher", v.RancherName(ctx), deployment.Namespace, deployment.Name)
		}
	}
	return nil
}

// MayReclaimRanchers reports whether a plain PV's data is ours to delete.
func (v *View) MayReclaimRanchers(ctx context.Context, pv *corev1.PersistentVolume) bool {
	return rancher.IsReclaimedOf(pv, v.RancherName(ctx)) && v.RancherRuns(ctx) == nil
}

// Parse returns nil for a class that is not ours.
func (v *View) Parse(ctx context.Context, class *storagev1.StorageClass) *placement.Class {
	if class == nil || class.Provisioner == volume.DriverName || class.Provisioner != v.RancherName(ctx) {
		return placement.ParseClass(class)
	}

	settings, err := v.rancherConfig(ctx)
	if err := cmp.Or(v.RancherRuns(ctx), err); err != nil {
		return placement.InvalidClass(class, err)
	}
	return placement.ParseRancherClass(class, settings)
}

// ClassOf returns a claim's class, or nil if that is not ours.
func (v *View) ClassOf(ctx context.Context, claim *corev1.PersistentVolumeClaim) *placement.Class {
	return v.Parse(ctx, Peek[storagev1.StorageClass](ctx, v, volumehelpers.GetPersistentVolumeClaimClass(claim)))
}
