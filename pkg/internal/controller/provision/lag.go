package provision

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// mayLackCompanions reports whether the cache is missing a pod or a class that the scheduler has seen. Each kind has a watch
// of its own, so a claim's selected node can arrive before them. The claim would then be bound alone, where the rest may never fit.
func (a attempt) mayLackCompanions(ctx context.Context) (bool, error) {
	if !a.class.WaitsForPod() {
		return false, nil
	}
	if a.pod == nil {
		return a.hasPodOnServer(ctx)
	}

	for _, name := range kube.ClaimsOf(a.pod) {
		claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, a, a.pod.Namespace, name)
		if err != nil {
			return false, err
		}
		if claim == nil || claim.Spec.VolumeName != "" {
			continue
		}

		isUnseen, err := a.isClassOnlyOnServer(ctx, volumehelpers.GetPersistentVolumeClaimClass(claim))
		if isUnseen || err != nil {
			return isUnseen, err
		}
	}

	// A class may have arrived since the group was worked out.
	groupNow := a.reconciler.group(ctx, a.request, a.pod)
	return len(groupNow) != len(a.group), nil
}

func (a attempt) hasPodOnServer(ctx context.Context) (bool, error) {
	cached := client.MatchingFieldsSelector{Selector: cluster.CachedPods()}
	pods, err := kube.PodsUsing(ctx, a.Server, a.claim.Namespace, a.claim.Name, cached)
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil }), err
}

func (a attempt) isClassOnlyOnServer(ctx context.Context, name string) (bool, error) {
	if name == "" || cluster.Peek[storagev1.StorageClass](ctx, a.View, name) != nil {
		return false, nil
	}

	class, err := kube.Find[storagev1.StorageClass](ctx, a.Server, "", name)
	return class != nil, err
}
