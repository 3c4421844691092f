package provision

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/localpath-csi/localpath/pkg/internal/backup"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// A PV keeps its claim's labels, annotations and access modes, since the claim is gone by the time that its data goes to the trash.

func hasMetadata(claim *corev1.PersistentVolumeClaim) bool {
	kept := backup.ClaimOf(claim)
	return len(kept.Labels)+len(kept.Annotations) > 0 || slices.ContainsFunc(kept.AccessModes, isForManyNodes)
}

// addManifestKeeper follows later changes, for the volumes that have keepDeleted.
func addManifestKeeper(mgr manager.Manager, view *cluster.View) error {
	ofClaim := kube.Name(func(claim *corev1.PersistentVolumeClaim) string { return claim.Spec.VolumeName })
	return kube.NewController(mgr, "claim-manifests", 1).
		Watches(&corev1.PersistentVolumeClaim{}, ofClaim).
		Watches(&corev1.PersistentVolume{}, kube.Name(client.Object.GetName), cluster.PastPending()).
		Complete(kube.Step(func(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
			return 0, keepManifest(ctx, view, cluster.Peek[corev1.PersistentVolume](ctx, view, key.Name))
		}))
}

func keepManifest(ctx context.Context, view *cluster.View, pv *corev1.PersistentVolume) error {
	if kube.HandleOf(pv) == "" || pv.Spec.ClaimRef == nil {
		return nil
	}
	// An edit would make a running replacement start over.
	isReplacing := slices.ContainsFunc(view.Journals(ctx), func(journal replacement.Journal) bool { return journal.PVName == pv.Name })
	if policy, _ := volume.PolicyOf(pv.Annotations); policy.KeepDeleted == 0 || isReplacing {
		return nil
	}
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, view, pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name)
	if claim == nil || !kube.AreBound(pv, claim) || (!hasMetadata(claim) && pv.Annotations[backup.ManifestAnnotation] == "") {
		return err
	}
	pv = pv.DeepCopy()
	return kube.Change(ctx, view, pv, func() { backup.NoteManifest(pv, claim) })
}
