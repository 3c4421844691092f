package replica

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/heal"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replicas"
	"github.com/localpath-csi/localpath/pkg/internal/topology"
)

// world is the facts, with the objects that they were read from.
type world struct {
	replicas.Facts
	// data is nil if there is no such object.
	data client.Object
	pvs  []*corev1.PersistentVolume
	pods []corev1.Pod
}

// gather reads the cache, unless the facts are to be fresh. In a cutover, the PVs and the pods are always read afresh.
func (r *reconciler) gather(ctx context.Context, key client.ObjectKey, fresh bool) (w world, err error) {
	handle, snapshot := key.Name, key.Namespace == snapshots
	w.Now = time.Now()
	w.Node = func(id string) replicas.NodeState { return r.NodeState(ctx, id) }
	w.Replicas, w.Sightings = r.Replicas(ctx, handle, snapshot), r.Sightings(ctx, handle, snapshot)

	var reader client.Reader = r.View
	if fresh {
		reader = r.Server
		if w.Replicas, err = r.freshReplicas(ctx, handle, snapshot); err != nil {
			return w, err
		}
	}
	w.Siblings = r.siblingsOf(ctx, w.Replicas)
	if w.Move, err = replicas.FindMove(ctx, reader, handle, snapshot); err != nil {
		return w, err
	}
	if w.data, err = replicas.FindData(ctx, reader, handle, snapshot); err != nil {
		return w, err
	}
	w.Data = replicas.DataOf(w.data)
	if snapshot {
		return w, nil
	}

	if w.Data == nil || !w.Data.Spec.Cutover {
		return w, r.readPVs(ctx, reader, handle, &w)
	}
	if err := r.readPVs(ctx, r.Server, handle, &w); err != nil {
		return w, err
	}
	return w, r.readPods(ctx, &w)
}

func (r *reconciler) freshReplicas(ctx context.Context, handle string, snapshot bool) (found []*api.LocalPathReplica, err error) {
	all, err := replicas.List(ctx, r.Server, handle, snapshot)
	for i := range all {
		found = append(found, &all[i])
	}
	return found, err
}

func (r *reconciler) siblingsOf(ctx context.Context, own []*api.LocalPathReplica) (siblings []*api.LocalPathReplica) {
	groups := sets.New[string]()
	for _, object := range own {
		groups.Insert(object.Spec.Group)
	}
	for group := range groups.Delete("") {
		siblings = append(siblings, r.ReplicasInGroup(ctx, group)...)
	}
	return slices.DeleteFunc(siblings, func(other *api.LocalPathReplica) bool {
		return other.Labels[replicas.DataLabel] == own[0].Labels[replicas.DataLabel]
	})
}

// readPVs reads the journals first. Only this reconciler begins one in a cutover, so a PV that has none then stays as it is.
func (r *reconciler) readPVs(ctx context.Context, reader client.Reader, handle string, w *world) error {
	journals, err := replacement.Unfinished(ctx, reader, r.Namespace)
	if err != nil {
		return err
	}
	w.IsReplacing = slices.ContainsFunc(journals, func(journal replacement.Journal) bool { return journal.Concerns(handle) })

	// The cache may lack a PV that has just been written again.
	names := sets.New(topology.ObjectName(handle))
	for _, pv := range r.PVs(ctx, handle) {
		names.Insert(pv.Name)
	}
	if w.Move != nil {
		names.Insert(w.Move.Member(handle, false).PV)
	}

	for _, name := range sets.List(names) {
		pv, err := kube.Find[corev1.PersistentVolume](ctx, reader, "", name)
		if err != nil {
			return err
		}
		// A PV that is being deleted cannot be replaced any more, and neither can one that is being given up.
		if kube.HandleOf(pv) == handle && pv.DeletionTimestamp == nil && topology.IDOf(pv) != "" && pv.Labels[heal.SetLabel] == "" {
			w.pvs, w.PVs = append(w.pvs, pv), append(w.PVs, replicas.PVOf(pv))
		}
	}
	return nil
}

func (r *reconciler) readPods(ctx context.Context, w *world) error {
	for _, pv := range w.pvs {
		claim := pv.Spec.ClaimRef
		if claim == nil || pv.Status.Phase == corev1.VolumeReleased {
			continue
		}
		pods, err := kube.PodsUsing(ctx, r.Server, claim.Namespace, claim.Name)
		if err != nil {
			return err
		}
		w.pods = append(w.pods, slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })...)
	}

	for i := range w.pods {
		pod := &w.pods[i]
		facts := replicas.Pod{
			UID: pod.UID, IsOwned: metav1.GetControllerOf(pod) != nil,
			IsPending: pod.Status.Phase == corev1.PodPending, IsEnding: pod.DeletionTimestamp != nil,
		}
		if node := cluster.Peek[corev1.Node](ctx, r.View, pod.Spec.NodeName); node != nil {
			// A node that has no id yet is not gone.
			facts.NodeID = cmp.Or(kube.NodeIDOf(node), node.Name)
		}
		w.Pods = append(w.Pods, facts)
	}
	return nil
}
