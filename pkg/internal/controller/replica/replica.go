// Package replica carries out what plan/replicas decides, for moves and failovers alike. It also keeps the standbys, and the pairs of
// LocalPathReplicas that bring a new volume its source from another node.
package replica

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

const (
	// A cutover depends on pods too, and is rare enough to look at them by the clock.
	cutoverInterval = time.Second
	// snapshots is the namespace of a snapshot's key, which is named by its handle like a volume's.
	snapshots = "snapshot"
)

type reconciler struct {
	*cluster.View
	affinity topology.Form
}

// Add registers the reconcilers.
func Add(ctx context.Context, mgr manager.Manager, view *cluster.View, affinity topology.Form) error {
	r := &reconciler{View: view, affinity: affinity}
	return errors.Join(r.watch(mgr), r.addFills(mgr), r.addMisled(mgr), r.addStandbys(ctx, mgr))
}

func (r *reconciler) step(ctx context.Context, key client.ObjectKey) (again time.Duration, err error) {
	cached, err := r.gather(ctx, key, false)
	if err != nil {
		return 0, err
	}
	for _, object := range cached.Replicas {
		addressed := object.DeepCopy()
		if err := kube.Change(ctx, r, addressed, func() { r.Address(ctx, addressed) }); err != nil || addressed.Generation != object.Generation {
			return 0, err
		}
	}

	for n, facts := range cached.ByIncarnation() {
		step, w := replicas.Decide(facts), cached
		if step.NeedsFreshFacts {
			if w, err = r.gather(ctx, key, true); err != nil {
				return 0, err
			}
			// If the two differ the cache is behind, and is about to bring what it lacks.
			parts := w.ByIncarnation()
			if n >= len(parts) || !equality.Semantic.DeepEqual(specOf(replicas.Decide(parts[n])), specOf(step)) {
				return cutoverInterval, nil
			}
		}
		if err := r.apply(ctx, w, step); err != nil {
			return 0, err
		}
		again = cluster.Soonest(again, waitAfter(facts, step))
	}
	return again, nil
}

func specOf(step replicas.Step) *api.ReplicaSpec {
	if step.Replica == nil {
		return nil
	}
	return &step.Replica.Spec
}

func waitAfter(f replicas.Facts, step replicas.Step) time.Duration {
	switch {
	case f.Data != nil && f.Data.Spec.Cutover:
		return cutoverInterval
	case step.Notice.Reason != "":
		return cluster.RemindInterval
	case !step.Until.IsZero():
		return step.Until.Sub(f.Now)
	}
	return 0
}
