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

// Options configure the job.
type Options struct {
	Clientset kubernetes.Interface
	Affinity  topology.Form
	// HoldBack keeps the scheduler from a node for a while, for claims of a class from a size up.
	HoldBack func(id, class string, size int64)
}

type job struct {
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

func (j *job) objectOf(ctx context.Context, r *request) *api.LocalPathVolume {
	object, _ := kube.Find[api.LocalPathVolume](ctx, j, "", r.spec.Name)
	return object
}

func (j *job) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, j, key.Namespace, key.Name)
	if err != nil {
		return 0, err
	}
	j.warnIfStranded(ctx, claim)
	r, err := j.parse(ctx, claim)
	switch {
	case r == nil || len(j.PVs(ctx, r.spec.Name)) > 0:
		return 0, nil
	case err != nil:
		j.Events.Warn(claim, reasonFailed, "%v", err)
		return cluster.RemindInterval, nil
	case r.isPopulated():
		j.Events.Note(claim, "WaitingForPopulator", "The data source is a %s, which localpath does not handle: it makes no volume, "+
			"and leaves the claim to that kind's volume populator. If there is none, install one or remove the data source", sourceOf(claim).Kind)
		return 0, nil
	}
	// Kubernetes first looks for a PV that exists, and only then asks for a new one.
	if !r.class.WaitsForPod() && claim.Annotations[volumehelpers.AnnStorageProvisioner] == "" {
		return 0, nil
	}
	object := j.objectOf(ctx, r)
	if object != nil && lifecycle.IsCommitted(object) {
		j.library.claims.wake(claim)
		return pvPatience, nil
	}
	return j.steer(ctx, r, object)
}

// steer settles the claim's node.
func (j *job) steer(ctx context.Context, r *request, object *api.LocalPathVolume) (time.Duration, error) {
	pod := j.WaitingPod(ctx, r.claim)
	a := attempt{job: j, request: r, object: object, pod: pod, group: j.group(ctx, r, pod)}
	if j.isSuperseded(ctx, r, object) && !lifecycle.IsLeaving(object) {
		return 0, j.withdraw(ctx, object, "it is to be filled from another backup")
	}
	if object == nil || lifecycle.IsLeaving(object) {
		from, err := j.findSource(ctx, r)
		if errors.Is(err, errStarting) {
			return recheckInterval, nil
		}
		if err != nil {
			j.Events.Warn(r.claim, reasonFailed, "%v", err)
			return recheckInterval, nil
		}
		r.spec.Source, r.sourceNodeID, r.backup = from.Source, from.nodeID, from.backup
	}
	selected, pinned := kube.SelectedNode(r.claim), j.pinnedNode(ctx, a.group, pod)
	a.pinned = pinned != ""
	if a.pinned && selected != pinned {
		return 0, j.selectNode(ctx, r.claim, pinned, "its pod or its data source ties it to this node")
	}
	if selected != "" {
		return a.run(ctx, selected)
	}
	if object != nil {
		return 0, j.withdraw(ctx, object, "its claim has no node selected")
	}
	return j.place(ctx, r, pod)
}
