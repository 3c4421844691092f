// Package clustertest gives the reconcilers' unit tests a view of a few plain objects.
package clustertest

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	"github.com/localpath-csi/localpath/pkg/internal/controller/cluster"
	"github.com/localpath-csi/localpath/pkg/internal/kube"
)

// View has no indexes, and its cache never lags.
func View(objects ...client.Object) *cluster.View {
	c := fake.NewClientBuilder().WithScheme(kube.Scheme()).WithStatusSubresource(&api.LocalPathRequest{}).WithObjects(objects...).Build()
	return &cluster.View{Client: c, Server: c, Events: cluster.NewEvents(&record.FakeRecorder{}), Namespace: kube.Namespace}
}

// Host returns a Ready node whose id is its name.
func Host(name string) (*corev1.Node, *api.LocalPathNode) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{api.NodeIDLabel: name}}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return node, &api.LocalPathNode{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.NodeSpec{NodeName: name}}
}
