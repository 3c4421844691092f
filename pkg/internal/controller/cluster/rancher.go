package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// parsedRancher is the last good version of rancher's configuration.
type parsedRancher struct {
	version string
	config  *config.Rancher
	err     error
}

func (v *View) rancherConfig(ctx context.Context) (*config.Rancher, error) {
	var configMap corev1.ConfigMap
	if v.Get(ctx, client.ObjectKey{Namespace: v.Namespace, Name: config.RancherMapName}, &configMap, client.UnsafeDisableDeepCopy) != nil {
		return nil, fmt.Errorf("copy rancher's ConfigMap %s to namespace %s", config.RancherMapName, v.Namespace)
	}
	last := v.rancher.Load()
	if last == nil || last.version != configMap.ResourceVersion {
		next := &parsedRancher{version: configMap.ResourceVersion}
		if next.config, next.err = kube.RancherConfig(ctx, v, v.Namespace); next.config == nil && last != nil && last.config != nil {
			next.config, next.err = last.config, nil
		} else if next.config == nil && next.err == nil {
			next.err = errors.New("its ConfigMap has just been deleted")
		}
		v.rancher.Store(next)
		last = next
	}
	return last.config, last.err
}

// RancherRuns returns an error while rancher's own provisioner runs: two that serve one name would both make and delete volumes.
func (v *View) RancherRuns(ctx context.Context) error {
	var list appsv1.DeploymentList
	v.scan(ctx, &list)
	if at := slices.IndexFunc(list.Items, func(d appsv1.Deployment) bool { return kube.RunsRancher(&d) }); at >= 0 {
		return fmt.Errorf("localpath does not serve %s while rancher's own provisioner runs: remove deployment %s/%s "+
			"(on k3s, save the class and ConfigMap, then start with --disable local-storage)", v.RancherName, list.Items[at].Namespace, list.Items[at].Name)
	}
	return nil
}

func (v *View) parseRancher(ctx context.Context, class *storagev1.StorageClass) *Class {
	parsed := &Class{StorageClass: class}
	settings, err := v.rancherConfig(ctx)
	if err = cmp.Or(v.RancherRuns(ctx), err); err == nil {
		parsed.rancher, err = settings.Class(class.Name, class.Parameters, class.Annotations)
	}
	if err != nil {
		parsed.Invalid = fmt.Errorf("StorageClass %s: %w", class.Name, err)
	} else {
		parsed.Settings = parsed.rancher.Settings
	}
	return parsed
}

// PoolsAt returns the names of the site's pools at the given paths.
func (s Site) PoolsAt(paths []string) (names []string) {
	for _, pool := range s.Disks.Status.Pools {
		if slices.Contains(paths, pool.Path) {
			names = append(names, pool.Name)
		}
	}
	return names
}
