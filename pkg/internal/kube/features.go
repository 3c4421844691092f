package kube

import (
	"fmt"
	"slices"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Lacks returns the wanted features that a node does not list.
//
// The first release preserves fields that it does not know, so a node's list outlives a rollback to it.
// That release does write the list of pools anew, and gives them no condition, which is how it is told.
func Lacks(node *api.LocalPathNode, wanted ...api.Feature) []api.Feature {
	listed := node.Status.Features
	if slices.ContainsFunc(node.Status.Pools, func(pool api.Pool) bool { return pool.Condition == "" }) {
		listed = nil
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(feature api.Feature) bool { return slices.Contains(listed, feature) })
}

// CheckFeatures returns an error that names the node to upgrade, if it lacks one of the features.
func CheckFeatures(node *api.LocalPathNode, wanted ...api.Feature) error {
	lacking := Lacks(node, wanted...)
	if len(lacking) == 0 {
		return nil
	}
	return fmt.Errorf("the driver on node %s is too old, as it lacks the features %v: upgrade daemonset/localpath-node there, and the CRDs with it",
		node.Spec.NodeName, lacking)
}

// CheckTransfers returns an error that says what to do, if a node can neither send nor receive data.
func CheckTransfers(node *api.LocalPathNode) error {
	if len(Lacks(node, api.FeatureTransfer)) == 0 {
		return nil
	}
	if node.Status.OS == "windows" {
		return fmt.Errorf("node %s runs Windows, and data moves only between Linux nodes", node.Spec.NodeName)
	}
	return fmt.Errorf("the driver on node %s is too old, or its transfers are off: "+
		"apply this release's manifests, with the chart's transfers.enabled", node.Spec.NodeName)
}

// Require keeps a node that lacks a feature from making a new object's data.
func Require(object *api.LocalPathVolume, feature api.Feature) {
	if object.Spec.Requires == nil {
		object.Spec.Requires = &api.Requirements{}
	}
	object.Spec.Requires.Features = append(object.Spec.Requires.Features, feature)
}
