package cutover_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/localpath-csi/localpath/pkg/internal/cutover"
)

func TestAPodIsForcedOnlyIfItsNodeIsKnownToBeOff(t *testing.T) {
	node := func(name string, ready corev1.ConditionStatus, taints ...corev1.Taint) *corev1.Node {
		return &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Taints: taints},
			Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
		}
	}
	outOfService := corev1.Taint{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute}
	forced := map[string]bool{}
	c := fake.NewClientBuilder().
		WithObjects(node("ready", corev1.ConditionTrue), node("silent", corev1.ConditionUnknown),
			node("off", corev1.ConditionUnknown, outOfService), node("tainted but alive", corev1.ConditionTrue, outOfService)).
		WithInterceptorFuncs(interceptor.Funcs{Delete: func(_ context.Context, _ client.WithWatch, pod client.Object, options ...client.DeleteOption) error {
			forced[pod.GetName()] = new(client.DeleteOptions).ApplyOptions(options).GracePeriodSeconds != nil
			return nil
		}}).Build()

	want := map[string]bool{"ready": false, "silent": false, "tainted but alive": false, "off": true, "deleted": true}
	for name := range want {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{NodeName: name}}
		require.NoError(t, cutover.StopPods(t.Context(), c, cutover.Delete, "it is tested", pod))
	}
	assert.Equal(t, want, forced)
}
