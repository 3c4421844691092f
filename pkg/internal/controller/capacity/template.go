package capacity

import (
	"cmp"
	"context"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Cluster-autoscaler adds a node only if a pending pod would fit a template of it, so templates need room too.
// A class has that object only while its claims wait for a node, which is the only time that an autoscaler reads it.
// Otherwise it has one object for each real node and no more, as Kubernetes' storage tests expect of a driver.
const (
	// templateKey stands in for a node id. No id can be spelt so.
	templateKey   = "TEMPLATE"
	templateLabel = "cluster-autoscaler.kubernetes.io/template-node"
	// templateLinger keeps a stream of claims from making and deleting the object once for each.
	templateLinger = 10 * time.Minute
)

// keyOfClaim returns templateKey if the claim may be the first of its class to wait for a node, and otherwise "".
func (r *Reconciler) keyOfClaim(claim *corev1.PersistentVolumeClaim) string {
	if claim.Spec.VolumeName != "" || kube.SelectedNode(claim) != "" {
		return ""
	}

	if _, known := r.asked.Get(volumehelpers.GetPersistentVolumeClaimClass(claim)); known {
		return ""
	}
	return templateKey
}

func (r *Reconciler) templateRooms(ctx context.Context, classes []*placement.Class) []room {
	for _, claim := range r.UnboundClaims(ctx, "") {
		r.asked.Set(volumehelpers.GetPersistentVolumeClaimClass(&claim), time.Now().Add(templateLinger), templateLinger)
	}
	return r.roomsOfNewNode(r.Hosts(ctx), classes)
}

func (r *Reconciler) roomsOfNewNode(hosts iter.Seq[topology.Host], classes []*placement.Class) []room {
	var rooms []room
	for _, class := range classes {
		stored, _ := r.asked.Get(class.Name)
		until, asked := stored.(time.Time)
		if !asked {
			continue
		}

		size := r.templateRoom
		if size == 0 {
			// The room is bounded where it can be, or an autoscaler would add node after node for a claim that fits none.
			size = cmp.Or(largestWhenEmpty(hosts, class), volume.MaxSize)
		}
		rooms = append(rooms, room{class: class.Name, total: size, largest: size, until: until})
	}
	return rooms
}

// largestWhenEmpty returns the largest volume of a class that any of the hosts could hold if it held nothing else.
func largestWhenEmpty(hosts iter.Seq[topology.Host], class *placement.Class) int64 {
	var most int64
	for host := range hosts {
		host.Disks = host.Disks.DeepCopy()
		for i := range host.Disks.Status.Pools {
			pool := &host.Disks.Status.Pools[i]
			pool.Reservable, pool.Free = pool.Capacity, pool.Capacity
		}

		spec, offers := class.On(host, volume.Spec{Layout: class.Settings.Layout})
		_, largest := volume.Capacity(spec, offers)
		most = max(most, largest)
	}
	return most
}

// poolSizes is the part of a node that a template's room depends on.
func poolSizes(node *api.LocalPathNode) map[string]int64 {
	sizes := map[string]int64{}
	for _, pool := range node.Status.Pools {
		if pool.Schedulable {
			sizes[pool.Name] = pool.Total
		}
	}
	return sizes
}
