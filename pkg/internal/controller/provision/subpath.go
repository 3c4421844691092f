package provision

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// addSubPathCheck warns of a claim that is bound to a PV without the subPath that it asks for. Velero's restore leaves
// a claim so, as does an annotation that is added late. Its pods then see another directory than their own.
func addSubPathCheck(mgr manager.Manager, view *cluster.View) error {
	ifAnnotated := kube.Keys(func(_ context.Context, claim *corev1.PersistentVolumeClaim) []client.ObjectKey {
		if !askedSubPath(claim).IsSet() {
			return nil
		}
		return []client.ObjectKey{client.ObjectKeyFromObject(claim)}
	})

	return kube.NewController(mgr, "subpaths", 1).
		Watches(&corev1.PersistentVolumeClaim{}, ifAnnotated).
		Complete(kube.Step(func(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
			return checkSubPath(ctx, view, key)
		}))
}

func askedSubPath(claim *corev1.PersistentVolumeClaim) volume.SubPath {
	return volume.SubPath{Path: claim.Annotations[subPathAnnotation], Expr: claim.Annotations[subPathExprAnnotation]}
}

func checkSubPath(ctx context.Context, view *cluster.View, key client.ObjectKey) (time.Duration, error) {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, view, key.Namespace, key.Name)
	if claim == nil || claim.Status.Phase != corev1.ClaimBound {
		return 0, err
	}

	pv := cluster.Peek[corev1.PersistentVolume](ctx, view, claim.Spec.VolumeName)
	if pv == nil {
		// The cache of PVs may be behind that of claims.
		return time.Second, nil
	}
	if kube.HandleOf(pv) == "" {
		return 0, nil
	}

	// Attributes that cannot be read fail the mount, with an Event of their own.
	given, _ := volume.ParseAttributes(pv.Spec.CSI.VolumeAttributes)
	asked := askedSubPath(claim)
	if !asked.IsSet() || (asked.Path == given.SubPath.Path && asked.Expr == given.SubPath.Expr) {
		return 0, nil
	}

	view.Events.Warn(claim, "SubPathNotApplied", "The claim's annotation asks for subPath %.200q, but pods get that of "+
		"PV %s, %.200q, which cannot be changed. Remove the annotation, and put the path in the pods' volumeMounts",
		asked.Path+asked.Expr, pv.Name, given.SubPath.Path+given.SubPath.Expr)
	return cluster.RemindInterval, nil
}

// followSourceForMover gives the claim that Velero makes to read a snapshot the subPath of the snapshot's volume.
// Velero copies no annotation, so it would get the class's, and back up another directory than the pods see.
func (r *reconciler) followSourceForMover(ctx context.Context, req *request, from source) error {
	owner := metav1.GetControllerOf(req.claim)
	isMovers := owner != nil && owner.Kind == "DataUpload" && strings.HasPrefix(owner.APIVersion, "velero.io/")
	if !isMovers || req.subPath.Path == "" {
		return nil
	}

	const cure = "so Velero would back up the wrong directory: use localpath backup, or a class with no subPath"
	pvs := r.PVs(ctx, from.of)
	if from.of == "" || len(pvs) == 0 {
		return errors.New("is of a volume whose subPath is not known, " + cure)
	}
	given, err := volume.ParseAttributes(pvs[0].Spec.CSI.VolumeAttributes)
	if err != nil || given.SubPath.Path == "" {
		return errors.New("is of a volume whose pods see other directories than the class's subPath, " + cure)
	}
	req.spec.Recipe.SubPath = given.SubPath
	return nil
}
