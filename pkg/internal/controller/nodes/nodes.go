// Package nodes binds each node id to one Node, and keeps our label and the autoscalers' annotations on Nodes true.
// It forgets a gone node that holds nothing, and touches no volume.
package nodes

import (
	"context"
	"errors"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
)

type reconciler struct {
	*cluster.View

	guardScaleDown bool

	// witnesses holds, by node id, the name of the volume that last showed the node to hold data.
	witnesses sync.Map
}

// Add registers the reconciler. With guardScaleDown, autoscalers are told to keep the nodes that hold data.
func Add(mgr manager.Manager, view *cluster.View, guardScaleDown bool) error {
	r := &reconciler{View: view, guardScaleDown: guardScaleDown}
	return errors.Join(r.addBinding(mgr), r.addMarks(mgr), r.addForgetting(mgr))
}

// idAskedBy returns the id that a Node name has asked for last, or "".
func (r *reconciler) idAskedBy(ctx context.Context, nodeName string) string {
	return latestRequest(r.DisksOf(ctx, nodeName), nodeName)
}

// latestRequest goes by time, since a new machine may have inherited the name of one that asked for another id.
func latestRequest(nodes []api.LocalPathNode, nodeName string) string {
	var id string
	var latest time.Time
	for _, node := range nodes {
		for _, applicant := range node.Status.Applicants {
			if applicant.NodeName == nodeName && applicant.Since.After(latest) {
				id, latest = node.Name, applicant.Since.Time
			}
		}
	}
	return id
}
