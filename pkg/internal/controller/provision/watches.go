package provision

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	watchsource "sigs.k8s.io/controller-runtime/pkg/source"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// Provisioning is what other reconcilers may ask of this one.
type Provisioning struct {
	reconciler *reconciler
	mgr        manager.Manager
	claims     controller.Controller
}

// Add registers the reconciler.
func Add(ctx context.Context, mgr manager.Manager, view *cluster.View, options Options) (*Provisioning, error) {
	library, err := newLibrary(ctx, mgr)
	if err != nil {
		return nil, err
	}

	r := &reconciler{View: view, Options: options, library: library, written: cache.NewExpiring(), chosen: tally{}, refusals: newRefusals()}
	if err := library.serve(mgr, r, volume.DriverName); err != nil {
		return nil, err
	}

	if err := errors.Join(addSubPathCheck(mgr, view), addManifestKeeper(mgr, view)); err != nil {
		return nil, err
	}

	if _, err := library.claims.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: r.noteIfBound}); err != nil {
		return nil, err
	}

	ofPod := func(_ context.Context, pod *corev1.Pod) []client.ObjectKey { return claimKeys(pod) }
	ofOurNode := func(ctx context.Context, node *api.LocalPathNode) []client.ObjectKey {
		return r.waitingFor(ctx, node.Spec.NodeName)
	}
	ofNode := func(ctx context.Context, node *corev1.Node) []client.ObjectKey { return r.waitingFor(ctx, node.Name) }

	claims, err := kube.NewController(mgr, "claims", cluster.Workers).
		Watches(&corev1.PersistentVolumeClaim{}, kube.Keys(r.withSiblings)).
		Watches(&corev1.Pod{}, kube.Keys(ofPod)).
		Watches(&api.LocalPathVolume{}, kube.Keys(r.claimsOfVolume)).
		Watches(&api.LocalPathNode{}, kube.Keys(ofOurNode)).
		Watches(&corev1.Node{}, kube.Keys(ofNode), cluster.NodeChanges()).
		Watches(&storagev1.StorageClass{}, kube.Keys(r.everyClaim)).
		Watches(&corev1.ConfigMap{}, kube.Keys(r.everyClaim)).
		Build(kube.Step(r.step))
	return &Provisioning{reconciler: r, mgr: mgr, claims: claims}, err
}

// noteIfBound keeps a lull from beginning while Kubernetes still works through a burst's new PVs.
func (r *reconciler) noteIfBound(old, changed any) {
	before, _ := old.(*corev1.PersistentVolumeClaim)
	after, _ := changed.(*corev1.PersistentVolumeClaim)
	if before != nil && after != nil && before.Spec.VolumeName == "" && after.Spec.VolumeName != "" {
		r.DeferredWrites.NoteBinding()
	}
}

// WakePV has the library look at a PV again.
func (p *Provisioning) WakePV(pv *corev1.PersistentVolume) { p.reconciler.library.volumes.wake(pv) }

// ServeRancher starts to write the PVs of claims whose class names rancher's provisioner.
func (p *Provisioning) ServeRancher(_ context.Context, provisioner string) error {
	var deployment client.Object = &appsv1.Deployment{}
	starts := watchsource.Kind(p.mgr.GetCache(), deployment, kube.Keys(p.reconciler.everyClaim), cluster.Changed(rancher.RunsIn))
	if err := p.claims.Watch(starts); err != nil {
		return err
	}
	return p.reconciler.library.serve(p.mgr, p.reconciler, provisioner)
}

func (r *reconciler) everyClaim(ctx context.Context, _ client.Object) []client.ObjectKey {
	return keysOf(r.AllUnboundClaims(ctx))
}

func (r *reconciler) waitingFor(ctx context.Context, nodeName string) []client.ObjectKey {
	return keysOf(slices.Concat(r.UnboundClaims(ctx, ""), r.UnboundClaims(ctx, nodeName)))
}

func (r *reconciler) claimsOfVolume(ctx context.Context, object *api.LocalPathVolume) []client.ObjectKey {
	claim, _ := kube.Find[corev1.PersistentVolumeClaim](ctx, r, object.Spec.Claim.Namespace, object.Spec.Claim.Name)
	return r.withSiblings(ctx, claim)
}

func keysOf(claims []corev1.PersistentVolumeClaim) []client.ObjectKey {
	keys := make([]client.ObjectKey, len(claims))
	for i := range claims {
		keys[i] = client.ObjectKeyFromObject(&claims[i])
	}
	return keys
}

func claimKeys(pod *corev1.Pod) (keys []client.ObjectKey) {
	for _, name := range kube.ClaimsOf(pod) {
		keys = append(keys, client.ObjectKey{Namespace: pod.Namespace, Name: name})
	}
	return keys
}

func (r *reconciler) withSiblings(ctx context.Context, claim *corev1.PersistentVolumeClaim) []client.ObjectKey {
	if claim == nil {
		return nil
	}
	if pod := r.WaitingPod(ctx, claim); pod != nil {
		return claimKeys(pod)
	}
	return []client.ObjectKey{client.ObjectKeyFromObject(claim)}
}
