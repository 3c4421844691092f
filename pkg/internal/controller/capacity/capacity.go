// Package capacity publishes each node's room for each class, for the scheduler and for autoscalers.
// It writes only CSIStorageCapacity objects.
package capacity

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/placement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	byNodeID     = "nodeID"
	holdBackTime = 30 * time.Second
)

// Reconciler keeps one CSIStorageCapacity for each node and class. Its keys are node ids, and templateKey.
type Reconciler struct {
	*cluster.View

	// templateRoom is the room of a node that does not exist yet. 0 means that of the largest node.
	templateRoom int64
	trigger      kube.Trigger

	// refused holds a refusal for each slot in which a size has just failed to fit.
	refused *cache.Expiring
	// asked holds, by the name of a class whose claims have lately waited for a node, the time at which that lapses.
	asked *cache.Expiring
}

type slot struct{ id, class string }

type refusal struct {
	size  int64
	until time.Time
}

// room is what one class can have on one node.
type room struct {
	class          string
	total, largest int64
	// until is when to work it out again even if nothing changes, or zero.
	until time.Time
}

// Add registers the reconciler.
func Add(ctx context.Context, mgr manager.Manager, view *cluster.View, templateRoom int64) (*Reconciler, error) {
	r := &Reconciler{View: view, templateRoom: templateRoom, refused: cache.NewExpiring(), asked: cache.NewExpiring()}

	err := kube.Index(ctx, mgr, byNodeID, func(c *storagev1.CSIStorageCapacity) []string {
		return []string{kube.NodeIDOf(c)}
	})
	if err != nil {
		return nil, err
	}

	everyKey := kube.Names(r.allKeys)
	template := kube.Name(func(client.Object) string { return templateKey })
	ownAndTemplate := kube.Names(func(_ context.Context, node *corev1.Node) []string {
		return []string{kube.NodeIDOf(node), templateKey}
	})
	return r, kube.NewController(mgr, "capacity", cluster.Workers).
		Watches(&api.LocalPathNode{}, kube.Name(client.Object.GetName)).
		Watches(&api.LocalPathNode{}, template, cluster.Changes(poolSizes)).
		Watches(&corev1.Node{}, ownAndTemplate, cluster.Changes((*corev1.Node).GetLabels)).
		Watches(&corev1.PersistentVolumeClaim{}, kube.Name(r.keyOfClaim)).
		Watches(&storagev1.CSIStorageCapacity{}, kube.Name(kube.NodeIDOf)).
		Watches(&storagev1.StorageClass{}, everyKey).
		Watches(&storagev1.CSIDriver{}, everyKey).
		Watches(&corev1.ConfigMap{}, everyKey).
		WatchesRawSource(&r.trigger).
		Complete(kube.Step(r.step))
}

func (r *Reconciler) allKeys(ctx context.Context, _ client.Object) []string {
	keys := []string{templateKey}
	for _, node := range r.AllDisks(ctx) {
		keys = append(keys, node.Name)
	}
	return keys
}

// HoldBack has a node show no room for a size for a while. The scheduler checks a pod's claims one by one,
// so without this it would choose again the node on which they have just failed to fit together.
func (r *Reconciler) HoldBack(id, class string, size int64) {
	klog.Background().Info("Held a node's room back", "reason", "a pod's claims did not fit there together", "id", id, "class", class, "size", size)
	r.refused.Set(slot{id, class}, refusal{size: size, until: time.Now().Add(holdBackTime)}, holdBackTime)
	r.trigger.Pull(id)
}

func (r *Reconciler) step(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	id := key.Name

	// The CSIDriver's storageCapacity is the one switch for all the objects.
	driver := cluster.Peek[storagev1.CSIDriver](ctx, r.View, volume.DriverName)
	if driver == nil || !ptr.Deref(driver.Spec.StorageCapacity, false) {
		return 0, r.publish(ctx, id, nil)
	}

	rooms := r.rooms(ctx, id)
	wanted := map[string]*storagev1.CSIStorageCapacity{}
	for _, room := range rooms {
		object := r.object(driver, id, room)
		wanted[object.Name] = object
	}
	return untilFirstExpiry(rooms), r.publish(ctx, id, wanted)
}

