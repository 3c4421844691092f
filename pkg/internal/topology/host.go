package topology

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Host is a Node with the id that it serves. It is read-only.
type Host struct {
	Node  *corev1.Node
	Disks *api.LocalPathNode
}

// ID returns the host's node id.
func (h Host) ID() string { return h.Disks.Name }

// PoolsAt returns the names of the host's pools at the given paths.
func (h Host) PoolsAt(paths []string) (names []string) {
	for _, pool := range h.Disks.Status.Pools {
		if slices.Contains(paths, pool.Path) {
			names = append(names, pool.Name)
		}
	}
	return names
}
