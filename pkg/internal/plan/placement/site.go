package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Site is a Node with the id that it serves. It is read-only.
type Site struct {
	Node  *corev1.Node
	Disks *api.LocalPathNode
}

// ID returns the site's node id.
func (s Site) ID() string { return s.Disks.Name }

// PoolsAt returns the names of the site's pools at the given paths.
func (s Site) PoolsAt(paths []string) (names []string) {
	for _, pool := range s.Disks.Status.Pools {
		if slices.Contains(paths, pool.Path) {
			names = append(names, pool.Name)
		}
	}
	return names
}
