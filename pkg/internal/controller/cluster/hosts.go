package cluster

import (
	"context"
	"fmt"
	"iter"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Peek reads an object with no namespace from the cache, without copying it. It is nil if there is none.
func Peek[T any, P kube.Object[T]](ctx context.Context, v *View, name string) P {
	object := P(new(T))
	if v.Get(context.WithoutCancel(ctx), client.ObjectKey{Name: name}, object, client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	return object
}

// HostNamed returns the host of a Node. The error says, for a user, why it is none; the Node may still be set.
func (v *View) HostNamed(ctx context.Context, nodeName string) (topology.Host, error) {
	host := topology.Host{Node: Peek[corev1.Node](ctx, v, nodeName)}
	if host.Node == nil {
		return host, fmt.Errorf("node %q does not exist", nodeName)
	}

	host.Disks = Peek[api.LocalPathNode](ctx, v, kube.NodeIDOf(host.Node))
	if host.Disks == nil || host.Disks.Spec.NodeName != nodeName || host.Disks.Status.OS == "" {
		return host, fmt.Errorf("node %s has no localpath driver yet: see its pod with kubectl -n %s get pods --field-selector spec.nodeName=%s",
			nodeName, v.Namespace, nodeName)
	}
	return host, nil
}

// HostOf returns the host that serves an id.
func (v *View) HostOf(ctx context.Context, id string) (topology.Host, error) {
	name := v.NodeNameOf(ctx, id)
	host, err := v.HostNamed(ctx, name)
	if name == "" || (err == nil && host.ID() != id) {
		return topology.Host{}, fmt.Errorf("no node serves id %s", id)
	}
	return host, err
}

// NodeNameOf returns the name that an id is bound to, or "".
func (v *View) NodeNameOf(ctx context.Context, id string) string {
	node := Peek[api.LocalPathNode](ctx, v, id)
	if node == nil {
		return ""
	}
	return node.Spec.NodeName
}

// GoneSince returns when an id's Node was first found deleted. It is zero while that Node is there, under any name.
func (v *View) GoneSince(ctx context.Context, id string) time.Time {
	node := Peek[api.LocalPathNode](ctx, v, id)
	if node == nil || node.Spec.GoneSince == nil {
		return time.Time{}
	}
	return node.Spec.GoneSince.Time
}

// Hosts yields every Node that serves an id.
func (v *View) Hosts(ctx context.Context) iter.Seq[topology.Host] {
	return func(yield func(topology.Host) bool) {
		for _, node := range v.AllDisks(ctx) {
			host, err := v.HostOf(ctx, node.Name)
			if err == nil && !yield(host) {
				return
			}
		}
	}
}

// AnyHost reports whether some host suits, and looks no further than the first that does.
func (v *View) AnyHost(ctx context.Context, suits func(topology.Host) bool) bool {
	for host := range v.Hosts(ctx) {
		if suits(host) {
			return true
		}
	}
	return false
}

// Changed lets an update through only if the given part of the object has changed.
func Changed[P client.Object, T any](part func(P) T) predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, _ := e.ObjectOld.(P)
		after, _ := e.ObjectNew.(P)
		return before.GetUID() != after.GetUID() || !reflect.DeepEqual(part(before), part(after))
	}}
}

// Changes is Changed as an option of a watch.
func Changes[P client.Object, T any](part func(P) T) builder.Predicates {
	return builder.WithPredicates(Changed(part))
}

// PastPending leaves out a new PV or claim while Kubernetes is still binding it, which it does in several writes.
func PastPending() builder.Predicates {
	return builder.WithPredicates(predicate.NewPredicateFuncs(func(object client.Object) bool {
		switch object := object.(type) {
		case *corev1.PersistentVolume:
			return object.Status.Phase != corev1.VolumePending
		case *corev1.PersistentVolumeClaim:
			return object.Status.Phase != corev1.ClaimPending
		}
		return true
	}))
}

// NodeChanges leaves out a Node's heartbeats.
func NodeChanges() builder.Predicates {
	return Changes(func(node *corev1.Node) corev1.Node {
		part := corev1.Node{Spec: node.Spec, Status: node.Status}
		part.Labels, part.Annotations = node.Labels, node.Annotations
		return part
	})
}

// BindingChanges leaves out all of a LocalPathNode but its spec.
func BindingChanges() builder.Predicates {
	return Changes(func(node *api.LocalPathNode) api.NodeSpec { return node.Spec })
}

// Soonest chooses between two times to look again. It takes 0 for never.
func Soonest(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
