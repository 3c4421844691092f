package rancher

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

const nodeAnnotation = "local.path.provisioner/selected-node"

// ReadConfig returns the copy of rancher's configuration in a namespace, or nil if there is none.
func ReadConfig(ctx context.Context, reader client.Reader, namespace string) (*Config, error) {
	configMap, err := kube.Find[corev1.ConfigMap](ctx, reader, namespace, MapName)
	if configMap == nil {
		return nil, err
	}
	return ParseConfigMap(configMap)
}

// ParseConfigMap reads rancher's ConfigMap, or a copy of it.
func ParseConfigMap(configMap *corev1.ConfigMap) (*Config, error) {
	files := map[string]string{}
	for name, text := range configMap.BinaryData {
		files[name] = string(text)
	}
	maps.Copy(files, configMap.Data)
	parsed, err := ParseConfig(files)
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s/%s: %w", configMap.Namespace, configMap.Name, err)
	}
	return parsed, nil
}

// nodesOf returns the Nodes that a hostPath or local PV may have been made on. It reads every form that rancher's
// provisioner has written: its annotation, then matchFields, then a label's value, and last that value as a name.
func nodesOf(pv *corev1.PersistentVolume, nodes []corev1.Node) []corev1.Node {
	var fields, expressions []corev1.NodeSelectorRequirement
	if affinity := pv.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		for _, term := range affinity.Required.NodeSelectorTerms {
			fields, expressions = append(fields, term.MatchFields...), append(expressions, term.MatchExpressions...)
		}
	}
	lists := func(requirements []corev1.NodeSelectorRequirement, value func(key string) string) bool {
		return slices.ContainsFunc(requirements, func(r corev1.NodeSelectorRequirement) bool {
			return r.Operator == corev1.NodeSelectorOpIn && slices.Contains(r.Values, value(r.Key))
		})
	}
	for _, matches := range []func(node *corev1.Node) bool{
		func(node *corev1.Node) bool { return node.Name == pv.Annotations[nodeAnnotation] },
		func(node *corev1.Node) bool { return lists(fields, func(string) string { return node.Name }) },
		func(node *corev1.Node) bool {
			return lists(expressions, func(key string) string { return node.Labels[key] })
		},
		func(node *corev1.Node) bool { return lists(expressions, func(string) string { return node.Name }) },
	} {
		var found []corev1.Node
		for i := range nodes {
			if matches(&nodes[i]) {
				found = append(found, nodes[i])
			}
		}
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

// mayLieOn reports whether a plain PV may be a directory of a node. A node that is gone, and so nil, may be any.
func mayLieOn(pv *corev1.PersistentVolume, node *corev1.Node) bool {
	return node == nil || pv.Spec.NodeAffinity == nil || len(nodesOf(pv, []corev1.Node{*node})) > 0
}

// Overlapping returns a PV, other than the named one, whose directory on the node is, holds or lies in the given one.
func Overlapping(pvs []corev1.PersistentVolume, node *corev1.Node, dir, except string) *corev1.PersistentVolume {
	for i := range pvs {
		pv := &pvs[i]
		other := kube.HostPathOf(pv)
		if other == "" || pv.Name == except {
			continue
		}

		if (config.Within(other, dir) || config.Within(dir, other)) && mayLieOn(pv, node) {
			return pv
		}
	}
	return nil
}

// LeadsInto reports whether a plain PV's directory is the given one on the node, or lies in it.
// One that lies above, such as a backup tool's view of the whole pool, does not count.
func LeadsInto(pv *corev1.PersistentVolume, node *corev1.Node, dir string) bool {
	own := kube.HostPathOf(pv)
	return own != "" && dir != "" && config.Within(own, dir) && mayLieOn(pv, node)
}

// IsReclaimedOf reports whether a PV is one that the provisioner made, and whose data is to go.
func IsReclaimedOf(pv *corev1.PersistentVolume, provisioner string) bool {
	madeBy := pv.Annotations[volumehelpers.AnnDynamicallyProvisioned]
	return provisioner != "" && madeBy == provisioner && kube.HostPathOf(pv) != "" && kube.IsReclaimed(pv)
}
