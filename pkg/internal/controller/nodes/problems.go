package nodes

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

func (r *reconciler) reportRefusals(ctx context.Context, id string, decided binding) {
	for _, name := range decided.refused {
		kubeNode := cluster.Peek[corev1.Node](ctx, r.View, name)
		if kubeNode == nil {
			continue
		}

		r.Events.Warn(kubeNode, "NodeIDInUse", "localpath does not serve on node %[1]s: the id on its disks, %[2]s, "+
			"is bound to node %[3]s. If %[3]s is gone for good, delete its Node object. "+
			"If the disk is a clone, remove localpath's state directory and pools from it", name, id, decided.holder)
	}
}

// reportProblems turns what a node says of itself into Events, and reports whether there were any.
func (r *reconciler) reportProblems(ctx context.Context, node *api.LocalPathNode) bool {
	host, err := r.HostOf(ctx, node.Name)
	if err != nil {
		return false
	}

	found := false
	if node.Status.ConfigError != "" {
		found = true
		subject := r.configMapOr(ctx, cmp.Or(node.Status.ConfigErrorIn, config.MapName), host.Node)
		r.Events.Warn(subject, "InvalidConfig", "Nodes keep their last good pools: %s", node.Status.ConfigError)
	}

	for _, pool := range node.Status.Pools {
		switch {
		case pool.Offline != "":
			found = true
			r.Events.Warn(host.Node, string(api.ReasonPoolOffline), "%s", pool.Offline)
		case pool.Removed:
			found = true
			r.Events.Warn(host.Node, "PoolRetired", "Pool %s at %s is no longer among this node's pools, so it serves its "+
				"volumes and takes no new ones. A rule under nodes replaces the default pools. List the pool there again, "+
				"with schedulable: false if you mean to retire it", pool.Name, pool.Path)
		}
	}
	return found
}

// configMapOr returns a ConfigMap of our namespace, or the fallback if there is none.
func (r *reconciler) configMapOr(ctx context.Context, name string, fallback client.Object) client.Object {
	configMap, _ := kube.Find[corev1.ConfigMap](ctx, r, r.Namespace, name)
	if configMap == nil {
		return fallback
	}
	return configMap
}
