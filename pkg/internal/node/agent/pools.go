package agent

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// configuredPools returns the pools that the ConfigMap gives this node.
func (a *Agent) configuredPools(ctx context.Context, reader client.Reader, node *corev1.Node) ([]volume.PoolConfig, error) {
	if a.Pools != nil {
		return a.Pools, nil
	}
	text, err := kube.ConfigText(ctx, reader, a.Namespace, config.MapName, config.Key)
	if err != nil {
		return nil, err
	}
	parsed, err := config.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s of ConfigMap %s/%s: %w", config.Key, a.Namespace, config.MapName, err)
	}
	pools := parsed.PoolsFor(node.Name, node.Labels)

	theirs, err := rancher.ReadConfig(ctx, reader, a.Namespace)
	if theirs != nil {
		pools, err = theirs.AddPools(pools, node.Name)
	}
	if err != nil {
		return nil, rancherConfigError{err}
	}
	return pools, nil
}

// rancherConfigError is a fault in rancher's ConfigMap, and not in ours.
type rancherConfigError struct{ error }

// configMapOf names the ConfigMap that an error of configuredPools is about.
func configMapOf(err error) string {
	if _, theirs := errors.AsType[rancherConfigError](err); theirs {
		return rancher.MapName
	}
	return config.MapName
}
