package rancher

import (
	"context"
	"errors"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Bypasses are the ways to a node's directories that lead past the driver, which therefore cannot hold their writers off.
type Bypasses struct {
	node *corev1.Node
	pvs  []corev1.PersistentVolume
	pods []corev1.Pod
}

// ReadBypasses reads PVs and the Node from a cache, and the node's pods from the server.
func ReadBypasses(ctx context.Context, cache, server client.Reader, nodeName string) (Bypasses, error) {
	var pvs corev1.PersistentVolumeList
	var pods corev1.PodList
	node, nodeErr := kube.Find[corev1.Node](ctx, cache, "", nodeName)
	pvsErr := cache.List(ctx, &pvs, client.UnsafeDisableDeepCopy)
	podsErr := server.List(ctx, &pods, client.MatchingFields{"spec.nodeName": nodeName})

	// What a command's user may not read, the controller reads before it acts.
	err := errors.Join(slices.DeleteFunc([]error{nodeErr, pvsErr, podsErr}, apierrors.IsForbidden)...)
	isOther := func(pv corev1.PersistentVolume) bool { return kube.HostPathOf(&pv) == "" }
	return Bypasses{node: node, pvs: slices.DeleteFunc(pvs.Items, isOther), pods: pods.Items}, err
}

// Check refuses the replacing of a directory that one of them leads into.
func (b Bypasses) Check(dir string) error {
	const harm = "so a pod could go on writing into the old copy, which is then deleted"
	for i := range b.pvs {
		if pv := &b.pvs[i]; LeadsInto(pv, b.node, dir) {
			return kube.Refuse("PV %s leads into the volume at %s, %s: set that PV to Retain, and delete it", pv.Name, kube.HostPathOf(pv), harm)
		}
	}
	for i := range b.pods {
		pod := &b.pods[i]
		for _, v := range pod.Spec.Volumes {
			if v.HostPath != nil && dir != "" && config.Within(path.Clean(v.HostPath.Path), dir) && !kube.HasPodEnded(pod) {
				return kube.Refuse("pod %s/%s has a hostPath that leads into the volume at %s, %s: stop that pod", pod.Namespace, pod.Name, v.HostPath.Path, harm)
			}
		}
	}
	return nil
}
