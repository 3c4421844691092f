package lifecycle

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// Most workers of a burst of deletions wait for one survey, so more of them make for fewer surveys.
const workers = 4 * cluster.Workers

type reconciler struct {
	*cluster.View

	surveyor *surveyor
	wakePV   func(*corev1.PersistentVolume)
	trigger  kube.Trigger
	// unmarked holds the UIDs of the new volumes whose PV has been seen, and whether it is time to write that.
	unmarked *cache.Expiring
}

// Add registers the reconciler. It calls wakePV when a PV may go, so that the provisioner library deletes it.
func Add(mgr manager.Manager, view *cluster.View, wakePV func(*corev1.PersistentVolume)) error {
	r := &reconciler{View: view, wakePV: wakePV, unmarked: cache.NewExpiring()}
	r.surveyor = &surveyor{server: view.Server, namespace: view.Namespace}
	return kube.NewController(mgr, "lifecycle", workers).
		Watches(&api.LocalPathVolume{}, kube.Name(func(object *api.LocalPathVolume) string { return object.Spec.Handle })).
		Watches(&corev1.PersistentVolume{}, kube.Names(r.handlesOfPV)).
		Watches(&corev1.PersistentVolumeClaim{}, kube.Names(r.handlesOfClaim)).
		Watches(&corev1.ConfigMap{}, kube.Names(handlesOfJournal)).
		Watches(&api.LocalPathNode{}, kube.Names(r.handlesOnNode), cluster.BindingChanges()).
		WatchesRawSource(&r.trigger).
		Complete(kube.Step(r.step))
}

// MayDropPV reports whether the lifecycle is done with a reclaimed PV.
func MayDropPV(ctx context.Context, view *cluster.View, pv *corev1.PersistentVolume) bool {
	handle := kube.HandleOf(pv)
	if handle == "" || !kube.IsReclaimed(pv) {
		return false
	}

	object := cluster.Peek[api.LocalPathVolume](ctx, view, topology.ObjectName(handle))
	facts, err := gather(ctx, view, cached{view}, handle, object)
	return err == nil && Decide(facts).Action == DropPVs
}

// step serves a handle's object, and the orders that the handle has left behind on other nodes.
func (r *reconciler) step(ctx context.Context, key client.ObjectKey) (again time.Duration, err error) {
	handle := key.Name
	objects := []*api.LocalPathVolume{nil}
	for _, object := range r.Volumes(ctx, handle) {
		if object.Name == topology.ObjectName(handle) {
			objects[0] = object.DeepCopy()
		} else {
			objects = append(objects, object.DeepCopy())
		}
	}

	for _, object := range objects {
		wait, stepErr := r.serve(ctx, handle, object)
		again = max(again, wait)
		err = errors.Join(err, stepErr)
	}
	return again, err
}

func (r *reconciler) serve(ctx context.Context, handle string, object *api.LocalPathVolume) (time.Duration, error) {
	facts, err := gather(ctx, r.View, cached{r.View}, handle, object)
	if err != nil {
		return 0, err
	}

	if object != nil {
		_, facts.HadPV = r.unmarked.Get(object.UID)
	}

	step := Decide(facts)
	if !needsFreshFacts(facts, step) {
		return r.apply(ctx, handle, facts, step)
	}

	survey, err := r.surveyor.fresh(ctx)
	if err != nil {
		return 0, err
	}

	fresh, err := gather(ctx, r.View, survey, handle, object)
	if err != nil {
		return 0, err
	}

	fresh.HadPV = facts.HadPV

	// If the two differ the cache is behind, and is about to bring what it lacks.
	confirmed := Decide(fresh)
	if confirmed.Action != step.Action || !confirmed.State.agreesWith(step.State) {
		return cacheLag, nil
	}
	return r.apply(ctx, handle, fresh, confirmed)
}

const cacheLag = time.Second

// needsFreshFacts reports whether a step would do harm if the cache were behind.
// The object itself needs no fresh read, since every write to it fails if it has changed.
func needsFreshFacts(f Facts, step Step) bool {
	if step.Action != Update {
		return false
	}

	now, next := stateOf(f.Volume), step.State
	newOrder := next.hasOrder() && next.Order != now.Order
	// A node may give an orphan's directory to a new volume.
	newOrphan := next.Orphaned && !now.Orphaned
	return newOrder || newOrphan || next.Request != now.Request
}

// agreesWith leaves out the one field that depends on the time of the decision.
func (s State) agreesWith(other State) bool {
	s.MissingSince = other.MissingSince
	return s == other
}