func (r *Reconciler) rooms(ctx context.Context, id string) []room {
	classes := r.trackedClasses(ctx)
	if id == templateKey {
		return r.templateRooms(ctx, classes)
	}

	host, err := r.HostOf(ctx, id)
	if err != nil {
		return nil
	}
	return r.roomsOn(host, classes)
}

// trackedClasses returns the classes for which the scheduler reads our objects.
func (r *Reconciler) trackedClasses(ctx context.Context) []*placement.Class {
	var classes []*placement.Class
	for _, stored := range r.Classes(ctx) {
		class := r.Parse(ctx, &stored)
		if class != nil && class.Invalid == nil && class.WaitsForPod() && !class.IsRanchers() {
			classes = append(classes, class)
		}
	}
	return classes
}

func (r *Reconciler) roomsOn(host topology.Host, classes []*placement.Class) []room {
	var rooms []room
	for _, class := range classes {
		spec, offers := class.On(host, volume.Spec{Layout: class.Settings.Layout})
		if len(offers) == 0 {
			continue
		}

		next := room{class: class.Name}
		next.total, next.largest = volume.Capacity(spec, offers)

		stored, _ := r.refused.Get(slot{host.ID(), class.Name})
		if held, isHeld := stored.(refusal); isHeld {
			next.largest = min(next.largest, held.size-1)
			next.until = held.until
		}
		rooms = append(rooms, next)
	}
	return rooms
}

// untilFirstExpiry returns 0 if no room expires, as kube.Step expects.
func untilFirstExpiry(rooms []room) time.Duration {
	var first time.Duration
	for _, room := range rooms {
		if room.until.IsZero() {
			continue
		}
		left := max(time.Until(room.until), time.Second)
		if first == 0 || left < first {
			first = left
		}
	}
	return first
}

// publish makes a key's objects the wanted ones, which are given by name.
func (r *Reconciler) publish(ctx context.Context, id string, wanted map[string]*storagev1.CSIStorageCapacity) error {
	var existing storagev1.CSIStorageCapacityList
	if err := r.List(ctx, &existing, client.MatchingFields{byNodeID: id}); err != nil {
		return err
	}

	var errs []error
	for i := range existing.Items {
		have := &existing.Items[i]
		want := wanted[have.Name]
		if want == nil {
			writer := r.Logging("Stopped publishing room", "the class has no pool there, or is not tracked", "class", have.StorageClassName)
			errs = append(errs, kube.Remove(ctx, writer, have))
			continue
		}

		delete(wanted, have.Name)
		errs = append(errs, kube.Change(ctx, r, have, func() {
			have.Capacity, have.MaximumVolumeSize = want.Capacity, want.MaximumVolumeSize
		}))
	}

	for _, want := range wanted {
		writer := r.Logging("Began to publish room", "the class has a pool there", "class", want.StorageClassName)
		errs = append(errs, writer.Create(ctx, want))
	}
	return errors.Join(errs...)
}

func (r *Reconciler) object(driver *storagev1.CSIDriver, id string, room room) *storagev1.CSIStorageCapacity {
	nodes := map[string]string{api.NodeIDLabel: id}
	if id == templateKey {
		nodes = map[string]string{templateLabel: "true"}
	}

	return &storagev1.CSIStorageCapacity{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Namespace,
			Name:      "localpath-" + volume.Hash(id+"/"+room.class),
			Labels: map[string]string{
				cluster.DriverLabel:             volume.DriverName,
				"csi.storage.k8s.io/managed-by": "localpath",
				api.NodeIDLabel:                 id,
			},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "storage.k8s.io/v1", Kind: "CSIDriver", Name: driver.Name, UID: driver.UID},
			},
		},
		StorageClassName: room.class,
		NodeTopology:     &metav1.LabelSelector{MatchLabels: nodes},
		// Both sizes are always set: the scheduler filters by one and scores by the other.
		Capacity:          new(kube.Quantity(room.total)),
		MaximumVolumeSize: new(kube.Quantity(room.largest)),
	}
}
