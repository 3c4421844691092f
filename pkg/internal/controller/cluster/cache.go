package cluster

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
	"github.com/localpath-csi/localpath/pkg/internal/rancher"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// DriverLabel marks the CSIStorageCapacity objects that are ours.
const DriverLabel = "csi.storage.k8s.io/drivername"

// StoresRole lets the nodes read the Secrets that are backup stores.
const StoresRole = "localpath-stores"

// CachedPods selects the only pods that the cache holds.
func CachedPods() fields.Selector {
	return fields.OneTermEqualSelector("status.phase", string(corev1.PodPending))
}

// CacheOptions keep only what the controller reads, so that its memory does not follow the size of pods and Nodes.
func CacheOptions(namespace string) cache.Options {
	own := map[string]cache.Config{namespace: {}}
	c := &compactor{}
	return cache.Options{
		DefaultTransform: c.compact,
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}:                   {Field: CachedPods(), Transform: trimPod},
			&corev1.Node{}:                  {Transform: trimNode},
			&corev1.ConfigMap{}:             kube.ConfigMapsAndJournalsIn(namespace),
			&corev1.Secret{}:                {Namespaces: own, Transform: trimSecret},
			&rbacv1.Role{}:                  {Namespaces: own, Field: fields.OneTermEqualSelector("metadata.name", StoresRole)},
			&policyv1.PodDisruptionBudget{}: {Namespaces: own},
			&appsv1.Deployment{}:            {Transform: trimDeployment},
			&storagev1.CSIStorageCapacity{}: {Namespaces: own, Label: labels.SelectorFromSet(labels.Set{DriverLabel: volume.DriverName})},
		},
	}
}

// compactor shrinks the kinds that there is one of for each volume or snapshot.
type compactor struct {
	labels, annotations, attributes sharedMaps[string, string]
	sizes                           sharedMaps[corev1.ResourceName, resource.Quantity]
}

func (c *compactor) compact(object any) (any, error) {
	if o, ok := object.(client.Object); ok {
		o.SetManagedFields(nil)
		o.SetLabels(c.labels.share(o.GetLabels()))
		o.SetAnnotations(c.annotations.share(o.GetAnnotations()))
	}

	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		o.Spec.Resources.Requests = c.sizes.share(o.Spec.Resources.Requests)
		o.Status.Capacity = c.sizes.share(o.Status.Capacity)
	case *corev1.PersistentVolume:
		o.Spec.Capacity = c.sizes.share(o.Spec.Capacity)
		if o.Spec.CSI != nil {
			o.Spec.CSI.VolumeAttributes = c.attributes.share(o.Spec.CSI.VolumeAttributes)
		}
	case *api.LocalPathVolume:
		// They only repeat the rest of the status, for readers outside.
		o.Status.Conditions = nil
	}
	return object, nil
}

func trimPod(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.ManagedFields, pod.Annotations, pod.Status = nil, nil, corev1.PodStatus{}
		pod.Spec.Containers, pod.Spec.InitContainers = nil, nil
	}
	return object, nil
}

// trimSecret is given only the metadata, in which kubectl apply leaves a copy of the data.
func trimSecret(object any) (any, error) {
	if secret, ok := object.(client.Object); ok {
		secret.SetAnnotations(nil)
		secret.SetManagedFields(nil)
	}
	return object, nil
}

func trimDeployment(object any) (any, error) {
	if deployment, ok := object.(*appsv1.Deployment); ok {
		deployment.ManagedFields, deployment.Annotations = nil, nil
		if !rancher.RunsIn(deployment) {
			deployment.Spec, deployment.Status = appsv1.DeploymentSpec{}, appsv1.DeploymentStatus{}
		}
	}
	return object, nil
}

func trimNode(object any) (any, error) {
	if node, ok := object.(*corev1.Node); ok {
		conditions := slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type != corev1.NodeReady })
		for i := range conditions {
			conditions[i].LastHeartbeatTime = metav1.Time{}
		}
		node.ManagedFields = nil
		node.Status = corev1.NodeStatus{Conditions: slices.Clone(conditions), NodeInfo: corev1.NodeSystemInfo{SystemUUID: node.Status.NodeInfo.SystemUUID}}
	}
	return object, nil
}
