package replace

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// repinRetry is how often a PV that needs a repin is looked at while a pod uses it.
const repinRetry = 5 * time.Second

// startRepinning asks for a repin of each PV that an old scheduler can no longer follow to its renamed node.
// Newer schedulers follow the id, so their PVs are left alone.
func (r *reconciler) startRepinning(mgr manager.Manager) error {
	if r.planner.Affinity != topology.Split {
		return nil
	}

	pvsOnNode := func(ctx context.Context, node *api.LocalPathNode) (names []string) {
		for _, object := range r.VolumesOn(ctx, node.Name) {
			for _, pv := range r.PVs(ctx, object.Spec.Handle) {
				names = append(names, pv.Name)
			}
		}
		return names
	}

	return kube.NewController(mgr, "repin", 1).
		Watches(&corev1.PersistentVolume{}, kube.Name(client.Object.GetName), cluster.PastPending()).
		Watches(&api.LocalPathNode{}, kube.Names(pvsOnNode), cluster.BindingChanges()).
		Complete(kube.Step(r.repin))
}

func (r *reconciler) repin(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	pv := cluster.Peek[corev1.PersistentVolume](ctx, r.View, key.Name)
	if kube.HandleOf(pv) == "" || pv.Status.Phase != corev1.VolumeBound {
		return 0, nil
	}

	nodeName := r.NodeNameOf(ctx, topology.IDOf(pv))
	if nodeName == "" || !topology.MisleadsOldSchedulers(pv, nodeName) {
		return 0, nil
	}

	earlier, err := kube.Find[api.LocalPathReplacement](ctx, r, "", pv.Name)
	if err != nil || (earlier != nil && earlier.Status.Ended == nil) {
		return repinRetry, err
	}

	// It never restarts a pod. One that runs has found its node.
	spec := api.ReplacementSpec{Operation: api.OperationRepin, UID: pv.UID}
	_, err = r.planner.Plan(ctx, pv.Name, spec)
	if kube.IsRefusal(err) {
		return repinRetry, nil
	}
	if err != nil {
		return 0, err
	}

	if earlier != nil {
		return repinRetry, kube.Remove(ctx, r.server, earlier)
	}
	writer := r.Logging("Asked for a repin", "an old scheduler cannot follow the PV to its renamed node", "node", nodeName)
	return repinRetry, writer.Create(ctx, &api.LocalPathReplacement{ObjectMeta: metav1.ObjectMeta{Name: pv.Name}, Spec: spec})
}
