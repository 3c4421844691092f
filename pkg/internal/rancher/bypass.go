package rancher

import (
	"context"
	"errors"
	"path"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// Bypasses are the ways to a node's directories that lead past the driver, which therefore cannot hold their writers off.
type Bypasses struct {
	node *corev1.Node
	pvs  []*corev1.PersistentVolume
	pods []corev1.Pod
}

// ReadBypasses reads PVs and the Node from a cache, and the node's pods from the server.
func ReadBypasses(ctx context.Context, cache, server client.Reader, nodeName string) (Bypasses, error) {
	var list corev1.PersistentVolumeList
	if err := cache.List(ctx, &list, client.UnsafeDisableDeepCopy); unlessForbidden(err) != nil {
		return Bypasses{}, err
	}
	var pvs []*corev1.PersistentVolume
	for i := range list.Items {
		pvs = append(pvs, &list.Items[i])
	}
	return BypassesAmong(ctx, pvs, cache, server, nodeName)
}

// BypassesAmong is ReadBypasses for a caller that has listed the PVs, and may ask of a thousand nodes.
func BypassesAmong(ctx context.Context, pvs []*corev1.PersistentVolume, cache, server client.Reader, nodeName string) (Bypasses, error) {
	var pods corev1.PodList
	node, nodeErr := kube.Find[corev1.Node](ctx, cache, "", nodeName)
	podsErr := server.List(ctx, &pods, client.MatchingFields{"spec.nodeName": nodeName})
	return Bypasses{node: node, pvs: pvs, pods: pods.Items}, errors.Join(unlessForbidden(nodeErr), unlessForbidden(podsErr))
}

// unlessForbidden lets a command go on. What its user may not read, the controller reads before it acts.
func unlessForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// Check refuses the replacing of a directory that one of them leads into.
func (b Bypasses) Check(dir string) error {
	const harm = "so a pod could go on writing into the old copy, which is then deleted"
	for _, pv := range b.pvs {
		if kube.HostPathOf(pv) != "" && LeadsInto(pv, b.node, dir) {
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
