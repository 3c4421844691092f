package agent

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// cacheOptions have the API server send only this node's objects.
func (a *Agent) cacheOptions() cache.Options {
	own := map[string]string{api.NodeIDLabel: a.State.ID()}
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&api.LocalPathVolume{}:    {Label: labels.SelectorFromSet(own), Transform: trimVolume(own)},
			&api.LocalPathSnapshot{}:  {Label: labels.SelectorFromSet(own)},
			&api.LocalPathStoreTask{}: {Label: labels.SelectorFromSet(own)},
			&api.LocalPathNode{}:      {Field: fields.OneTermEqualSelector("metadata.name", a.State.ID())},
			&corev1.Node{}:            {Field: fields.OneTermEqualSelector("metadata.name", a.NodeName)},
			&corev1.ConfigMap{}:       kube.ConfigMapsIn(a.Namespace),
		},
	}
}

// trimVolume drops what a node never reads. These objects are most of the memory of a node with many volumes.
func trimVolume(sharedLabels map[string]string) func(any) (any, error) {
	return func(object any) (any, error) {
		if v, ok := object.(*api.LocalPathVolume); ok {
			v.ManagedFields = nil
			if maps.Equal(v.Labels, sharedLabels) {
				v.Labels = sharedLabels
			}
			if v.Spec.Stage != api.StageRequested {
				v.Spec.Request = nil
			}
		}
		return object, nil
	}
}
