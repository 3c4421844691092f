// Package provision takes a claim to a node and asks that node for a volume. The provisioner library
// is handed a claim only once its volume is ready, so none of its workers ever waits for a node.
package provision

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/controller/lifecycle"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	reasonFailed = "ProvisioningFailed"
	// recheckInterval covers what no watch tells of, such as a data source becoming ready.
	recheckInterval = 2 * time.Second
	// patience is how long a claim waits in silence for a node, or for that node's driver to arrive.
	patience = time.Minute
)

// Options configure the reconciler.
type Options struct {
	Clientset kubernetes.Interface
	Affinity  topology.Form
	// HoldBack keeps the scheduler from a node for a while, for claims of a class from a size up.
	HoldBack func(id, class string, size int64)
}

type reconciler struct {
	*cluster.View
	Options

	library *library
	// written holds the objects and PVs that we have just created, and that the cache may not show yet.
	written *cache.Expiring
	// choosing guards chosen.
	choosing sync.Mutex
	chosen   tally
	refusals *refusals
}

func (r *reconciler) objectOf(ctx context.Context, req *request) *api.LocalPathVolume {
	object, _ := kube.Find[api.LocalPathVolume](ctx, r, "", req.spec.Name)
	return object
}

func (r *reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, r, key.Namespace, key.Name)
	if err != nil {
		return 0, err
	}
	r.warnIfStranded(ctx, claim)
	req, err := r.parse(ctx, claim)
	switch {
	case req == nil || len(r.PVs(ctx, req.spec.Name)) > 0:
		return 0, nil
	case err != nil:
		r.Events.Warn(claim, reasonFailed, "%v", err)
		return cluster.RemindInterval, nil
	case req.isPopulated():
		r.Events.Note(claim, "WaitingForPopulator", "The data source is a %s, which localpath does not handle: it makes no volume, "+
			"and leaves the claim to that kind's volume populator. If there is none, install one or remove the data source", sourceOf(claim).Kind)
		return 0, nil
	}
	// Kubernetes first looks for a PV that exists, and only then asks for a new one.
	if !req.class.WaitsForPod() && claim.Annotations[volumehelpers.AnnStorageProvisioner] == "" {
		return 0, nil
	}
	object := r.objectOf(ctx, req)
	if object != nil && lifecycle.IsCommitted(object) {
		r.library.claims.wake(claim)
		return pvPatience, nil
	}
	return r.steer(ctx, req, object)
}

// steer settles the claim's node.
func (r *reconciler) steer(ctx context.Context, req *request, object *api.LocalPathVolume) (time.Duration, error) {
	pod := r.WaitingPod(ctx, req.claim)
	a := attempt{reconciler: r, request: req, object: object, pod: pod, group: r.group(ctx, req, pod)}
	if r.isSuperseded(ctx, req, object) && !lifecycle.IsLeaving(object) {
		return 0, r.withdraw(ctx, object, "it is to be filled from another backup")
	}
	if object == nil || lifecycle.IsLeaving(object) {
		from, err := r.findSource(ctx, req)
		if errors.Is(err, errStarting) {
			return recheckInterval, nil
		}
		if err != nil {
			r.Events.Warn(req.claim, reasonFailed, "%v", err)
			return recheckInterval, nil
		}
		req.spec.Source, req.sourceNodeID, req.backup = from.Source, from.nodeID, from.backup
	}
	selected, pinned := kube.SelectedNode(req.claim), r.pinnedNode(ctx, a.group, pod)
	a.pinned = pinned != ""
	if a.pinned && selected != pinned {
		return 0, r.selectNode(ctx, req.claim, pinned, "its pod or its data source ties it to this node")
	}
	if selected != "" {
		return a.run(ctx, selected)
	}
	if object != nil {
		return 0, r.withdraw(ctx, object, "its claim has no node selected")
	}
	return r.place(ctx, req, pod)
}
