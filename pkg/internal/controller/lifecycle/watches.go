package lifecycle

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/plan/replacement"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
)

// These functions say which handles a change to another object bears on.

func (r *reconciler) handlesOfPV(ctx context.Context, pv *corev1.PersistentVolume) []string {
	if kube.HostPathOf(pv) == "" {
		return []string{kube.HandleOf(pv)}
	}

	// An adopted directory's handle is its PV's name. A plain PV also takes back an order for the volume that it leads into.
	handles := []string{pv.Name}
	for _, object := range r.OrderedVolumes(ctx) {
		if rancher.LeadsInto(pv, nil, object.Status.Path) {
			handles = append(handles, object.Spec.Handle)
		}
	}
	return handles
}

func (r *reconciler) handlesOfClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) []string {
	pv := cluster.Peek[corev1.PersistentVolume](ctx, r.View, claim.Spec.VolumeName)
	handles := []string{claim.Spec.VolumeName, kube.HandleOf(pv)}
	for _, object := range r.VolumesOfClaim(ctx, claim.UID) {
		handles = append(handles, object.Spec.Handle)
	}
	return handles
}

func (r *reconciler) handlesOnNode(ctx context.Context, node *api.LocalPathNode) (handles []string) {
	for _, object := range r.VolumesOn(ctx, node.Name) {
		handles = append(handles, object.Spec.Handle)
	}
	return handles
}

func handlesOfJournal(_ context.Context, configMap *corev1.ConfigMap) []string {
	if !replacement.IsJournal(configMap) {
		return nil
	}
	return replacement.ReadJournal(configMap).Handles()
}
