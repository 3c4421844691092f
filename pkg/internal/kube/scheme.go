// Package kube holds the helpers with which the node agent, the controller and the command line read and write objects.
// What is to become of a volume is decided elsewhere.
package kube

import (
	"errors"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
)

// Namespace is where localpath is installed unless told otherwise.
const Namespace = "localpath-system"

// CRDKind is watched by metadata only, so it needs no Go type.
var CRDKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// Scheme returns the kinds that localpath uses.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(corev1.AddToScheme(scheme), storagev1.AddToScheme(scheme), appsv1.AddToScheme(scheme),
		policyv1.AddToScheme(scheme), rbacv1.AddToScheme(scheme), admissionv1.AddToScheme(scheme),
		api.AddToScheme(scheme), snapshotv1.AddToScheme(scheme), groupv1.AddToScheme(scheme)))
	return scheme
}

// Mapper knows our kinds without asking the server, so that a node can start while the server is down.
func Mapper() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	add := func(version schema.GroupVersion, scope meta.RESTScope, kinds ...string) {
		for _, kind := range kinds {
			mapper.Add(version.WithKind(kind), scope)
			mapper.Add(version.WithKind(kind+"List"), scope)
		}
	}
	add(corev1.SchemeGroupVersion, meta.RESTScopeRoot, "Node", "PersistentVolume", "Namespace")
	add(corev1.SchemeGroupVersion, meta.RESTScopeNamespace, "Pod", "PersistentVolumeClaim", "ConfigMap", "Event", "Secret")
	add(admissionv1.SchemeGroupVersion, meta.RESTScopeRoot, "ValidatingWebhookConfiguration")
	add(rbacv1.SchemeGroupVersion, meta.RESTScopeNamespace, "Role")
	add(appsv1.SchemeGroupVersion, meta.RESTScopeNamespace, "Deployment", "DaemonSet", "StatefulSet")
	add(policyv1.SchemeGroupVersion, meta.RESTScopeNamespace, "PodDisruptionBudget")
	add(storagev1.SchemeGroupVersion, meta.RESTScopeRoot, "StorageClass", "CSIDriver", "CSINode")
	add(storagev1.SchemeGroupVersion, meta.RESTScopeNamespace, "CSIStorageCapacity")
	add(snapshotv1.SchemeGroupVersion, meta.RESTScopeRoot, "VolumeSnapshotContent", "VolumeSnapshotClass")
	add(snapshotv1.SchemeGroupVersion, meta.RESTScopeNamespace, "VolumeSnapshot")
	add(groupv1.SchemeGroupVersion, meta.RESTScopeRoot, "VolumeGroupSnapshotContent", "VolumeGroupSnapshotClass")
	add(groupv1.SchemeGroupVersion, meta.RESTScopeNamespace, "VolumeGroupSnapshot")
	ours := schema.GroupVersion{Group: "localpath.io", Version: "v1"}
	add(ours, meta.RESTScopeNamespace, "LocalPathQuery", "LocalPathRequest")
	add(ours, meta.RESTScopeRoot,
		"LocalPathEvacuation", "LocalPathRelease", "LocalPathSchedule",
		"LocalPathVolume", "LocalPathSnapshot", "LocalPathNode", "LocalPathReplacement", "LocalPathRollback",
		"LocalPathMove", "LocalPathReplica", "LocalPathStoreTask")
	add(CRDKind.GroupVersion(), meta.RESTScopeRoot, CRDKind.Kind)
	return mapper
}
