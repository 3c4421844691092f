package inventory

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// DisksNamed finds a LocalPathNode by its id, or by the name of the Node that it is or was bound to.
func DisksNamed(ctx context.Context, reader client.Reader, name string) ([]api.LocalPathNode, error) {
	var all api.LocalPathNodeList
	if err := reader.List(ctx, &all); err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(all.Items, func(node api.LocalPathNode) bool {
		return node.Name != name && node.Spec.NodeName != name
	})
	if len(found) == 0 {
		return nil, kube.Refuse("no node that runs localpath has the name or id %q: see kubectl get localpathnodes", name)
	}
	return found, nil
}
