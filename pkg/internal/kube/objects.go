package kube

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// ClaimOf returns the name of the claim behind a pod's volume, or "".
func ClaimOf(pod *corev1.Pod, v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, v)
	}
	return ""
}

// ClaimsOf returns the names of a pod's claims, each once.
func ClaimsOf(pod *corev1.Pod) []string {
	var names []string
	for i := range pod.Spec.Volumes {
		if name := ClaimOf(pod, &pod.Spec.Volumes[i]); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// HandleOf returns the handle of a PV of ours, and "" for any other.
func HandleOf(pv *corev1.PersistentVolume) string {
	if pv == nil || pv.Spec.CSI == nil || !volume.IsDriver(pv.Spec.CSI.Driver) {
		return ""
	}
	return pv.Spec.CSI.VolumeHandle
}

// IsReady reports whether a Node's kubelet is alive.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// ReadinessSince returns when a Node last became Ready, or stopped being so.
func ReadinessSince(node *corev1.Node) time.Time {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.LastTransitionTime.Time
		}
	}
	return node.CreationTimestamp.Time
}

// IsBlock reports whether a volume mode is Block.
func IsBlock(mode *corev1.PersistentVolumeMode) bool {
	return mode != nil && *mode == corev1.PersistentVolumeBlock
}

// PodsUsing returns the pods that name a claim and have not ended. Selectors narrow what is read.
func PodsUsing(ctx context.Context, reader client.Reader, namespace, claim string, selectors ...client.ListOption) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := reader.List(ctx, &pods, append(selectors, client.InNamespace(namespace))...)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return HasPodEnded(&pod) || !slices.Contains(ClaimsOf(&pod), claim)
	}), err
}

// HasPodEnded reports whether a pod will never run again.
func HasPodEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsPodReady reports whether a pod serves.
func IsPodReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// IsReclaimed reports whether a PV's claim is gone, and its data is to go too.
func IsReclaimed(pv *corev1.PersistentVolume) bool {
	return pv.Status.Phase == corev1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

// HostPathOf returns the directory of a hostPath or local PV, and "" for any other.
func HostPathOf(pv *corev1.PersistentVolume) string {
	switch {
	case pv.Spec.HostPath != nil:
		return path.Clean(pv.Spec.HostPath.Path)
	case pv.Spec.Local != nil:
		return path.Clean(pv.Spec.Local.Path)
	}
	return ""
}

// NodeIDOf returns the id that an object is labelled with.
func NodeIDOf(object client.Object) string { return object.GetLabels()[api.NodeIDLabel] }

// SelectedNode returns the name of the node that a claim is to be provisioned on, or "".
func SelectedNode(claim *corev1.PersistentVolumeClaim) string {
	return claim.Annotations[volumehelpers.AnnSelectedNode]
}

// StatefulSetPod returns the pod that a StatefulSet would make for an ordinal.
func StatefulSetPod(set *appsv1.StatefulSet, ordinal int) *corev1.Pod {
	template := set.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = set.Namespace, fmt.Sprintf("%s-%d", set.Name, ordinal)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}

	var volumes []corev1.Volume
	for _, claim := range set.Spec.VolumeClaimTemplates {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod.Name}
		volumes = append(volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
		// A claim template takes the place of a volume of its name.
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name })
	}
	pod.Spec.Volumes = append(volumes, pod.Spec.Volumes...)
	return pod
}

// GivenHandle returns the handle that a content names, or "".
func GivenHandle(content *snapshotv1.VolumeSnapshotContent) string {
	status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	return ptr.Deref(cmp.Or(content.Spec.Source.SnapshotHandle, status.SnapshotHandle), "")
}

// ContentFinalizer is the snapshot-controller's, which the driver takes off once it has dealt with the data.
const ContentFinalizer = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"

// Quantity returns a number of bytes as the API writes it.
func Quantity(bytes int64) resource.Quantity {
	if bytes%1000 == 0 && bytes%volume.MiB != 0 {
		return *resource.NewQuantity(bytes, resource.DecimalSI)
	}
	return *resource.NewQuantity(bytes, resource.BinarySI)
}

// IsEphemeral reports whether a claim lives and dies with one pod.
func IsEphemeral(claim *corev1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOf(claim)
	return owner != nil && owner.Kind == "Pod"
}
