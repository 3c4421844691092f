// Package protocol says which work a node can be given, by what the node reports of itself. It reads nothing.
package protocol

import (
	"fmt"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Check returns an error that says what to upgrade, if a node must not be given new work.
// It is the only check of a node's release. Mounts, growth and deletion do not depend on it.
func Check(node *api.LocalPathNode) error {
	name, spoken := node.Spec.NodeName, node.Status.Protocol
	switch {
	case spoken < api.Protocol:
		return fmt.Errorf("the driver on node %s is too old, as it speaks protocol %d and not %d: "+
			"upgrade daemonset/localpath-node there", name, spoken, api.Protocol)
	case spoken > api.Protocol:
		return fmt.Errorf("the driver on node %s is of a later release, as it speaks protocol %d and not %d: "+
			"upgrade localpath's controller and command line", name, spoken, api.Protocol)
	}
	return nil
}

// CheckTransfers returns an error that says what to do, if a node can neither send nor receive data.
func CheckTransfers(node *api.LocalPathNode) error {
	if err := Check(node); err != nil {
		return err
	}

	switch {
	case node.Status.OS == "windows":
		return fmt.Errorf("node %s runs Windows, and data moves only between Linux nodes", node.Spec.NodeName)
	case node.Status.Transfers.Address == "":
		return fmt.Errorf("node %s has its transfers off: set the chart's transfers.enabled", node.Spec.NodeName)
	}
	return nil
}

// CheckBackups returns an error that says what to do, if a node can neither write nor read backups.
func CheckBackups(node *api.LocalPathNode) error {
	if err := Check(node); err != nil {
		return err
	}

	switch {
	case node.Status.OS == "windows":
		return fmt.Errorf("node %s runs Windows, and only Linux nodes write and read backups", node.Spec.NodeName)
	case !node.Status.HasRestic:
		return fmt.Errorf("the driver on node %s has no restic: run it from localpath's image", node.Spec.NodeName)
	}
	return nil
}
