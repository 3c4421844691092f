package harness

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NewStatefulSet describes one replica with the label app=NAME. The caller adds it to the cluster.
func (s *Space) NewStatefulSet(name string, pod corev1.PodSpec, claims ...Claim) *appsv1.StatefulSet {
	labels := map[string]string{"app": name}
	return &appsv1.StatefulSet{ObjectMeta: s.Meta(name), Spec: appsv1.StatefulSetSpec{
		ServiceName:          name,
		Selector:             &metav1.LabelSelector{MatchLabels: labels},
		Template:             corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
		VolumeClaimTemplates: claims,
	}}
}
