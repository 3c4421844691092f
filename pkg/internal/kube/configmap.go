package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// JournalLabel marks the ConfigMaps in which the command line keeps PVs that it replaces.
const JournalLabel = "localpath.io/journal"

// ConfigMapsIn has a cache keep the configuration in a namespace.
func ConfigMapsIn(namespace string) cache.ByObject {
	notJournal, _ := labels.Parse("!" + JournalLabel)
	return cache.ByObject{Namespaces: map[string]cache.Config{namespace: {}}, Label: notJournal}
}

// ConfigText returns one file of a ConfigMap, or nothing if the ConfigMap is missing or empty.
func ConfigText(ctx context.Context, reader client.Reader, namespace, name, key string) ([]byte, error) {
	configMap, err := Find[corev1.ConfigMap](ctx, reader, namespace, name)
	if configMap == nil {
		return nil, err
	}
	if text, ok := configMap.Data[key]; ok {
		return []byte(text), nil
	}
	// Kubectl puts a file that is not UTF-8 here.
	if text, ok := configMap.BinaryData[key]; ok || len(configMap.Data)+len(configMap.BinaryData) == 0 {
		return text, nil
	}
	keys := slices.AppendSeq(slices.Sorted(maps.Keys(configMap.Data)), maps.Keys(configMap.BinaryData))
	return nil, fmt.Errorf("ConfigMap %s/%s has the keys %q: name the file %s", namespace, name, keys, key)
}
