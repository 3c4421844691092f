package kube

import (
	"fmt"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// CheckBackups returns an error that says what to do, if a node can neither write nor read backups.
func CheckBackups(node *api.LocalPathNode) error {
	if len(Lacks(node, api.FeatureBackup)) == 0 {
		return nil
	}
	if node.Status.OS == "windows" {
		return fmt.Errorf("node %s runs Windows, and only Linux nodes write and read backups", node.Spec.NodeName)
	}
	return fmt.Errorf("the driver on node %s is too old for backups, or has no restic: apply this release's manifests and image", node.Spec.NodeName)
}
